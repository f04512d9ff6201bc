// Transposes, slices and broadcasts as strides, for the kernels that read an operand where it lies.
#pragma once

#include "base/function_ref.hpp"
#include "base/strided.hpp"
#include "ops/core/movement.hpp"

namespace redpoll {

/// A tensor that lies inside another.
struct StridedView {
  bool operator==(const StridedView&) const = default;

  Shape shape;
  Shape strides;
  Dim offset;
};

struct Traced {
  Value* source;
  StridedView view;
};

Traced whole_view(Value* value);

/// `shape` is one that the view broadcasts to.
StridedView broadcast_view(const StridedView& from, const Shape& shape);

/// Follows `value` back through the data movement whose results it `passes`, as far as gives a view that `suits`.
Traced trace_view(Value* value, FunctionRef<bool(const Value*)> passes, FunctionRef<bool(const StridedView&)> suits);

/// A view in one run. It has the rank that is asked for, and a stride of 0 along each axis of extent 1.
struct StridedOperand {
  StridedOperand(const TensorRef& whole, const StridedView& view, int rank, DimValues& dims)
      : tensor(&whole),
        shape(Extents::filled(rank - static_cast<int>(view.shape.size()), 1)),
        strides(Extents::filled(shape.size(), 0)),
        offset(dims(view.offset)) {
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      shape.push_back(dims(view.shape[axis]));
      strides.push_back(shape.back() == 1 ? 0 : dims(view.strides[axis]));
    }
  }

  /// The result of an operator that ends in a transpose, as it is before that.
  StridedOperand(const TensorRef& result, const Permutation& order)
      : tensor(&result), shape(result.shape), strides(result.shape) {
    const Extents dense = dense_strides(result.shape);
    for (int axis = 0; axis < result.rank(); ++axis) {
      shape[order[axis]] = result.shape[axis];
      strides[order[axis]] = dense[axis];
    }
  }

  int64_t rows() const { return shape.end()[-2]; }
  int64_t row_stride() const { return strides.end()[-2]; }

  /// `index` holds coordinates on the first axes.
  template <class T = float>
  T* at(const Extents& index) const {
    return tensor->as<T>() + offset + dot(index, strides);
  }

  const TensorRef* tensor;
  Extents shape;
  Extents strides;
  int64_t offset = 0;
};

}  // namespace redpoll
