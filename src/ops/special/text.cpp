#include "ops/special/text.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/os/machine.hpp"
#include "base/regex.hpp"
#include "base/strings.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"

namespace redpoll {
namespace {

/// Makes a string for each position of its inputs, which have one shape.
struct MakeStrings final : DynamicOperator {
  using Function = std::function<std::string(std::span<const TensorRef> inputs, int64_t position)>;

  MakeStrings(std::string_view title, Function f) : label(title), function(std::move(f)) {}
  std::string_view name() const override { return label; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    std::vector<TensorRef> refs;
    for (const Data& input : inputs) refs.emplace_back(input.tensor());
    Reservation working(host.memory(), checked_mul(refs[0].count(), sizeof(std::string) + sizeof(std::string_view)));
    std::vector<std::string> strings = zeroed_vector<std::string>(refs[0].count());
    for (int64_t i = 0; i < std::ssize(strings); ++i) working.grow(std::ssize(strings[i] = function(refs, i)));
    std::vector<std::string_view> views = zeroed_vector<std::string_view>(std::ssize(strings));
    for_each_item(std::ssize(strings), [&](int64_t i) { views[i] = strings[i]; });
    return {host.memory().strings(views, inputs[0].tensor().shape())};
  }

  std::string_view label;
  Function function;
};

struct ReadStrings final : Operator {
  using Function = std::function<void(const TensorRef& in, const TensorRef& out)>;

  ReadStrings(std::string_view title, Function f) : label(title), function(std::move(f)) {}
  std::string_view name() const override { return label; }
  bool takes_strings() const override { return true; }
  bool depends_on_width() const override { return true; }
  void evaluate(const Call& call) const override { function(call.input(0), call.output()); }

  std::string_view label;
  Function function;
};

Value* make_strings(Builder& b, std::string_view name, const Values& inputs, MakeStrings::Function function) {
  return b.add_dynamic(std::make_shared<MakeStrings>(name, std::move(function)), inputs,
                       {Type::tensor(DType::kString, inputs[0]->shape())})[0];
}

Value* read_strings(Builder& b, std::string_view name, Value* x, DType to, ReadStrings::Function function) {
  return b.add(std::make_shared<ReadStrings>(name, std::move(function)), {x}, to, x->shape());
}

// Whether all of the string is one number.
template <class T>
bool read_number(std::string_view string, T& number) {
  const auto [end, error] = std::from_chars(string.data(), string.data() + string.size(), number);
  return error == std::errc() && end == string.data() + string.size();
}

#ifdef __EMSCRIPTEN__
// Its from_chars reads only integers. Its strtod is the same in every locale, but also takes hexadecimal and more.
bool read_number(std::string_view string, double& number) {
  const std::string terminated(string);
  char* end = nullptr;
  errno = 0;
  number = std::strtod(terminated.c_str(), &end);
  const bool is_out_of_range = errno == ERANGE && (number == 0 || std::isinf(number));
  return !string.empty() && !string.starts_with('+') && string.find_first_of("xX\f\v \t\r\n") == std::string::npos &&
         !is_out_of_range && end == terminated.c_str() + terminated.size();
}
#endif

template <class Wide>
Wide parse_number(std::string_view string, int64_t position) {
  constexpr std::string_view kSpace = " \t\r\n";
  string = string.substr(0, string.find_last_not_of(kSpace) + 1);
  string.remove_prefix(std::min(string.find_first_not_of(kSpace), string.size()));
  if (string.starts_with('+') && !string.starts_with("+-")) string.remove_prefix(1);
  if (Wide exact{}; read_number(string, exact)) return exact;
  double real = 0;
  if (!read_number(string, real) || !(std::abs(real) < 0x1p63))
    fail<InputError>("the string at position {} is no number that the type can hold", position);
  return static_cast<Wide>(static_cast<int64_t>(real));
}

std::uint32_t murmur3(std::string_view bytes, std::uint32_t hash) {
  for (size_t start = 0; start < bytes.size(); start += 4) {
    std::uint32_t word = 0;
    const size_t size = std::min<size_t>(bytes.size() - start, 4);
    std::memcpy(&word, &bytes[start], size);
    hash ^= std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    if (size == 4) hash = std::rotl(hash, 13) * 5 + 0xE6546B64U;
  }
  hash ^= static_cast<std::uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
  return hash ^ hash >> 16;
}

}  // namespace

void validate_strings(const Value* x) {
  validate(x->dtype() == DType::kString, "the operand must hold strings, but is {}", name_of(x->dtype()));
}

Value* join_strings(Builder& b, Value* x, Value* y) {
  validate_strings(x);
  validate_strings(y);
  const Shape shape = broadcast_shapes(b, x->shape(), y->shape());
  return make_strings(b, "JoinStrings", {broadcast_to(b, x, shape), broadcast_to(b, y, shape)},
                      [](auto in, int64_t i) { return std::string(string_at(in[0], i)).append(string_at(in[1], i)); });
}

Value* format_numbers(Builder& b, Value* x, Digits digits) {
  return make_strings(b, "FormatNumbers", {x}, [digits](std::span<const TensorRef> in, int64_t i) -> std::string {
    if (in[0].dtype == DType::kUInt64) return std::to_string(in[0].get<uint64_t>(i));
    if (!is_float(in[0].dtype)) return std::to_string(in[0].get<int64_t>(i));
    const auto value = in[0].get<double>(i);
    if (std::isfinite(value)) return digits == Digits::kEight ? text("{:.8g}", value) : text("{:f}", value);
    return std::isnan(value) ? "NaN" : (value < 0 ? "-INF" : "INF");
  });
}

Value* parse_numbers(Builder& b, Value* x, DType to) {
  validate_strings(x);
  return read_strings(b, "ParseNumbers", x, to, [](const TensorRef& in, const TensorRef& out) {
    with_wide_type(out.dtype, [&]<class Wide>(Wide) {
      for (int64_t i = 0; i < in.count(); ++i) out.set(i, parse_number<Wide>(string_at(in, i), i));
    });
  });
}

Value* change_case(Builder& b, Value* x, bool to_upper) {
  validate_strings(x);
  return make_strings(b, "ChangeCase", {x}, [to_upper](auto in, int64_t i) {
    count_characters(string_at(in[0], i));  // It refuses what is not UTF-8.
    return with_case(string_at(in[0], i), to_upper);
  });
}

Value* matches_whole(Builder& b, Value* x, std::string_view pattern) {
  validate_strings(x);
  return read_strings(b, "MatchWhole", x, DType::kBool,
                      [regex = Regex(pattern)](const TensorRef& in, const TensorRef& out) {
                        Regex::Matcher matcher(regex);
                        for (int64_t i = 0; i < in.count(); ++i) {
                          const std::string_view string = string_at(in, i);
                          count_characters(string);
                          out.as<bool>()[i] = matcher.longest(string, 0) == std::ssize(string);
                        }
                      });
}

Value* murmur_hash(Builder& b, Value* x, std::uint32_t seed, DType to) {
  return read_strings(b, "MurmurHash", x, to, [seed](const TensorRef& in, const TensorRef& out) {
    for (int64_t i = 0; i < in.count(); ++i) {
      const std::string_view number(reinterpret_cast<const char*>(in.address(i)), in.element_size());
      out.set<int64_t>(i, murmur3(in.dtype == DType::kString ? string_at(in, i) : number, seed));
    }
  });
}

}  // namespace redpoll
