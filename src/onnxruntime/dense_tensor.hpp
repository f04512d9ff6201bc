#pragma once

#include <redpoll/tensor.hpp>

#include <optional>

#include "onnxruntime/allocator.hpp"

namespace redpoll::ort {

/// Throws UnsupportedError for complex numbers, and for a number that names no type.
DType dtype_for(ElementType type);
ElementType element_type(std::optional<DType> dtype);

/// A tensor as ONNX Runtime lays it out: narrow types are packed, and a string is a std::string. Copies share the
/// elements.
class DenseTensor {
 public:
  /// Numbers start uninitialised.
  DenseTensor(DType dtype, std::vector<int64_t> shape, OrtAllocator& allocator);

  /// Uses the caller's numbers in place. Throws InputError unless they have so many bytes.
  DenseTensor(DType dtype, std::vector<int64_t> shape, void* data, size_t available, OrtMemoryInfo memory);

  /// Takes a result of the engine, without a copy if the layouts agree.
  explicit DenseTensor(Tensor result);

  DType dtype() const { return elements_.dtype(); }
  const std::vector<int64_t>& shape() const { return elements_.shape(); }
  size_t size() const { return elements_.size(); }
  size_t bytes() const;
  void* data() const { return const_cast<void*>(elements_.data()); }
  const OrtMemoryInfo& memory() const { return memory_; }

  /// Throws InputError unless it holds strings.
  std::span<std::string> strings() const;

  /// From now on, the last copy gives the caller's memory back to this.
  void free_with(OrtAllocator& allocator);
  bool is_shared() const { return elements_.owner().use_count() > 1; }

  /// The same memory as the engine's tensor, or null if the engine cannot work there.
  const Tensor* view() const;

  /// That view, or else a copy. This and `assign` throw if the memory is a device's.
  Tensor to_engine() const;

  /// Throws InputError unless the type and the shape are the same.
  void assign(const Tensor& source) const;

  DenseTensor copy(OrtAllocator& allocator) const;

 private:
  Tensor elements_;  // Its own count of bytes holds only where there is a view.
  OrtMemoryInfo memory_;
};

}  // namespace redpoll::ort
