// Operators on integer tensors, which carry their own scales: the early int8 models, and those from uint8 TFLite files.
#include <cmath>
#include "import/mnn/int8_scales.hpp"
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

/// The scales of an int8 tensor, one for all or one for each channel.
struct Channels {
  Channels(const fb::Int8& options, Format of, bool is_inverted) : scales(items_of(options.scales())), format(of) {
    validate(!scales.empty(), "a quantized tensor has no scale");
    if (std::ranges::count(scales, scales[0]) == std::ssize(scales)) scales.resize(1);
    for (float& scale : scales) scale = is_inverted ? 1 / scale : scale;
    for (const float zero : items_of(options.float_zeros())) {
      validate(zero >= INT8_MIN && zero <= INT8_MAX, "{} cannot be a zero point", zero);
      zeros.push_back(static_cast<std::int8_t>(std::lround(zero)));
    }
    if (zeros.empty()) zeros = {options.zero()};
    if (std::ranges::count(zeros, zeros[0]) == std::ssize(zeros)) zeros.resize(1);
  }

  Scaling over(Builder& b, const Value* x) const {
    const auto spread = [&](const auto& numbers) {
      return per_channel(b, b.memory().copy(Tensor::view(numbers, {std::ssize(numbers)})), x, format);
    };
    return {spread(scales), spread(zeros)};
  }

  std::vector<float> scales;
  std::vector<std::int8_t> zeros;
  Format format;
};

Lowering read_to_int8(Operation& n) {
  const auto& options = n.options<fb::Int8>();
  return [channels = Channels(options, n.format(), true), low = int{options.low()}, high = int{options.high()}](
             Builder& b, const Operands& x) {
    Value* stored = quantize(b, x[0], channels.over(b, x[0]));
    return low == INT8_MIN && high == INT8_MAX ? stored
                                               : clip(b, stored, static_cast<float>(low), static_cast<float>(high));
  };
}

Lowering read_from_int8(Operation& n) {
  return [channels = Channels(n.options<fb::Int8>(), n.format(), false)](Builder& b, const Operands& x) {
    return dequantize(b, x[0], channels.over(b, x[0]));
  };
}

Lowering read_int8_sum(Operation& n) {
  const auto& options = n.options<fb::Int8Eltwise>();
  constexpr int kSum = 1;
  if (options.function() != kSum) fail<UnsupportedError>("the function {}", int{options.function()});
  const auto channels = [&](const fb::Int8* part, bool is_inverted) {
    return Channels(required(part, "scales"), n.format(), is_inverted);
  };
  return [left = channels(options.left(), false), right = channels(options.right(), false),
          result = channels(options.result(), true)](Builder& b, const Operands& x) {
    Value* sum = add(b, dequantize(b, x[0], left.over(b, x[0])), dequantize(b, x[1], right.over(b, x[1])));
    return quantize(b, sum, result.over(b, sum));
  };
}

// The earliest files know no scales of tensors. Their weights' scales lead from one tensor's integers to the next's.
Lowering read_int8_convolution(Operation& n) {
  const auto& options = n.options<fb::Conv2D>();
  const auto& int8 = required(options.int8(), "zero points");
  const fb::CodedWeights* coded = options.coded();
  const bool has_scales = coded != nullptr && coded->input_scale() != 0 && coded->output_scale() != 0;
  return [convolution = read_convolution(n), from = Int8Scale{has_scales ? coded->input_scale() : 1, int8.zero()},
          to = Int8Scale{has_scales ? coded->output_scale() : 1, int8.output_zero(), int8.low(), int8.high()},
          gives_floats = int8.output_element() != fb::Element::Int8](Builder& b, const Operands& x) {
    if (is_float(x[0]->dtype())) return convolution(b, {{x[0]}}).values[0];
    Value* y = convolution(b, {{from_int8(b, x[0], from)}}).values[0];
    return gives_floats ? y : to_int8(b, y, to);
  };
}

