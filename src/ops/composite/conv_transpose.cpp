#include "ops/composite/conv_transpose.hpp"

#include "ops/builder/deferred.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

Value* pad_end_of(Builder& b, Value* x, int axis, const Dim& amount) {
  Shape after(x->rank(), 0);
  after[axis] = amount;
  return pad(b, x, Shape(x->rank(), 0), after);
}

// Writes a dilation out as zeros between the taps.
Value* spread_taps(Builder& b, Value* weights, int axis, int64_t dilation) {
  Shape shape = weights->shape();
  shape[axis] = shape[axis] * dilation;
  Value* spread = reshape(b, pad_end_of(b, unsqueeze(b, weights, {axis + 1}), axis + 1, dilation - 1), shape);
  return slice_axis(b, spread, axis, 0, shape[axis] - (dilation - 1));
}

// From [channels, taps..., filters / groups] to [groups * offsets * filters / groups, steps..., channels / groups],
// where tap number step * stride + offset goes to the last step but `step`.
Value* weights_by_offset(Builder& b, Value* weights, const Window& window, const Window& plain, int64_t groups) {
  const int rank = window.rank();
  const Dim filters = weights->dim(-1);
  const Dim depth = floor_div(weights->dim(0), groups);
  Shape split{groups, depth};
  Shape result{filters * groups * window.stride.product()};
  Permutation order{0};
  std::vector<SliceRange> flips;
  for (int axis = 0; axis < rank; ++axis) {
    if (plain.dilation[axis] != window.dilation[axis])
      weights = spread_taps(b, weights, axis + 1, window.dilation[axis]);
    weights = pad_end_of(b, weights, axis + 1, plain.size[axis] * window.stride[axis] - weights->dim(axis + 1));
    split.insert(split.end(), {plain.size[axis], window.stride[axis]});
    result.emplace_back(plain.size[axis]);
    order.push_back(3 + 2 * axis);
    flips.push_back({axis + 1, -1, kInt64Min, -1});
  }
  split.push_back(filters);
  result.push_back(depth);
  order.push_back(2 + 2 * rank);
  for (int axis = 0; axis < rank; ++axis) order.push_back(2 + 2 * axis);
  order.push_back(1);
  return strided_slice(b, reshape(b, transpose(b, reshape(b, weights, split), order), result), flips);
}

// From [batch, spatial..., groups * offsets * filters] to [batch, spatial * stride..., groups * filters].
Value* interleave(Builder& b, Value* x, const Extents& stride, int64_t groups, const Dim& filters) {
  const int rank = stride.size();
  Shape split = x->shape();
  Shape result = x->shape();
  split.back() = groups;
  result.back() = filters * groups;
  Permutation order{0};
  for (int axis = 0; axis < rank; ++axis) {
    split.emplace_back(stride[axis]);
    result[axis + 1] = result[axis + 1] * stride[axis];
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
  }
  split.push_back(filters);
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  return stride.product() == 1 ? x : reshape(b, transpose(b, reshape(b, x, split), order), result);
}

}  // namespace

Dim uncut_extent(const Value* x, const Window& window, int axis) {
  return (x->dim(axis + 1) - 1) * window.stride[axis] + window.span(axis);
}

Value* conv_transpose(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups) {
  window.validate_for(x);
  checked_count(window.stride);
  const Extents extents = demand_extents(weights);
  validate(extents.size() == x->rank() && spatial(extents) == window.size, "the window {} is not that of the weights",
           to_string(window.size));
  validate(groups >= 1 && extents[0] % groups == 0, "{} channels cannot form {} groups", extents[0], groups);

  Window plain(window.size);
  Shape begin(x->rank(), 0);
  Shape size(x->rank(), -1);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.stride[axis];
    plain.dilation[axis] = stride == 1 ? window.dilation[axis] : 1;
    plain.size[axis] = stride == 1 ? window.size[axis] : div_up(window.span(axis), stride);
    // Whole strides that would be cut off are not computed.
    const Dim skipped = min(floor_div(window.pad_begin[axis], stride), plain.span(axis) - 1);
    plain.pad_begin[axis] = plain.span(axis) - 1 - skipped;
    plain.pad_end[axis] = max(ceil_div(window.span(axis) - window.pad_end[axis], stride) - 1, 0);
    begin[axis + 1] = window.pad_begin[axis] - skipped * stride;
    size[axis + 1] = uncut_extent(x, window, axis) - window.pad_begin[axis] - window.pad_end[axis];
    b.require(less_equal(0, size[axis + 1]), "the pads leave an extent of {}", {size[axis + 1]});
  }
  const Dim filters = extents.back();
  if (bias != nullptr) {
    bias = broadcast_to(b, reshape(b, bias, {groups, 1, filters}), {window.stride.product(), filters});
    bias = reshape(b, bias, {product(bias->shape())});
  }
  Value* offsets = conv(b, x, weights_by_offset(b, weights, window, plain, groups), bias, plain, groups);
  return slice(b, interleave(b, offsets, window.stride, groups, filters), begin, size);
}

}  // namespace redpoll
