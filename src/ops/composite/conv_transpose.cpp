#include "ops/composite/conv_transpose.hpp"

#include <numeric>

#include "ops/builder/deferred.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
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

// From [channels, taps..., filters / groups] to [groups, offsets..., filters / groups, steps..., channels / groups],
// where the tap at step * stride + offset has that step and that offset. Where there is no tap, there is a zero.
Value* weights_by_offset(Builder& b, Value* weights, const Window& window, const Window& plain, int64_t groups) {
  const int rank = window.rank();
  Shape split{groups, floor_div(weights->dim(0), groups)};
  Permutation order{0};
  for (int axis = 0; axis < rank; ++axis) {
    if (plain.dilation[axis] != window.dilation[axis])
      weights = spread_taps(b, weights, axis + 1, window.dilation[axis]);
    weights = pad_end_of(b, weights, axis + 1, plain.size[axis] * window.stride[axis] - weights->dim(axis + 1));
    split.insert(split.end(), {plain.size[axis], window.stride[axis]});
    order.push_back(3 + 2 * axis);
  }
  split.push_back(weights->dim(-1));
  order.push_back(2 + 2 * rank);
  for (int axis = 0; axis < rank; ++axis) order.push_back(2 + 2 * axis);
  order.push_back(1);
  return transpose(b, reshape(b, weights, split), order);
}

// Neighbouring offsets along one axis that have their taps at the same steps.
struct Phase {
  int64_t last_step() const { return first_step + (taps - 1) * spacing; }

  int64_t first_offset = 0;
  int64_t offsets = 1;
  int64_t first_step = 0;
  int64_t taps = 0;
  int64_t spacing = 1;
};

std::vector<Phase> phases_of(const Window& window, int axis) {
  const int64_t stride = window.stride[axis];
  const int64_t dilation = window.dilation[axis];
  std::vector<Phase> phases;
  for (int64_t offset = 0; offset < stride; ++offset) {
    Phase phase{.first_offset = offset, .spacing = dilation / std::gcd(stride, dilation)};
    count_work(8);
    for (int64_t at = offset; at < window.span(axis); at += stride) {
      count_work(32);
      if (at % dilation == 0 && phase.taps++ == 0) phase.first_step = at / stride;
    }
    if (offset > 0 && phases.back().first_step == phase.first_step && phases.back().taps == phase.taps) {
      ++phases.back().offsets;
    } else {
      phases.push_back(phase);
    }
  }
  return phases;
}

// Integers hold no infinity and no NaN, so multiplying them by a zero in place of a tap does no harm.
bool is_finite_for_sure(const Value* x) {
  while (x->made_by<Transpose>() != nullptr || x->made_by<Cast>() != nullptr) x = x->producer->inputs[0];
  return !is_float(x->dtype()) || x->made_by<Dequantize>() != nullptr;
}

// Computes [batch, spatial..., groups * offsets * filters], with one convolution for each choice of a phase per axis.
struct PhaseConvolutions {
  // Tensors that lie side by side along the channels, for all choices along the axes after the chosen ones.
  Values pieces(const std::vector<Phase>& chosen) const {
    if (chosen.size() == phases.size()) return {convolve(chosen)};
    int64_t outer = groups;
    for (const Phase& phase : chosen) outer *= phase.offsets;
    const bool is_in_order = outer == 1 || phases[chosen.size()].size() == 1;
    Values result;
    for (const Phase& phase : phases[chosen.size()]) {
      std::vector<Phase> longer = chosen;
      longer.push_back(phase);
      const Values own = pieces(longer);
      if (is_in_order) {
        result.insert(result.end(), own.begin(), own.end());
      } else {
        Value* joined = concat(b, own, -1);
        result.push_back(reshape(b, joined, with_channels({outer, floor_div(joined->dim(-1), outer)})));
      }
    }
    if (is_in_order) return result;
    Value* joined = concat(b, result, -1);
    return {reshape(b, joined, with_channels({joined->dim(-1) * outer}))};
  }