// Gives int8 values that span the range of the operand, their scale and their zero point.
Results lower_dynamic_quantize(Builder& b, const Operands& x) {
  Value* lowest = reduce(b, ReduceKind::kMin, x[0], axes_from(x[0]), false);
  Value* range = sub(b, reduce(b, ReduceKind::kMax, x[0], axes_from(x[0]), false), lowest);
  Value* scale =
      select(b, binary(b, BinaryKind::kEqual, range, 0.0), b.scalar(range->dtype(), 1), div(b, range, UINT8_MAX));
  Value* zero = sub(b, b.scalar(range->dtype(), INT8_MIN), unary(b, UnaryKind::kRound, div(b, lowest, scale)));
  return Values{to_int8(b, add(b, div(b, x[0], scale), zero), {1, 0}), reshape(b, scale, {1}), reshape(b, zero, {1})};
}

struct UInt8Scale {
  UInt8Scale(float step, int offset) : scale(step), zero(offset) {}
  explicit UInt8Scale(const fb::Affine* stored)
      : UInt8Scale(required(stored, "scale").scale(), required(stored, "scale").zero()) {}

  Value* decode(Builder& b, Value* x) const {
    return dequantize(b, x, {b.scalar(DType::kFloat32, scale), b.scalar(x->dtype(), zero)});
  }
  Value* encode(Builder& b, Value* x) const {
    return quantize(b, x, {b.scalar(DType::kFloat32, scale), b.scalar(DType::kUInt8, zero)});
  }

  float scale;
  int zero;
};

using Bounds = std::array<float, 2>;

Bounds bounds_of(int activation) {
  return meaning_of(activation, std::array<Bounds, 4>{{{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}}},
                    "the activation");
}

// The weights are [taps..., channels, filters], with one channel if it is depthwise.
Lowering read_uint8_convolution(Operation& n) {
  const auto& options = n.options<fb::UInt8Conv>();
  const auto& window = required(options.window(), "window");
  Bounds bounds = bounds_of(options.activation());
  if (window.relu() || window.relu6()) bounds = {0, window.relu6() ? 6 : INFINITY};
  return [stored = StoredWindow(window), filters = window.filters(), groups = window.groups(), bounds,
          format = n.format(), weights = n.storage.vector(DType::kUInt8, bytes_of(options.weights())),
          bias = n.storage.vector(DType::kInt32, bytes_of(options.bias())), from = UInt8Scale(options.input()),
          of_weights = UInt8Scale(options.weight()), to = UInt8Scale(options.result())](Builder& b, const Operands& x) {
    return on_images(b, x[0], format, 2, [&](Value* images) {
      const Window sliding = stored.over(images);
      Value* taps = reshape_inferring(b, b.constant(weights), {sliding.size[0], sliding.size[1], -1, filters});
      Value* offsets =
          bias.size() > 0 ? UInt8Scale(from.scale * of_weights.scale, 0).decode(b, b.constant(bias)) : nullptr;
      Value* y =
          conv(b, from.decode(b, images), move_axis(b, of_weights.decode(b, taps), -1, 0), offsets, sliding, groups);
      return to.encode(b, clip(b, y, bounds[0], bounds[1]));
    });
  };
}

Lowering read_uint8_sum(Operation& n) {
  const auto& options = n.options<fb::UInt8Add>();
  return [bounds = bounds_of(options.activation()), left = UInt8Scale(options.left()),
          right = UInt8Scale(options.right()), to = UInt8Scale(options.result())](Builder& b, const Operands& x) {
    return to.encode(b, clip(b, add(b, left.decode(b, x[0]), right.decode(b, x[1])), bounds[0], bounds[1]));
  };
}

