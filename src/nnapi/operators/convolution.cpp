// Convolutions, products, pooling and resizing.
#include <cmath>

#include "nnapi/operators/tables.hpp"
#include "ops/composite/conv_transpose.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"

namespace redpoll::nnapi {
namespace {

bool is_same(int64_t code) {
  validate(code == ANEURALNETWORKS_PADDING_SAME || code == ANEURALNETWORKS_PADDING_VALID, "there is no PaddingCode {}",
           code);
  return code == ANEURALNETWORKS_PADDING_SAME;
}

// The positions of a windowed operation's scalars. They are the padding, as a code or as four amounts; two strides;
// some of the operation's own; the activation; and perhaps the layout and two dilations. Across comes before down.
struct Scalars {
  Scalars(const Operation& operation, size_t first_scalar, size_t own_count)
      : n(operation), first(first_scalar), layout(first) {
    while (layout < n.input_count() && n.input(layout).kind->letter == 'i') ++layout;
    own = layout - 1 - own_count;
  }

  Extents pair(size_t index) const { return {n.integer(index + 1, 1), n.integer(index, 1)}; }
  bool is_explicit() const { return own - first == 6; }
  Activation activation() const { return n.activation(layout - 1); }

  // With the amounts of padding if they are given.
  Window bare_window(const Extents& taps) const {
    Window window(taps);
    window.stride = pair(own - 2);
    window.dilation = pair(layout + 1);
    if (!is_explicit()) return window;
    window.pad_begin = {n.integer(first + 2), n.integer(first)};
    window.pad_end = {n.integer(first + 3), n.integer(first + 1)};
    return window;
  }

  Window window(const Value* x, const Extents& taps) const {
    Window window = bare_window(taps);
    if (!is_explicit() && is_same(n.integer(first))) window.pad_to_same(x);
    return window;
  }

  Value* image() const { return n.channels_last(n.real(0), layout); }

  // The layout changes last, so that quantization stays next to the operator that it belongs to.
  Values finish(Builder& b, Value* sums) const {
    return {n.in_layout(encode(b, activate(b, sums, activation()), n.output().encoding), layout)};
  }

