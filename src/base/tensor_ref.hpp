#pragma once

#include <redpoll/tensor.hpp>

#include <vector>

#include "base/extents.hpp"
#include "base/pieces.hpp"
#include "base/wide.hpp"

namespace redpoll {

/// A dense tensor as an operator sees it: it owns nothing, and copying it allocates nothing.
struct TensorRef {
  TensorRef() = default;
  TensorRef(DType type, const Extents& extents, void* elements) : dtype(type), shape(extents), data(elements) {}
  explicit TensorRef(const Tensor& tensor)
      : TensorRef(tensor.dtype(), Extents(tensor.shape()), const_cast<void*>(tensor.data())) {}

  int rank() const { return shape.size(); }
  int64_t count() const { return shape.product(); }
  int64_t element_size() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t bytes() const { return count() * element_size(); }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  std::byte* address(int64_t index) const { return as<std::byte>() + index * element_size(); }

  /// Reads and writes elements of any type through a wide one.
  template <class Wide>
  Wide get(int64_t index) const {
    Wide value{};
    widen(dtype, data, index, 0, 1, &value);
    return value;
  }
  template <class Wide>
  void set(int64_t index, Wide value) const {
    narrow(&value, 1, dtype, data, index);
  }
  template <class Wide>
  std::vector<Wide> to_vector() const {
    std::vector<Wide> values = zeroed_vector<Wide>(count());
    widen(dtype, data, 0, 1, count(), values.data());
    return values;
  }

  DType dtype = DType::kFloat32;
  Extents shape;
  void* data = nullptr;
};

}  // namespace redpoll
