// Repeats the runs that record.py took from the Python tests, where they were held to each format's own runtime.
#include <redpoll/redpoll.hpp>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/os/mapped_file.hpp"
#include "base/tensor_ref.hpp"

namespace redpoll::replay {
namespace {

DType dtype_named(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  fail<ModelError>("there is no type '{}'", name);
}

class Recording {
 public:
  explicit Recording(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view string() { return take(number()); }

  NamedData named() {
    NamedData all;
    for (int64_t left = number(); left > 0; --left) {
      const std::string name(string());
      all.add(name, data());
    }
    return all;
  }

 private:
  enum Kind { kNothing, kTensor, kSequence };

  std::string_view take(size_t size) {
    validate(size <= rest_.size(), "the recording is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  Tensor tensor() {
    const DType dtype = dtype_named(string());
    std::vector<int64_t> shape(number());
    for (int64_t& extent : shape) extent = number();
    Tensor result(dtype, std::move(shape));
    string().copy(static_cast<char*>(result.data()), result.bytes());
    return result;
  }

  Data data() {
    const int64_t kind = number();
    if (kind == kNothing) return {};
    if (kind == kTensor) return tensor();
    std::vector<Tensor> items(number());
    for (Tensor& item : items) item = tensor();
    return items;
  }

  std::string_view rest_;
};

// Another instruction set adds in another order, which can also move a quantized result by a step.
double tolerance_for(DType dtype, const std::vector<double>& values) {
  if (!is_float(dtype)) return dtype != DType::kBool && size_of(dtype) <= 2 ? 1 : 0;
  double largest = 0.1;
  for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest * (size_of(dtype) < 4 ? 0x1p-7 : 1e-4);
}

void compare(const Tensor& got, const Tensor& want) {
  validate(got.dtype() == want.dtype() && got.shape() == want.shape(), "a result has another type or shape");
  const std::vector<double> found = TensorRef(got).to_vector<double>();
  const std::vector<double> wanted = TensorRef(want).to_vector<double>();
  const double tolerance = tolerance_for(want.dtype(), wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool is_same = found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]));
    validate(is_same || std::abs(found[i] - wanted[i]) <= tolerance, "element {} is {}, not {}", i, found[i],
             wanted[i]);
  }
}

void compare(const Data& got, const Data& want) {
  if (want.is_none()) return validate(got.is_none(), "a result should be absent");
  if (want.is_tensor()) return compare(got.tensor(), want.tensor());
  validate(got.sequence().size() == want.sequence().size(), "a sequence has another length");
  for (size_t i = 0; i < want.sequence().size(); ++i) compare(got.sequence()[i], want.sequence()[i]);
}

bool repeat_next(Recording& recording) {
  const std::string test(recording.string());
  const std::string_view file = recording.string();
  const NamedData feeds = recording.named();
  const NamedData wanted = recording.named();
  try {
    const NamedData results = Model::load(std::as_bytes(std::span(file)), {.threads = 1}).run(feeds);
    for (const auto& [name, want] : wanted) compare(results.at(name), want);
    return true;
  } catch (const Error& error) {
    std::printf("%s: %s\n", test.c_str(), error.what());
    return false;
  }
}

bool repeat_all(const char* path) {
  const MappedFile file(path);
  int passed = 0;
  int failed = 0;
  for (Recording recording(file.bytes()); !recording.empty();) ++(repeat_next(recording) ? passed : failed);
  std::printf("%d runs passed, %d failed\n", passed, failed);
  return passed > 0 && failed == 0;
}

}  // namespace
}  // namespace redpoll::replay

int main(int count, char** arguments) try {
  redpoll::validate(count == 2, "usage: redpoll_replay FILE");
  return redpoll::replay::repeat_all(arguments[1]) ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 2;
}
