// Operators that slide a window of weights over images.
#include <cmath>
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "import/mnn/weights.hpp"
#include "ops/composite/conv_transpose.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

struct Convolution {
  StoredWindow window;
  Format format;
  int64_t filters;
  int64_t groups;
  bool has_relu;
  bool has_relu6;
  Weights weights;
  Tensor integer_bias;  // In steps of the weights' scales, in place of the float one.
  std::vector<int64_t> output_pads;
  bool has_output_shape = false;  // As the last operand, in NHWC order.
};

Convolution read_2d(Operation& n) {
  const auto& options = n.options<fb::Conv2D>();
  const auto& window = required(options.window(), "window");
  const OpType type = n.op.type();
  const bool is_depthwise = type == OpType::ConvolutionDepthwise || type == OpType::DeconvolutionDepthwise ||
                            type == OpType::DepthwiseConvInt8;
  Convolution c{StoredWindow(window),
                n.format(),
                window.filters(),
                is_depthwise && window.filters() > 0 ? window.filters() : window.groups(),
                window.relu(),
                window.relu6(),
                read_weights(n.storage, options),
                n.storage.vector(DType::kInt32, bytes_of(options.int8() != nullptr ? options.int8()->bias() : nullptr)),
                integers_of(window.output_pads()),
                window.has_output_shape()};
  if (c.weights.elements.dtype() != DType::kInt8) n.int8_role = Int8Role::kNone;
  return c;
}

Convolution read_3d(Operation& n) {
  const auto& options = n.options<fb::Conv3D>();
  const auto& window = required(options.window(), "window");
  if (window.has_output_shape()) fail<UnsupportedError>("an output shape among the operands");
  const auto floats = [&](const List<float>* own, size_t index) {
    return n.storage.vector(DType::kFloat32, n.storage.locate(bytes_of(own), options.external(), index));
  };
  Convolution c{{Extents(integers_of(window.kernel())), Extents(integers_of(window.strides())),
                 integers_of(window.pads()), window.padding()},
                n.format(),
                window.filters(),
                window.groups(),
                window.relu(),
                window.relu6(),
                {floats(options.weights(), 0), {}, {}, floats(options.bias(), 1)},
                {},
                integers_of(window.output_pads())};
  if (window.dilations() != nullptr) c.window.window.dilation = Extents(integers_of(window.dilations()));
  return c;
}

Value* bias_of(Builder& b, const Convolution& c, Value* given) {
  if (given != nullptr) return reshape(b, given, {product(given->shape())});
  if (c.integer_bias.size() > 0) {
    const std::vector<float>& scales = c.weights.scales;
    return dequantize(
        b, b.constant(c.integer_bias),
        {b.constant(b.memory().copy(Tensor::view(scales, {std::ssize(scales)}))), b.scalar(DType::kInt32, 0)});
  }
  return c.weights.bias.size() > 0 ? b.constant(c.weights.bias) : nullptr;
}

// The file's own weights as [filters, channels / groups, taps...], or transposed as [channels, filters / groups,
// taps...].
Value* own_weights(Builder& b, const Convolution& c, bool transposed) {
  validate(c.groups > 0 && c.filters >= c.groups, "there cannot be {} filters in {} groups", c.filters, c.groups);
  const int64_t known = transposed ? c.filters / c.groups : c.filters;
  const int64_t rest = static_cast<int64_t>(c.weights.elements.size()) / known / checked_count(c.window.window.size);
  validate(rest > 0, "{} weights are too few for {} filters", c.weights.elements.size(), c.filters);
  Shape shape = to_shape(c.window.window.size);
  shape.insert(shape.begin(), {transposed ? rest : known, transposed ? known : rest});
  return c.weights.build(b, shape);
}

// The converter leaves the weights of a convolution along one axis as they are, if they are an operand.
Value* given_weights(Builder& b, Value* weights, const Value* images) {
  Shape shape = weights->shape();
  shape.resize(std::max(weights->rank(), images->rank()), 1);
  return reshape(b, weights, shape);
}

