// Operators with a sliding window. ONNX's images are channels-first, so each is wrapped in transposes.
#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/conv_transpose.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(const Operation& n) {
  using enum AutoPad;
  return n.choice<AutoPad>("auto_pad", {{"NOTSET", kExplicit},
                                        {"", kExplicit},
                                        {"VALID", kValid},
                                        {"SAME_UPPER", kSameUpper},
                                        {"SAME_LOWER", kSameLower}});
}

Window explicit_window(const Operation& n, const Extents& taps) {
  Window window(taps);
  if (!n.integers("strides").empty()) window.stride = Extents(n.integers("strides"));
  if (!n.integers("dilations").empty()) window.dilation = Extents(n.integers("dilations"));
  if (const Shape pads = to_shape(n.integers("pads")); !pads.empty() && auto_pad_of(n) == AutoPad::kExplicit) {
    window.pad_begin.assign(pads.begin(), pads.begin() + std::ssize(pads) / 2);
    window.pad_end.assign(pads.begin() + std::ssize(pads) / 2, pads.end());
  }
  return window;
}

// `x` is channels-last.
Window window_over(const Operation& n, const Value* x, const Extents& taps) {
  Window window = explicit_window(n, taps);
  if (auto_pad_of(n) >= AutoPad::kSameUpper) window.pad_to_same(x, auto_pad_of(n) == AutoPad::kSameUpper);
  return window;
}

Extents taps_of(const Value* channels_last_weights) { return spatial(demand_extents(channels_last_weights)); }
Extents kernel_shape(const Operation& n) { return Extents(n.required_integers("kernel_shape")); }

Value* pool_as_given(Builder& b, const Operation& n, PoolKind kind, Value* x) {
  x = to_channels_last(b, x);
  Window window = window_over(n, x, kernel_shape(n));
  window.may_exceed_image = auto_pad_of(n) < AutoPad::kSameUpper;
  return to_channels_first(b, pool(b, kind, x, window, window.may_exceed_image && n.flag("ceil_mode")));
}

}  // namespace

Value* convolve(Builder& b, const Operation& n, Value* x, Value* weights, Value* bias) {
  x = to_channels_last(b, x);
  weights = to_channels_last(b, weights);
  return to_channels_first(b, conv(b, x, weights, bias, window_over(n, x, taps_of(weights)), n.integer("group", 1)));
}

Value* average_pool(Builder& b, const Operation& n, Value* x) {
  return pool_as_given(b, n, n.flag("count_include_pad") ? PoolKind::kMeanWithPadding : PoolKind::kMean, x);
}

Value* sum_pool(Builder& b, const Operation& n, Value* x) { return pool_as_given(b, n, PoolKind::kSum, x); }

namespace {

Values lower_conv(Builder& b, const Operation& n) { return {convolve(b, n, n[0], n[1], n.optional(2))}; }

Values lower_conv_transpose(Builder& b, const Operation& n) {
  Value* x = to_channels_last(b, n[0]);
  Value* weights = to_channels_last(b, n[1]);
  Window window = explicit_window(n, taps_of(weights));
  window.validate_for(x);
  const std::vector<int64_t> wanted = n.integers("output_shape");
  std::vector<int64_t> extra = n.integers("output_padding");
  extra.resize(window.rank());
  validate(wanted.empty() || std::ssize(wanted) >= window.rank(), "output_shape has too few extents");
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (!wanted.empty() || auto_pad_of(n) >= AutoPad::kSameUpper) {
      const Dim extent = wanted.empty() ? x->dim(axis + 1) * window.stride[axis] : wanted.end()[axis - window.rank()];
      Dim total = uncut_extent(x, window, axis) + extra[axis] - extent;
      if (wanted.empty()) total = max(total, 0);
      window.pad_begin[axis] = (auto_pad_of(n) == AutoPad::kSameUpper ? floor_div : ceil_div)(max(total, 0), 2);
      window.pad_end[axis] = total - window.pad_begin[axis];
    }
    window.pad_end[axis] = window.pad_end[axis] - extra[axis];
  }
  return {to_channels_first(b, conv_transpose(b, x, weights, n.optional(2), window, n.integer("group", 1)))};
}

