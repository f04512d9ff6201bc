#include "onnxruntime/dense_tensor.hpp"

#include <algorithm>

#include "api/feeds.hpp"
#include "base/extents.hpp"
#include "base/packed_elements.hpp"
#include "base/pieces.hpp"
#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

// By their numbers, which from 24 on are not ONNX's own.
constexpr auto kElementTypes = [] {
  using enum DType;
  constexpr std::optional<DType> kNone;
  return std::to_array<std::optional<DType>>(
      {kNone,           kFloat32,    kUInt8,          kInt8,   kUInt16, kInt16,      kInt32, kInt64,    kString,
       kBool,           kFloat16,    kFloat64,        kUInt32, kUInt64, kNone,       kNone,  kBFloat16, kFloat8E4M3FN,
       kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kUInt4,  kInt4,   kFloat4E2M1, kUInt2, kInt2,     kFloat8E8M0});
}();

bool has_engines_layout(DType dtype) { return dtype != DType::kString && elements_per_byte(dtype) == 1; }

}  // namespace

DType dtype_for(ElementType type) {
  const auto number = static_cast<size_t>(type);
  if (number >= kElementTypes.size() || !kElementTypes[number])
    fail<UnsupportedError>("a tensor cannot have the element type {}", static_cast<int>(type));
  return *kElementTypes[number];
}

ElementType element_type(std::optional<DType> dtype) {
  return static_cast<ElementType>(std::ranges::find(kElementTypes, dtype) - kElementTypes.begin());
}

DenseTensor::DenseTensor(DType dtype, std::vector<int64_t> shape, OrtAllocator& allocator) {
  if (const OrtMemoryInfo* info = allocator.info(&allocator)) memory_ = *info;
  const int64_t count = checked_count(shape);
  if (dtype == DType::kString) {
    const auto strings = std::make_shared<std::vector<std::string>>(count);
    elements_ = Tensor(dtype, std::move(shape), strings->data(), strings);
  } else {
    const std::shared_ptr<void> block(allocate_bytes(allocator, stored_bytes(dtype, count)), Freeing{&allocator});
    elements_ = Tensor(dtype, std::move(shape), block.get(), block);
  }
}

DenseTensor::DenseTensor(DType dtype, std::vector<int64_t> shape, void* data, size_t available, OrtMemoryInfo memory)
    : elements_(dtype, std::move(shape), data), memory_(std::move(memory)) {
  if (dtype == DType::kString) fail<InputError>("strings cannot lie in the caller's memory");
  if (available < bytes()) fail<InputError>("{} needs {} bytes, but has {}", describe(elements_), bytes(), available);
}

DenseTensor::DenseTensor(Tensor result) {
  if (has_engines_layout(result.dtype())) {
    elements_ = std::move(result);
  } else {
    *this = DenseTensor(result.dtype(), result.shape(), default_allocator());
    assign(result);
  }
}

size_t DenseTensor::bytes() const { return stored_bytes(dtype(), std::ssize(elements_)); }

std::span<std::string> DenseTensor::strings() const {
  if (dtype() != DType::kString) fail<InputError>("the tensor holds {}, not strings", name_of(dtype()));
  return {static_cast<std::string*>(data()), size()};
}

void DenseTensor::free_with(OrtAllocator& allocator) {
  elements_ = Tensor(dtype(), shape(), data(), std::shared_ptr<void>(data(), Freeing{&allocator}));
}

const Tensor* DenseTensor::view() const {
  return has_engines_layout(dtype()) && is_aligned(data(), dtype()) && memory_.is_on_host() ? &elements_ : nullptr;
}

Tensor DenseTensor::to_engine() const {
  if (view() != nullptr) return elements_;
  memory_.expect_on_host();
  if (dtype() == DType::kString)
    return Tensor::from_strings(std::vector<std::string_view>(strings().begin(), strings().end()), shape());
  Tensor tensor(dtype(), shape());
  has_engines_layout(dtype()) ? copy_bytes(tensor.data(), data(), bytes()) : unpack_elements(data(), tensor);
  return tensor;
}

void DenseTensor::assign(const Tensor& source) const {
  memory_.expect_on_host();
  if (source.dtype() != dtype() || source.shape() != shape())
    fail<InputError>("a result of {} does not fit a buffer of {}", describe(source), describe(elements_));
  if (dtype() == DType::kString) {
    std::ranges::copy(source.strings(), strings().begin());
  } else if (!has_engines_layout(dtype())) {
    pack_elements(source, data());
  } else if (source.data() != data()) {
    copy_bytes(data(), source.data(), bytes());
  }
}

DenseTensor DenseTensor::copy(OrtAllocator& allocator) const {
  DenseTensor other(dtype(), shape(), allocator);
  other.assign(to_engine());
  return other;
}

}  // namespace redpoll::ort
