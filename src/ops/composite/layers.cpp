#include "ops/composite/layers.hpp"

#include <cmath>

#include "ops/composite/conv_transpose.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

Value* add_bias(Builder& b, Value* x, Value* bias) {
  return bias != nullptr ? add(b, x, reshape(b, bias, {x->dim(-1)})) : x;
}

// Whether the activation changes none of the numbers that the encoding can hold.
bool is_implied(Activation activation, const Encoding& encoding) {
  if (activation == Activation::kNone) return true;
  const UnaryFunction function = function_of(activation);
  if (function.kind != UnaryKind::kClamp || !encoding.quantization) return false;
  const auto stored = [&](float x) { return std::round(x / encoding.scale()) + encoding.zero_point(); };
  return stored(function.alpha) <= lowest_integer(encoding.dtype) &&
         stored(function.beta) >= highest_integer(encoding.dtype);
}

}  // namespace

UnaryFunction function_of(Activation activation) {
  constexpr std::pair<Activation, UnaryFunction> kFunctions[] = {
      {Activation::kNone, {UnaryKind::kAffine, 1, 0}},  {Activation::kRelu, {UnaryKind::kClamp, 0, INFINITY}},
      {Activation::kRelu1, {UnaryKind::kClamp, -1, 1}}, {Activation::kRelu6, {UnaryKind::kClamp, 0, 6}},
      {Activation::kTanh, {UnaryKind::kTanh}},          {Activation::kSigmoid, {UnaryKind::kSigmoid}}};
  for (const auto& [known, function] : kFunctions) {
    if (known == activation) return function;
  }
  fail<ModelError>("there is no activation number {}", static_cast<int>(activation));
}

Value* activate(Builder& b, Value* x, Activation activation) {
  if (activation == Activation::kNone) return x;
  const UnaryFunction function = function_of(activation);
  if (is_float(x->dtype()) || function.kind != UnaryKind::kClamp) return unary(b, function, x);
  const auto lowest = static_cast<double>(lowest_integer(x->dtype()));
  return clamp(b, x, b.scalar(x->dtype(), std::max<double>(function.alpha, lowest)),
               std::isinf(function.beta) ? nullptr : b.scalar(x->dtype(), function.beta));
}

Value* hard_swish(Builder& b, Value* x) { return unary(b, {UnaryKind::kHardSwish, 1.0F / 6, 0.5F}, x); }

Value* floor_divide(Builder& b, Value* x, Value* y) {
  if (is_float(x->dtype())) return unary(b, UnaryKind::kFloor, div(b, x, y));
  return div(b, sub(b, x, binary(b, BinaryKind::kFloorMod, x, y)), y);
}

std::optional<uint64_t> seed_from(int64_t first, int64_t second) {
  if (first == 0 && second == 0) return std::nullopt;
  return static_cast<uint64_t>(first) << 32 ^ static_cast<uint64_t>(second);
}

Value* linear(Builder& b, Value* x, Value* weights, Value* bias) {
  validate(weights->rank() == 2, "the weights must be a matrix, but have {} axes", weights->rank());
  return add_bias(b, matmul(b, x, transpose_matrices(b, weights)), bias);
}

Value* fully_connected(Builder& b, Value* x, Value* weights, Value* bias) {
  return linear(b, reshape_inferring(b, x, {-1, weights->dim(-1)}), weights, bias);
}

Value* depthwise_conv(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t channels) {
  b.require(equal(weights->dim(0), 1), "depthwise weights cannot have the shape {}", {weights->shape()});
  Permutation order = identity_permutation(weights->rank());
  std::swap(order.front(), order.back());
  return conv(b, x, transpose(b, weights, order), bias, window, channels);
}

void pad_transposed(Window& window, const Value* x, const Shape& extents, bool is_same) {
  window.validate_for(x);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim& extent = extents[axis];
    const Dim covered = (ceil_div(extent, window.stride[axis]) - 1) * window.stride[axis] + window.span(axis);
    window.pad_begin[axis] = is_same ? floor_div(max(covered - extent, 0), 2) : 0;
    window.pad_end[axis] = uncut_extent(x, window, axis) - window.pad_begin[axis] - extent;
  }
}

Value* max_pool(Builder& b, Value* x, const Window& window, Activation activation, const Encoding& from,
                const Encoding& to) {
  Value* greatest = pool(b, PoolKind::kMax, x, window);
  if (is_implied(activation, to)) return recode(b, greatest, from, to);
  return encode(b, activate(b, decode(b, greatest, from), activation), to);
}

Value* l2_pool(Builder& b, Value* x, const Window& window) {
  return unary(b, UnaryKind::kSqrt, pool(b, PoolKind::kMean, mul(b, x, x), window));
}

Value* l2_normalize(Builder& b, Value* x, int64_t axis) {
  constexpr double kLeastLength = 1e-6;
  Value* length = unary(b, UnaryKind::kSqrt, reduce(b, ReduceKind::kSum, mul(b, x, x), {axis}));
  return div(b, x, binary(b, BinaryKind::kMax, length, kLeastLength));
}

Value* scaled_softmax(Builder& b, Value* x, int64_t axis, float beta, bool logarithmic) {
  return softmax(b, beta == 1 ? x : mul(b, x, beta), axis, logarithmic);
}

Value* resize_image(Builder& b, Value* x, const Dim& height, const Dim& width, const ImageSampling& sampling) {
  using Coordinates = Interpolation::Coordinates;
  validate(x->rank() == 4, "the image must have 4 axes, but has {}", x->rank());
  validate(!sampling.aligns_corners || !sampling.centers_pixels, "corners cannot be aligned with centred pixels");
  b.require(both(less(0, height), less(0, width)), "an image cannot be resized to {} by {}", {height, width});
  Interpolation how{sampling.filter, Coordinates::kAsymmetric, Interpolation::Rounding::kDown};
  if (sampling.aligns_corners) how = {sampling.filter, Coordinates::kAlignCorners, Interpolation::Rounding::kHalfUp};
  if (sampling.centers_pixels) {
    const bool is_nearest = sampling.filter == Interpolation::Filter::kNearest;
    how.coordinates = is_nearest ? Coordinates::kHalfPixelUnshifted : Coordinates::kHalfPixel;
  }
  how.step = sampling.step;
  return resize(b, resize(b, x, 2, width, how), 1, height, how);
}

Value* weigh_history(Builder& b, Value* history, Value* weights, Value* bias, int64_t rank) {
  validate(rank >= 1, "the rank cannot be {}", rank);
  const Shape by_unit{history->dim(0), floor_div(weights->dim(0), rank), weights->dim(1) * rank};
  return add_bias(b, reduce(b, ReduceKind::kSum, reshape(b, mul(b, history, weights), by_unit), {2}, false), bias);
}

}  // namespace redpoll