Values lower_causal_conv(Builder& b, const Operation& n) {
  const Extents extents = demand_extents(n[1]);
  validate(extents.size() == 3, "the weights must have 3 axes, but have {}", extents.size());
  Window window({extents[2]});
  window.dilation = {n.integer("dilation", 1)};
  window.validate_for(n[0]);
  const Dim kept = window.span(0) - 1;
  window.pad_end = {equal(n[0]->dim(2), 0)};  // A window must fit even with no new samples. Its result is dropped.
  Value* signal = n.optional(3) != nullptr ? concat(b, {n[3], n[0]}, 2) : pad(b, n[0], {0, 0, kept}, {0, 0, 0});
  const auto wide = [&](Value* x) { return at_least_float32(b, x); };
  Value* y = conv(b, to_channels_last(b, wide(signal)), to_channels_last(b, wide(n[1])),
                  n.optional(2) != nullptr ? wide(n[2]) : nullptr, window, extents[0]);
  if (n.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}}))
    y = unary(b, UnaryKind::kSilu, y);
  y = slice_axis(b, y, 1, 0, n[0]->dim(2));
  return {cast(b, to_channels_first(b, y), n[0]->dtype()), slice_axis(b, signal, 2, n[0]->dim(2), kept)};
}

// Where along one axis of the padded image each tap of each window lies, shaped [taps..., windows...].
Value* tap_positions(Builder& b, const Window& window, int axis, const Dim& windows) {
  const auto steps = [&](const Dim& count, int64_t step, int along) {
    return along_axis(b, mul(b, iota(b, count), b.from_dim(step)), along, 2 * window.rank());
  };
  return add(b, steps(window.size[axis], window.dilation[axis], axis),
             steps(windows, window.stride[axis], window.rank() + axis));
}

Values lower_deform_conv(Builder& b, const Operation& n) {
  Value* x = to_channels_last(b, n[0]);
  const Window window = explicit_window(n, taps_of(to_channels_last(b, n[1])));
  const Shape result = window.output_shape(b, x, n[1]->dim(0));
  const Dim& batch = result[0];
  const Dim pixels = product(std::span(result).subspan(1, window.rank()));
  const int64_t taps = window.size.product();
  const int64_t sets = n.integer("offset_group", 1);
  const int64_t groups = n.integer("group", 1);

  Shape spread = to_shape(window.size);
  spread.insert(spread.end(), result.begin() + 1, result.end() - 1);
  Value* offsets = reshape(b, n[2], {batch * sets, taps, window.rank(), pixels});
  Values coordinates;
  for (int axis = window.rank() - 1; axis >= 0; --axis) {
    Value* positions = sub(b, tap_positions(b, window, axis, result[axis + 1]), b.from_dim(window.pad_begin[axis]));
    positions = reshape(b, broadcast_to(b, cast(b, positions, x->dtype()), spread), {taps, pixels});
    coordinates.push_back(add(b, positions, pick(b, offsets, 2, axis)));
  }
  Shape by_set = n[0]->shape();
  by_set[0] = batch * sets;
  by_set[1] = floor_div(by_set[1], sets);
  Value* samples = grid_sample(b, to_channels_last(b, reshape(b, n[0], by_set)), stack(b, coordinates, -1),
                               {.units = GridSampling::Units::kPixels});
  if (n.optional(4) != nullptr) samples = mul(b, samples, reshape(b, n[4], {batch * sets, taps, pixels, 1}));

  const Dim depth = n[1]->dim(1) * taps;
  Value* y = matmul(b, reshape(b, n[1], {groups, floor_div(result.back(), groups), depth}),
                    reshape(b, to_channels_first(b, samples), {batch, groups, depth, pixels}));
  Shape shape(result.begin(), result.end() - 1);
  shape.insert(shape.begin() + 1, result.back());
  y = reshape(b, y, shape);
  return {n.optional(3) != nullptr ? add(b, y, along_axis(b, n[3], 1, y->rank())) : y};
}