  const Operation& n;
  size_t first;
  size_t layout;
  size_t own;
};

Value* bias_of(Builder& b, const Operation& n) { return decode_bias(b, n[2], n.encoding(0), n.encoding(1)); }
Extents taps_of(const Operation& n) { return spatial(demand_extents(n[1])); }

// Per-channel scales run along the filters. A single one fixes the scale of the bias, up to rounding.
template <int kFilterAxis>
void check_scales(const Declaration& n) {
  if (!n.input(0).kind->is_quantized()) return;
  const bool is_per_channel = n.input(1).kind->letter == 'P';
  const float wanted = is_per_channel ? 0 : n.input(0).scale * n.input(1).scale;
  validate(std::abs(n.input(2).scale - wanted) <= 0.02F * wanted, "the bias must have the scale {}, not {}", wanted,
           n.input(2).scale);
  validate(!is_per_channel || !n.encoding(1).quantization || n.encoding(1).quantization->axis == kFilterAxis,
           "the scales of the weights must run along axis {}", kFilterAxis);
}

template <bool kIsGrouped>
Values lower_conv(Builder& b, const Operation& n) {
  const Scalars scalars(n, 3, kIsGrouped ? 1 : 0);
  Value* x = scalars.image();
  return scalars.finish(
      b, conv(b, x, n.real(1), bias_of(b, n), scalars.window(x, taps_of(n)), kIsGrouped ? n.integer(scalars.own) : 1));
}

Values lower_depthwise(Builder& b, const Operation& n) {
  const Scalars scalars(n, 3, 1);
  Value* x = scalars.image();
  const int64_t filters = demand_extents(n[1]).back();
  const int64_t multiplier = n.integer(scalars.own);
  validate(multiplier > 0 && filters % multiplier == 0, "{} filters cannot have the multiplier {}", filters,
           multiplier);
  return scalars.finish(
      b, depthwise_conv(b, x, n.real(1), bias_of(b, n), scalars.window(x, taps_of(n)), filters / multiplier));
}

// With a padding code, input 3 is the result's shape.
Values lower_transpose_conv(Builder& b, const Operation& n) {
  const Scalars scalars(n, n.input(3).kind->is_tensor() ? 4 : 3, 0);
  Value* x = scalars.image();
  Window window = scalars.bare_window(taps_of(n));
  if (scalars.is_explicit()) {
    validate(window.pad_begin[0].constant() >= 0 && window.pad_begin[1].constant() >= 0, "a leading pad is negative");
  } else {
    const Shape shape = b.dims(n[3]);
    validate(shape.size() == 4, "the output's shape must have 4 elements, but has {}", shape.size());
    const size_t height = n.flag(scalars.layout) ? 2 : 1;
    pad_transposed(window, x, {shape[height], shape[height + 1]}, is_same(n.integer(scalars.first)));
  }
  return scalars.finish(b, conv_transpose(b, x, transpose(b, n.real(1), {3, 1, 2, 0}), bias_of(b, n), window));
}

Value* average_pool(Builder& b, Value* x, const Window& window) { return pool(b, PoolKind::kMean, x, window); }

template <Value* (*kPool)(Builder&, Value*, const Window&)>
Values lower_pool(Builder& b, const Operation& n) {
  const Scalars scalars(n, 1, 2);
  Value* x = scalars.image();
  return scalars.finish(b, kPool(b, x, scalars.window(x, scalars.pair(scalars.own))));
}

Values lower_max_pool(Builder& b, const Operation& n) {
  const Scalars scalars(n, 1, 2);
  Value* x = n.channels_last(n[0], scalars.layout);
  const Window window = scalars.window(x, scalars.pair(scalars.own));
  return {
      n.in_layout(max_pool(b, x, window, scalars.activation(), n.encoding(0), n.output().encoding), scalars.layout)};
}

Values lower_fully_connected(Builder& b, const Operation& n) {
  validate(n[0]->rank() >= 2, "the input must have at least 2 axes");
  return {activate(b, fully_connected(b, n.real(0), n.real(1), bias_of(b, n)), n.activation(3))};
}

Values lower_batch_matmul(Builder& b, const Operation& n) {
  validate(n[0]->rank() >= 2 && n[0]->rank() == n[1]->rank(), "the operands must have the same rank, of at least 2");
  const auto operand = [&](size_t i) { return n.flag(2 + i) ? transpose_matrices(b, n.real(i)) : n.real(i); };
  return {matmul(b, operand(0), operand(1))};
}

// An integer is the new length, and a float is a factor.
Dim resized_length(Builder& b, const Operation& n, size_t input, const Dim& length) {
  if (!is_float(n[input]->dtype())) return b.dim(n[input]);
  Value* scaled = mul(b, cast(b, b.from_dim(length), DType::kFloat32), n.real(input));
  return b.dim(cast(b, scaled, DType::kInt64));
}

template <Interpolation::Filter kFilter>
Values lower_resize(Builder& b, const Operation& n) {
  Value* x = n.channels_last(kFilter == Interpolation::Filter::kNearest ? n[0] : n.real(0), 3);
  return {n.in_layout(resize_image(b, x, resized_length(b, n, 2, x->dim(1)), resized_length(b, n, 1, x->dim(2)),
                                   {kFilter, n.flag(4), n.flag(5)}),
                      3)};
}

constexpr std::string_view kPoolForms = "T4 i*6 [b -> =4 | T4 i*9 [b -> =4";

constexpr OperationEntry kConvolutionTable[] = {
    {OPERATION(AVERAGE_POOL_2D), lower_pool<average_pool>, kReals, kPoolForms},
    {OPERATION(BATCH_MATMUL), lower_batch_matmul, "FHNI", "T<4 T<4 b b -> T<4"},
    {OPERATION(CONV_2D), lower_conv<false>, kReals, "T4 W4 C1 i*4 [b [i i -> T4 | T4 W4 C1 i*7 [b [i i -> T4",
     check_scales<0>},
    {OPERATION(DEPTHWISE_CONV_2D), lower_depthwise, kReals, "T4 W4 C1 i*5 [b [i i -> T4 | T4 W4 C1 i*8 [b [i i -> T4",
     check_scales<3>},
    {OPERATION(FULLY_CONNECTED), lower_fully_connected, kReals, "T<4 T2 C1 i -> T2", check_scales<0>},
    {OPERATION(GROUPED_CONV_2D), lower_conv<true>, kReals, "T4 W4 C1 i*5 b -> T4 | T4 W4 C1 i*8 b -> T4",
     check_scales<0>},
    {OPERATION(L2_POOL_2D), lower_pool<l2_pool>, kFloats, kPoolForms},
    {OPERATION(MAX_POOL_2D), lower_max_pool, kReals, kPoolForms},
    {OPERATION(RESIZE_BILINEAR), lower_resize<Interpolation::Filter::kLinear>, kReals,
     "T4 i i [b [b [b -> =4 | T4 x x [b [b [b -> =4"},
    {OPERATION(RESIZE_NEAREST_NEIGHBOR), lower_resize<Interpolation::Filter::kNearest>, kReals,
     "T4 i i b [b [b -> =4 | T4 x x b [b [b -> =4"},
    {OPERATION(TRANSPOSE_CONV_2D), lower_transpose_conv, kReals, "T4 W4 C1 I1 i*4 b -> T4 | T4 W4 C1 i*7 b -> T4",
     check_scales<0>},
};

}  // namespace

OperationTable convolution_operations() { return kConvolutionTable; }

}  // namespace redpoll::nnapi