  Value* convolve(const std::vector<Phase>& chosen) const {
    const int rank = plain.rank();
    const Dim filters = weights->dim(rank + 1);
    Window window = plain;
    std::vector<SliceRange> ranges;
    int64_t offsets = 1;
    for (int axis = 0; axis < rank; ++axis) {
      const Phase& phase = chosen[axis];
      offsets *= phase.offsets;
      window.size[axis] = phase.taps;
      window.dilation[axis] *= phase.spacing;
      window.pad_begin[axis] = plain.pad_begin[axis] - (plain.size[axis] - 1 - phase.last_step());
      window.pad_end[axis] = plain.pad_end[axis] - phase.first_step;
      ranges.push_back({axis + 1, phase.first_offset, phase.first_offset + phase.offsets});
      ranges.push_back({rank + 2 + axis, phase.last_step(), phase.first_step - 1 - plain.size[axis], -phase.spacing});
    }
    const Dim channels = filters * groups * offsets;
    Value* own_bias = bias != nullptr ? reshape(b, broadcast_to(b, bias, {offsets, filters}), {channels}) : nullptr;
    if (window.size.product() == 0)
      return broadcast_to(b, own_bias != nullptr ? own_bias : b.scalar(x->dtype(), 0), with_channels({channels}));
    Shape shape = to_shape(window.size);
    shape.insert(shape.begin(), channels);
    shape.push_back(weights->dim(-1));
    return conv(b, x, reshape(b, strided_slice(b, weights, ranges), shape), own_bias, window, groups);
  }

  Shape with_channels(const Shape& channels) const {
    Shape shape = plain.output_shape(b, x, 0);
    shape.pop_back();
    shape.insert(shape.end(), channels.begin(), channels.end());
    return shape;
  }

  Builder& b;
  Value* x;
  Value* weights;       // By offset.
  Value* bias;          // [groups, 1, filters], or null.
  const Window& plain;  // Over all the steps.
  int64_t groups;
  std::vector<std::vector<Phase>> phases;
};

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
  std::vector<std::vector<Phase>> phases;
  Shape begin(x->rank(), 0);
  Shape size(x->rank(), -1);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.stride[axis];
    plain.dilation[axis] = stride == 1 ? window.dilation[axis] : 1;
    plain.size[axis] = stride == 1 ? window.size[axis] : div_up(window.span(axis), stride);
    const bool is_one_phase = stride == 1 || is_finite_for_sure(x);
    phases.push_back(is_one_phase ? std::vector{Phase{.offsets = stride, .taps = plain.size[axis]}}
                                  : phases_of(window, axis));
    // Whole strides that would be cut off are not computed, as far as that leaves no phase with a negative pad.
    Dim skipped = floor_div(window.pad_begin[axis], stride);
    plain.pad_end[axis] = ceil_div(window.span(axis) - window.pad_end[axis], stride) - 1;
    for (const Phase& phase : phases.back()) {
      if (phase.taps > 0) skipped = min(skipped, phase.last_step() * plain.dilation[axis]);
      plain.pad_end[axis] = max(plain.pad_end[axis], phase.first_step);
    }
    plain.pad_begin[axis] = plain.span(axis) - 1 - skipped;
    begin[axis + 1] = window.pad_begin[axis] - skipped * stride;
    size[axis + 1] = uncut_extent(x, window, axis) - window.pad_begin[axis] - window.pad_end[axis];
    b.require(less_equal(0, size[axis + 1]), "the pads leave an extent of {}", {size[axis + 1]});
  }
  const Dim filters = extents.back();
  if (bias != nullptr) bias = reshape(b, bias, {groups, 1, filters});
  weights = weights_by_offset(b, weights, window, plain, groups);
  Value* offsets = concat(b, PhaseConvolutions{b, x, weights, bias, plain, groups, std::move(phases)}.pieces({}), -1);
  return slice(b, interleave(b, offsets, window.stride, groups, filters), begin, size);
}

}  // namespace redpoll