Values lower_col2im(Builder& b, const Operation& n) {
  const Window window = explicit_window(n, Extents(demand_integers(n[2])));
  Shape image = b.dims(n[1]);
  image.insert(image.begin(), {n[0]->dim(0), floor_div(n[0]->dim(1), checked_count(window.size))});
  Value* canvas = filled(b, n[0]->dtype(), image, 0);
  const Shape windows = window.output_shape(b, to_channels_last(b, canvas), 1);
  Shape before{0, 0};
  Shape after{0, 0};
  before.insert(before.end(), window.pad_begin.begin(), window.pad_begin.end());
  after.insert(after.end(), window.pad_end.begin(), window.pad_end.end());
  canvas = pad(b, canvas, before, after);

  Value* pixel = b.from_dim(0);
  for (int axis = 0; axis < window.rank(); ++axis) {
    pixel = add(b, mul(b, pixel, b.from_dim(canvas->dim(axis + 2))), tap_positions(b, window, axis, windows[axis + 1]));
  }
  const Shape rows{image[0] * image[1], product(pixel->shape())};
  Value* sums =
      scatter(b, flatten(b, canvas, 2), reshape(b, pixel, {rows[1]}), reshape(b, n[0], rows), 1, BinaryKind::kAdd);
  return {slice(b, reshape(b, sums, canvas->shape()), before, image)};
}

Values lower_average_pool(Builder& b, const Operation& n) { return {average_pool(b, n, n[0])}; }

Values lower_max_pool(Builder& b, const Operation& n) {
  Value* x = n[0];
  Value* y = pool_as_given(b, n, PoolKind::kMax, x);
  if (!n.wants(1)) return {y};
  Value* pixel = pool_as_given(b, n, PoolKind::kArgMax, x);
  if (n.flag("storage_order")) {  // Column-major.
    Value* rest = std::exchange(pixel, b.from_dim(0));
    for (int axis = x->rank() - 1; axis >= 2; --axis) {
      Value* extent = b.from_dim(x->dim(axis));
      pixel = add(b, mul(b, pixel, extent), binary(b, BinaryKind::kFloorMod, rest, extent));
      rest = div(b, rest, extent);
    }
  }
  Shape planes(x->rank(), 1);
  std::copy_n(x->shape().begin(), 2, planes.begin());
  Value* starts =
      mul(b, reshape(b, iota(b, product(planes)), planes), b.from_dim(product(std::span(x->shape()).subspan(2))));
  return {y, add(b, pixel, starts)};
}

Values lower_max_unpool(Builder& b, const Operation& n) {
  Value* x = to_channels_last(b, n[0]);
  const Window window = explicit_window(n, kernel_shape(n));
  window.validate_for(x);
  Shape shape = n[0]->shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape[axis + 2] = uncut_extent(x, window, axis) - window.pad_begin[axis] - window.pad_end[axis];
  }
  if (n.optional(2) != nullptr) shape = b.dims(n[2]);
  const Shape flat{product(x->shape())};
  Value* y = scatter_elements(b, filled(b, x->dtype(), {product(shape)}, 0), reshape(b, n[1], flat),
                              reshape(b, n[0], flat), 0);
  return {reshape(b, y, shape)};
}

template <ReduceKind kKind>
Values lower_global_pool(Builder& b, const Operation& n) {
  return {reduce(b, kKind, n[0], axes_from(n[0], 2))};
}

Values lower_lp_pool(Builder& b, const Operation& n) {
  const auto p = n.version() < 2 ? n.real("p", 2) : static_cast<double>(n.integer("p", 2));
  Value* powers = binary(b, BinaryKind::kPow, unary(b, UnaryKind::kAbs, at_least_float32(b, n[0])), p);
  Value* sums = n.has("kernel_shape") ? pool_as_given(b, n, PoolKind::kSum, powers)
                                      : reduce(b, ReduceKind::kSum, powers, axes_from(powers, 2));
  return {cast(b, binary(b, BinaryKind::kPow, sums, 1 / p), n[0]->dtype())};
}

constexpr OperatorEntry kConvolutionTable[] = {
    {"AveragePool", lower_average_pool, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"CausalConvWithState", lower_causal_conv, "activation dilation"},
    {"Col2Im", lower_col2im, "dilations pads strides"},
    {"Conv", lower_conv, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", lower_conv_transpose,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"DeformConv", lower_deform_conv, "dilations group kernel_shape offset_group pads strides"},
    {"GlobalAveragePool", lower_global_pool<ReduceKind::kMean>},
    {"GlobalLpPool", lower_lp_pool, "p"},
    {"GlobalMaxPool", lower_global_pool<ReduceKind::kMax>},
    {"LpPool", lower_lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", lower_max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", lower_max_unpool, "kernel_shape pads strides"},
};

}  // namespace

OperatorTable convolution_operators() { return kConvolutionTable; }

}  // namespace redpoll::onnx
