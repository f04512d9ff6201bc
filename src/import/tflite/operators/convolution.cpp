// Convolutions, products, pooling and resizing.
#include "import/tflite/operators/tables.hpp"
#include "ir/usual_size.hpp"
#include "ops/composite/conv_transpose.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::tflite {
namespace {

bool is_same(schema::Padding padding) {
  validate(padding == schema::Padding::Same || padding == schema::Padding::Valid, "there is no padding number {}",
           static_cast<int>(padding));
  return padding == schema::Padding::Same;
}

// A window with the options' strides and dilations, and no padding yet.
template <class Options>
Window window_of(const Extents& taps, const Options& options) {
  Window window(taps);
  window.stride = {options.stride_y, options.stride_x};
  if constexpr (requires { options.dilation_x; }) window.dilation = {options.dilation_y, options.dilation_x};
  if constexpr (requires { options.stride_z; }) {
    window.stride = {options.stride_z, options.stride_y, options.stride_x};
    window.dilation = {options.dilation_z, options.dilation_y, options.dilation_x};
  }
  return window;
}

template <class Options>
Window padded_window(const Value* x, const Extents& taps, const Options& options) {
  Window window = window_of(taps, options);
  if (is_same(options.padding)) window.pad_to_same(x);
  return window;
}

Extents taps_of(const Value* weights) {
  validate(weights->rank() >= 3, "the weights cannot have {} axes", weights->rank());
  return spatial(demand_extents(weights));
}

// Floats times quantized weights, for which LiteRT rounds the floats to int8 as it runs. Null for any other operands.
Value* dynamic_range_product(Builder& b, const Operation& n, Value* x) {
  Value* weights = is_float(n[0]->dtype()) ? n.compressed_rows(1) : nullptr;
  return weights != nullptr ? linear(b, round_for(b, x, weights), weights, n.bias(2, 0, 1)) : nullptr;
}

// Converters spell a product as a convolution of an image of one pixel.
bool is_product_of_one_pixel(const Operation& n, const Window& window, int64_t groups) {
  return window.rank() == 2 && window.size.product() == 1 && window.stride == Extents{1, 1} && groups == 1 &&
         n[0]->rank() == 4 && usual_value(n[0]->dim(1) * n[0]->dim(2)) == 1;
}

template <class Table>
Values lower_conv(Builder& b, Operation& n) {
  const auto options = n.options<Table>();

  Value* weights = n.weights(1);
  if (std::is_same_v<Table, schema::Conv3D>) weights = move_axis(b, weights, -1, 0);
  const Window window = padded_window(n[0], taps_of(weights), options);
  const int64_t groups = n.fixed_extent(0, -1) / std::max<int64_t>(demand_extents(weights).back(), 1);
  Value* sums = is_product_of_one_pixel(n, window, groups) ? dynamic_range_product(b, n, n.real(0)) : nullptr;
  if (sums == nullptr) sums = conv(b, n.real(0), weights, n.bias(2, 0, 1), window, std::max<int64_t>(groups, 1));
  return {activate(b, sums, activation_of(options.activation))};
}

Values lower_depthwise(Builder& b, Operation& n) {
  const auto options = n.options<schema::DepthwiseConv>();
  const Window window = padded_window(n[0], taps_of(n[1]), options);
  Value* sums = depthwise_conv(b, n.real(0), n.weights(1), n.bias(2, 0, 1), window, n.fixed_extent(0, -1));
  return {activate(b, sums, activation_of(options.activation))};
}

// Inputs: the result's shape, weights, x, bias.
template <class Table>
Values lower_transpose_conv(Builder& b, Operation& n) {
  const auto options = n.options<Table>();
  Value* x = n.real(2);
  Value* weights = move_axis(b, n.weights(1), -1, 0);
  if (!std::is_same_v<Table, schema::Conv3D>) weights = move_axis(b, weights, 1, -1);
  Window window = window_of(taps_of(weights), options);
  window.validate_for(x);
  const Shape shape = b.dims(n[0]);
  b.require(
      std::ssize(shape) == x->rank() ? both(equal(shape[0], x->dim(0)), equal(shape.back(), weights->dim(-1))) : 0,
      "an input of shape {} cannot give the shape {}", {x->shape(), shape});
  pad_transposed(window, x, {shape.begin() + 1, shape.end() - 1}, is_same(options.padding));
  return {activate(b, conv_transpose(b, x, weights, n.bias(3, 2, 1), window), activation_of(options.activation))};
}

Values lower_fully_connected(Builder& b, Operation& n) {
  const auto options = n.options<schema::FullyConnected>();
  if (options.weights_format != 0) fail<UnsupportedError>("shuffled weights");
  if (!options.rounding_scheme.empty()) fail<UnsupportedError>("the option quant_spec");
  validate(n[1]->rank() == 2, "the weights must be a matrix, but have {} axes", n[1]->rank());
  Value* x = n.real(0);
  if (!options.keeps_axes)
    x = n[1]->dim(1) == 0 ? flatten(b, x, x->axis(-1)) : reshape_inferring(b, x, {-1, n[1]->dim(1)});
  Value* sums = dynamic_range_product(b, n, x);
  if (sums == nullptr) sums = linear(b, x, n.weights(1), n.bias(2, 0, 1));
  return {activate(b, sums, activation_of(options.activation))};
}

Values lower_batch_matmul(Builder& b, Operation& n) {
  const auto options = n.options<schema::BatchMatMul>();
  // An int32 result is the sum of products of the stored numbers, whatever they stand for.
  const bool gives_sums = n.output().encoding.dtype == DType::kInt32 && n[0]->dtype() == DType::kInt8;
  const auto operand = [&](size_t i, bool transposes) {
    Value* x = gives_sums ? centered(b, n[i], nullptr) : n.real(i);
    return transposes ? transpose_matrices(b, x) : x;
  };
  return {matmul(b, operand(0, options.transposes_x), operand(1, options.transposes_y))};
}

Value* average_pool(Builder& b, Value* x, const Window& window) { return pool(b, PoolKind::kMean, x, window); }

template <Value* (*kPool)(Builder&, Value*, const Window&)>
Values lower_pool(Builder& b, Operation& n) {
  const auto options = n.options<schema::Pool>();
  const Window window = padded_window(n[0], {options.height, options.width}, options);
  return {activate(b, kPool(b, n.real(0), window), activation_of(options.activation))};
}

Values lower_max_pool(Builder& b, Operation& n) {
  const auto options = n.options<schema::Pool>();
  const Window window = padded_window(n[0], {options.height, options.width}, options);
  return {max_pool(b, n[0], window, activation_of(options.activation), n.encoding(0), n.output().encoding)};
}

// LiteRT's kernels for some types find their pixels in fixed point.
template <class Table, Interpolation::Filter kFilter>
Values lower_resize(Builder& b, Operation& n) {
  using enum Interpolation::Step;
  const auto options = n.options<Table>();
  const Shape size = b.dims(n[1]);
  validate(size.size() == 2, "the size must have 2 elements, but has {}", size.size());
  ImageSampling sampling{kFilter, options.aligns_corners, options.centers_pixels};
  if (kFilter == Interpolation::Filter::kLinear) {
    sampling.step = n[0]->dtype() == DType::kInt16 ? kTenBits : kExact;
    return {resize_image(b, n.real(0), size[0], size[1], sampling)};
  }
  const bool is_plain = !options.aligns_corners && !options.centers_pixels;
  sampling.step = is_plain && size_of(n[0]->dtype()) == 1 ? kFixedPoint : kFloat32;
  return {resize_image(b, n[0], size[0], size[1], sampling)};
}

constexpr OperatorEntry kConvolutionTable[] = {
    {"AVERAGE_POOL_2D", lower_pool<average_pool>},
    {"BATCH_MATMUL", lower_batch_matmul},
    {"CONV_2D", lower_conv<schema::Conv>},
    {"CONV_3D", lower_conv<schema::Conv3D>},
    {"CONV_3D_TRANSPOSE", lower_transpose_conv<schema::Conv3D>},
    {"DEPTHWISE_CONV_2D", lower_depthwise},
    {.name = "FULLY_CONNECTED", .lower = lower_fully_connected, .blockwise_input = 1},
    {"L2_POOL_2D", lower_pool<l2_pool>},
    {"MAX_POOL_2D", lower_max_pool},
    {"RESIZE_BILINEAR", lower_resize<schema::ResizeBilinear, Interpolation::Filter::kLinear>},
    {"RESIZE_NEAREST_NEIGHBOR", lower_resize<schema::ResizeNearest, Interpolation::Filter::kNearest>},
    {"TRANSPOSE_CONV", lower_transpose_conv<schema::TransposeConv>},
};

}  // namespace

OperatorTable convolution_operators() { return kConvolutionTable; }

}  // namespace redpoll::tflite