Value* activate(Builder& b, const Convolution& c, Value* x) {
  return clip(b, x, c.has_relu || c.has_relu6 ? 0 : -INFINITY, c.has_relu6 ? 6 : INFINITY);
}

// The converter spells a matrix product with constant weights as a convolution of images of one pixel.
Value* as_product(Builder& b, const Convolution& c, Value* images, Value* weights, Value* bias, const Window& window) {
  const Shape none(window.rank(), 0);
  const Shape& shape = images->shape();
  if (images->made_by<Reshape>() == nullptr || c.groups != 1 || window.size.product() != 1 ||
      window.pad_begin != none || window.pad_end != none || product(std::span(shape).subspan(1, window.rank())) != 1) {
    return nullptr;
  }
  Value* rows = images->producer->inputs[0];
  if (rows->rank() < 2 || rows->dim(-1) != shape.back()) rows = flatten(b, images, 1);
  Value* y = matmul(b, rows, transpose_matrices(b, flatten(b, weights, 1)));
  Shape result = shape;
  result.back() = weights->dim(0);
  return reshape(b, activate(b, c, bias != nullptr ? add(b, y, bias) : y), result);
}

Lowering forward(Convolution convolution) {
  return [c = std::move(convolution)](Builder& b, const Operands& x) {
    return on_images(b, x[0], c.format, c.window.window.rank(), [&](Value* images) {
      StoredWindow stored = c.window;
      Value* weights = x.optional(1) != nullptr ? given_weights(b, x[1], images) : nullptr;
      if (weights != nullptr && c.filters == 0)
        stored.window.size = spatial(demand_extents(to_channels_last(b, weights)));
      const Window window = stored.over(images);
      if (weights == nullptr) weights = own_weights(b, c, false);
      Value* bias = bias_of(b, c, x.optional(2));
      if (Value* y = as_product(b, c, images, weights, bias, window)) return y;
      return activate(b, c, conv(b, images, to_channels_last(b, weights), bias, window, c.groups));
    });
  };
}

Window transposed_window(const Convolution& c, const Value* images, const Shape& wanted) {
  Window window = c.window.window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (!c.window.pads_to_same && wanted.empty()) {
      if (axis < std::ssize(c.output_pads)) window.pad_end[axis] = window.pad_end[axis] - c.output_pads[axis];
      continue;
    }
    const Dim extent = wanted.empty() ? images->dim(axis + 1) * window.stride[axis] : wanted[axis + 1];
    const Dim total = uncut_extent(images, window, axis) - extent;
    if (c.window.pads_to_same) window.pad_begin[axis] = floor_div(max(total, 0), 2);
    window.pad_end[axis] = total - window.pad_begin[axis];
  }
  return window;
}

Lowering transposed(Convolution convolution) {
  return [c = std::move(convolution)](Builder& b, Operands x) {
    return on_images(b, x[0], c.format, c.window.window.rank(), [&](Value* images) {
      c.window.window.validate_for(images);
      Shape wanted;
      if (c.has_output_shape) {
        wanted = b.dims(x[x.values.size() - 1]);
        validate(std::ssize(wanted) == images->rank(), "the output shape has {} extents", wanted.size());
        x.values.pop_back();
      }
      Value* weights =
          to_channels_last(b, x.optional(1) != nullptr ? given_weights(b, x[1], images) : own_weights(b, c, true));
      return activate(b, c,
                      conv_transpose(b, images, weights, bias_of(b, c, x.optional(2)),
                                     transposed_window(c, images, wanted), c.groups));
    });
  };
}

Lowering read_deconvolution(Operation& n) { return transposed(read_2d(n)); }
Lowering read_convolution_3d(Operation& n) { return forward(read_3d(n)); }
Lowering read_deconvolution_3d(Operation& n) { return transposed(read_3d(n)); }

