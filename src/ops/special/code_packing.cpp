#include "ops/special/code_packing.hpp"

#include <bit>

namespace redpoll {
namespace {

static_assert(std::endian::native == std::endian::little, "a row of words is read as a row of bytes");

// Calls `visit(codes, count, bytes, first_bit)` for each group, with its codes and its row of words.
template <class Visit>
void for_each_code_group(const CodeGroups& groups, const TensorRef& codes, const TensorRef& words, const Visit& visit) {
  const int64_t length = codes.shape.back();
  for (int64_t row = 0; row < codes.count() / length; ++row) {
    auto* bytes = words.as<std::uint8_t>() + row * words.shape.back() * words.element_size();
    for (int64_t first = 0, bit = 0; first < length; first += groups.size, bit += groups.bits) {
      count_work(16 * groups.size + 4 * int64_t{groups.bits});
      visit(codes.as<std::uint8_t>() + row * length + first, std::min(groups.size, length - first), bytes, bit);
    }
  }
}

struct PackCodes final : Operator {
  explicit PackCodes(const CodeGroups& how) : groups(how) {}
  std::string_view name() const override { return "PackCodes"; }

  void evaluate(const Call& call) const override {
    fill_bytes(call.output().data, 0, call.output().bytes());
    const auto write = [&](const std::uint8_t* codes, int64_t count, std::uint8_t* bytes, int64_t bit) {
      int64_t number = 0;
      for (int64_t i = count - 1; i >= 0; --i) {
        if (codes[i] >= groups.radix) fail<InputError>("the code {} is no digit in base {}", codes[i], groups.radix);
        number = number * groups.radix + codes[i];
      }
      for (; number != 0; number >>= 1, ++bit) bytes[bit / 8] |= (number & 1) << (bit % 8);
    };
    for_each_code_group(groups, call.input(0), call.output(), write);
  }

  CodeGroups groups;
};

struct UnpackCodes final : Operator {
  explicit UnpackCodes(const CodeGroups& how) : groups(how) {}
  std::string_view name() const override { return "UnpackCodes"; }

  void evaluate(const Call& call) const override {
    const auto read = [&](std::uint8_t* codes, int64_t count, const std::uint8_t* bytes, int64_t first_bit) {
      int64_t number = 0;
      for (int64_t bit = first_bit + groups.bits - 1; bit >= first_bit; --bit)
        number = 2 * number + ((bytes[bit / 8] >> (bit % 8)) & 1);
      if (number >= groups.limit)
        fail<InputError>("{} has more than {} digits in base {}", number, groups.size, groups.radix);
      for (int64_t i = 0; i < count; ++i, number /= groups.radix)
        codes[i] = static_cast<std::uint8_t>(number % groups.radix);
    };
    for_each_code_group(groups, call.output(), call.input(0), read);
  }

  CodeGroups groups;
};

Dim words_for_codes(const Dim& count, const CodeGroups& groups, DType word) {
  validate(word == DType::kUInt8 || word == DType::kUInt32, "codes cannot be packed in {}", name_of(word));
  return ceil_div(ceil_div(count, groups.size) * groups.bits, bits_of(word));
}

}  // namespace

CodeGroups::CodeGroups(int64_t base, int64_t codes) : radix(base), size(codes) {
  validate(radix >= 2 && radix <= 256 && size >= 1, "there cannot be groups of {} codes in base {}", size, radix);
  for (int64_t i = 0; i < size; ++i) {
    validate(limit <= kInt64Max / radix, "{} codes in base {} do not fit an int64", size, radix);
    limit *= radix;
  }
  bits = 64 - std::countl_zero(static_cast<uint64_t>(limit - 1));
}

Value* pack_codes(Builder& b, Value* codes, const CodeGroups& groups, DType word) {
  validate(codes->dtype() == DType::kUInt8, "the codes must be uint8, but are {}", name_of(codes->dtype()));
  Shape shape = codes->shape();
  shape[codes->axis(-1)] = words_for_codes(codes->dim(-1), groups, word);
  return b.add(std::make_shared<PackCodes>(groups), {codes}, word, std::move(shape));
}

Value* unpack_codes(Builder& b, Value* words, const CodeGroups& groups, const Dim& count) {
  b.require(both(less_equal(0, count), equal(words->dim(-1), words_for_codes(count, groups, words->dtype()))),
            "{} words do not hold {} codes", {words->dim(-1), count});
  Shape shape = words->shape();
  shape.back() = count;
  return b.add(std::make_shared<UnpackCodes>(groups), {words}, DType::kUInt8, std::move(shape));
}

}  // namespace redpoll