Lowering read_uint8_pool(Operation& n) {
  const auto& options = n.options<fb::UInt8Pool>();
  return [stored = StoredWindow({options.kernel_y(), options.kernel_x()}, {options.stride_y(), options.stride_x()}, {},
                                options.padding()),
          bounds = Bounds{static_cast<float>(options.low()), static_cast<float>(options.high())},
          format = n.format()](Builder& b, const Operands& x) {
    const UInt8Scale unit(1, 0);
    return on_images(b, x[0], format, 2, [&](Value* images) {
      return unit.encode(
          b, clip(b, pool(b, PoolKind::kMean, unit.decode(b, images), stored.over(images)), bounds[0], bounds[1]));
    });
  };
}

Lowering read_uint8_logistic(Operation& n) {
  const auto& options = n.options<fb::UInt8Logistic>();
  return [from = UInt8Scale(options.input()), to = UInt8Scale(options.result())](Builder& b, const Operands& x) {
    return to.encode(b, unary(b, UnaryKind::kSigmoid, from.decode(b, x[0])));
  };
}

Lowering read_uint8_softmax(Operation& n) {
  const auto& options = n.options<fb::UInt8Softmax>();
  return [from = UInt8Scale(options.input_scale() * options.beta(), 0), axis = n.format() == Format::NC4HW4 ? 1 : -1](
             Builder& b, const Operands& x) {
    return UInt8Scale(1.0F / 256, 0).encode(b, softmax(b, from.decode(b, x[0]), axis));
  };
}

// TensorFlow's form takes the ends of the range as operands.
Lowering read_dequantize(Operation& n) {
  enum class Mode { kSpansRange, kHitsZero, kSymmetric };
  const auto& options = n.options<fb::Dequantize>();
  if (options.has_scale()) {
    return [from = UInt8Scale(options.input())](Builder& b, const Operands& x) { return from.decode(b, x[0]); };
  }
  const Mode mode =
      meaning_of(options.mode(), std::array{Mode::kSpansRange, Mode::kHitsZero, Mode::kSymmetric}, "the mode");
  return [mode](Builder& b, const Operands& x) {
    validate_integer(x[0], "a quantized value");
    const auto lowest = static_cast<double>(lowest_integer(x[0]->dtype()));
    const auto highest = static_cast<double>(highest_integer(x[0]->dtype()));
    Value* stored = cast(b, x[0], DType::kFloat32);
    if (mode == Mode::kSymmetric) {
      Value* scale = div(b, x[2], highest);
      return mul(b, stored, lowest == 0 ? scale : binary(b, BinaryKind::kMax, div(b, x[1], lowest), scale));
    }
    Value* scale = div(b, sub(b, x[2], x[1]), highest - lowest);
    Value* start = mode == Mode::kHitsZero ? mul(b, unary(b, UnaryKind::kRound, div(b, x[1], scale)), scale) : x[1];
    return add(b, mul(b, sub(b, stored, lowest), scale), start);
  };
}

constexpr OperatorEntry kQuantizedTable[] = {
    {OpType::ConvInt8, read_int8_convolution, Int8Role::kComputes},
    {OpType::DepthwiseConvInt8, read_int8_convolution, Int8Role::kComputes},
    {OpType::Dequantize, read_dequantize},
    {OpType::DynamicQuant, plain<lower_dynamic_quantize>},
    {OpType::EltwiseInt8, read_int8_sum},
    {OpType::FloatToInt8, read_to_int8},
    {OpType::Int8ToFloat, read_from_int8},
    {OpType::QuantizedAdd, read_uint8_sum},
    {OpType::QuantizedAvgPool, read_uint8_pool},
    {OpType::QuantizedDepthwiseConv2D, read_uint8_convolution},
    {OpType::QuantizedLogistic, read_uint8_logistic},
    {OpType::QuantizedSoftmax, read_uint8_softmax},
    {OpType::TfQuantizedConv2D, read_uint8_convolution},
};

}  // namespace

OperatorTable quantized_operators() { return kQuantizedTable; }

}  // namespace redpoll::mnn
