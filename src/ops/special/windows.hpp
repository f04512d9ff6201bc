// StableHLO's general forms of gathering, scattering, padding and pooling.
#pragma once

#include "ops/core/reduce.hpp"

namespace redpoll {

/// How tuples of indices place windows in a tensor of data.
struct WindowAddressing {
  std::vector<int64_t> indexed_axes;  ///< Of the data: those on which a tuple says where its window starts.
  std::vector<int64_t>
      dropped_axes;  ///< Of the data: those that the windows lack, and one element along which they take.
  std::vector<int64_t> window_axes;  ///< Of the gathered tensor or the updates. Its others are those of the indices.
  int64_t tuple_axis;                ///< Of the indices. If it is their rank, each index is a tuple.
};

/// A window that would leave the data is moved back inside.
Value* gather_windows(Builder& b, Value* data, Value* indices, const WindowAddressing& how, const Shape& sizes);

/// What falls outside the data is dropped.
Value* scatter_windows(Builder& b, Value* data, Value* indices, Value* updates, const WindowAddressing& how,
                       std::optional<BinaryKind> combine);

/// Moves the neighbours along an axis `factor` apart, with the scalar `fill` between them.
Value* dilate(Builder& b, Value* x, int axis, const Dim& factor, Value* fill);

/// Reduces each window along one axis that lies wholly inside it.
Value* reduce_windows(Builder& b, ReduceKind kind, Value* x, int axis, int64_t size, int64_t stride, int64_t dilation);

/// The same windows themselves, whose taps are a new axis after `axis`.
Value* sliding_windows(Builder& b, Value* x, int axis, int64_t size, int64_t stride, int64_t dilation = 1);

}  // namespace redpoll