// What each tap of the window sees, as [batch, rows, columns, channels, taps].
Value* unfold(Builder& b, Value* images, const StoredWindow& stored, Value* outside) {
  const Window window = stored.over(images);
  const Shape result = window.output_shape(b, images, 1);
  images = pad(b, images, {0, window.pad_begin[0], window.pad_begin[1], 0},
               {0, window.pad_end[0], window.pad_end[1], 0}, PadMode::kConstant, outside);
  for (const int axis : {1, 0}) {
    Value* starts = unsqueeze(b, mul(b, iota(b, result[axis + 1]), b.from_dim(window.stride[axis])), {1});
    images = gather(b, images, add(b, starts, mul(b, iota(b, window.size[axis]), b.from_dim(window.dilation[axis]))),
                    axis + 1);
  }
  return reshape(b, transpose(b, images, {0, 1, 3, 5, 2, 4}),
                 {result[0], result[1], result[2], images->dim(-1), window.size.product()});
}

Lowering read_dilation(Operation& n) {
  return [c = read_2d(n)](Builder& b, const Operands& x) {
    return on_images(b, x[0], c.format, 2, [&](Value* images) {
      Value* taps = unfold(b, images, c.window, b.scalar(images->dtype(), -INFINITY));
      return reduce(b, ReduceKind::kMax, add(b, taps, c.weights.build(b, {c.filters, taps->dim(-1)})), {-1}, false);
    });
  };
}

StoredWindow window_of(const Operation& n) {
  return StoredWindow(required(n.options<fb::Conv2D>().window(), "window"));
}

Lowering read_im2col(Operation& n) {
  return [window = window_of(n), format = n.format()](Builder& b, const Operands& x) {
    return transpose_matrices(b, flatten(b, unfold(b, convert(b, x[0], format, Format::NHWC), window, nullptr), 3));
  };
}

Lowering read_col2im(Operation& n) {
  n.set_format(Format::NCHW);
  return [window = window_of(n)](Builder& b, const Operands& x) {
    const Shape size = b.dims(x[1]);
    validate(size.size() == 2, "the image has {} axes", size.size());
    const Dim pixels = product(size);
    // What falls on the padding goes to one more pixel, which is dropped.
    Value* targets = unfold(b, reshape(b, iota(b, pixels), {1, size[0], size[1], 1}), window, b.from_dim(pixels));
    Value* columns = raise_rank(b, x[0], 3);
    const Shape shape{columns->dim(0), floor_div(columns->dim(1), targets->dim(-1)), size[0], size[1]};
    const Shape rows{shape[0] * shape[1], product(targets->shape())};
    targets = broadcast_to(b, reshape(b, move_axis(b, targets, -1, 0), {rows[1]}), rows);
    Value* sums = scatter_elements(b, filled(b, columns->dtype(), {rows[0], pixels + 1}, 0), targets,
                                   reshape(b, columns, rows), 1, BinaryKind::kAdd);
    return reshape(b, slice_axis(b, sums, 1, 0, pixels), shape);
  };
}

constexpr OperatorEntry kConvolutionTable[] = {
    {OpType::Col2Im, read_col2im},
    {OpType::ConvTranspose3D, read_deconvolution_3d},
    {OpType::Convolution, read_convolution, Int8Role::kComputes},
    {OpType::Convolution3D, read_convolution_3d},
    {OpType::ConvolutionDepthwise, read_convolution, Int8Role::kComputes},
    {OpType::Deconvolution, read_deconvolution},
    {OpType::DeconvolutionDepthwise, read_deconvolution},
    {OpType::Dilation2D, read_dilation},
    {OpType::Im2Col, read_im2col},
};

}  // namespace

Lowering read_convolution(Operation& n) { return forward(read_2d(n)); }

OperatorTable convolution_operators() { return kConvolutionTable; }

}  // namespace redpoll::mnn
