// The operators of com.microsoft that ONNX Runtime's quantizers write.
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// The real values of the tensor at this input, whose scale and zero point follow it.
Value* real_at(Builder& b, const Operation& n, size_t input) {
  return dequantize(b, n[input], scaling_at(b, n, input + 1, n[input]->dtype()));
}

// The optimizer fuses whatever the sums were multiplied by, in either order. So both scales broadcast as they do in
// Mul, and a vector runs along the columns.
Value* to_float(Builder& b, Value* sums, Value* x_scale, Value* y_scale, Value* bias) {
  const auto wide = [&](Value* x) {
    return cast(b, product(x->shape()) == 1 ? reshape(b, x, {}) : x, DType::kFloat32);
  };
  Value* y = mul(b, cast(b, sums, DType::kFloat32), mul(b, wide(x_scale), wide(y_scale)));
  return plus_optional(b, cast(b, y, y_scale->dtype()), bias);
}

Values lower_matmul_to_float(Builder& b, const Operation& n) {
  return {to_float(b, integer_product(b, n[0], n.optional(4), n[1], n.optional(5)), n[2], n[3], n.optional(6))};
}

Values lower_dynamic_matmul(Builder& b, const Operation& n) {
  const Scaling scaling = fit_scaling(b, n[0]);
  return {to_float(b, integer_product(b, quantize(b, n[0], scaling), scaling.zero, n[1], n.optional(3)), scaling.scale,
                   n[2], n.optional(4))};
}

Values lower_qgemm(Builder& b, const Operation& n) {
  const auto oriented = [&](size_t input, std::string_view flag) {
    return n.flag(flag) ? transpose_matrices(b, n[input]) : n[input];
  };
  Value* sums = integer_product(b, oriented(0, "transA"), n.optional(2), oriented(3, "transB"), n.optional(5));
  if (n.optional(6) != nullptr) sums = add(b, sums, n[6]);
  Value* x_scale = mul(b, reshape(b, n[1], {}), n.real("alpha", 1));
  if (n.optional(8) == nullptr) {  // Without a zero point, the result stays a float.
    return {to_float(b, sums, n.optional(7) != nullptr ? div(b, x_scale, n[7]) : x_scale, n[4], nullptr)};
  }
  const Scaling result = scaling_at(b, n, 7, n[0]->dtype());
  return {requantize(b, sums, multiplier_of(b, x_scale, along(b, n[4], sums, -1), result.scale), result.zero)};
}

Values lower_matmul_int16(Builder& b, const Operation& n) {
  return {matmul(b, cast(b, n[0], DType::kInt32), cast(b, n[1], DType::kInt32))};
}

Values lower_microsoft_qlinear_conv(Builder& b, const Operation& n) {
  if (!n.flag("channels_last")) return lower_qlinear_conv(b, n);
  return {to_channels_last(b, lower_qlinear_conv(b, n.with_input(0, to_channels_first(b, n[0])))[0])};
}

// The whole input is rounded to bytes at once, so that its product is one of integers.
Values lower_dynamic_lstm(Builder& b, const Operation& n) {
  enum Input : size_t { kX, kWeights, kStateWeights, kLengths = 4, kScale = 8, kStateScale = 10 };
  const auto real = [&](size_t input, size_t scale) {
    validate(n[input]->rank() == 3, "the weights need 3 axes, but have {}", n[input]->rank());
    const auto by_gate = [&](Value* x) { return reshape_inferring(b, x, {n[input]->dim(0), -1, 1}); };
    return dequantize(b, transpose_matrices(b, n[input]), {by_gate(n[scale]), by_gate(n[scale + 1])});
  };
  Value* x = n[kX];
  if (n.optional(kLengths) != nullptr) {  // The steps that no row reaches have no part in the scale.
    Value* longest = reduce(b, ReduceKind::kMax, cast(b, n[kLengths], DType::kInt64), {0});
    Value* is_reached = binary(b, BinaryKind::kLess, iota(b, x->dim(0)), longest);
    x = select(b, along_axis(b, is_reached, 0, 3), x, b.scalar(x->dtype(), 0));
  }
  const Scaling scaling = fit_scaling(b, x);
  return lstm_of_rounded_state(b, n.with_input(kX, dequantize(b, quantize(b, x, scaling), scaling))
                                      .with_input(kWeights, real(kWeights, kScale))
                                      .with_input(kStateWeights, real(kStateWeights, kStateScale)));
}

// The rest of the QLinear family is a float operator between two conversions.

Value* stored_at(Builder& b, const Operation& n, size_t scale, Value* y) {
  return quantize(b, y, scaling_at(b, n, scale, n[0]->dtype()));
}

template <BinaryKind kKind>
Values lower_qlinear_binary(Builder& b, const Operation& n) {
  return {stored_at(b, n, 6, binary(b, kKind, real_at(b, n, 0), real_at(b, n, 3)))};
}

template <UnaryKind kKind>
Values lower_qlinear_unary(Builder& b, const Operation& n) {
  return {stored_at(b, n, 3, unary(b, {kKind, n.real("alpha", 0.01F)}, real_at(b, n, 0)))};
}

Values lower_qlinear_softmax(Builder& b, const Operation& n) {
  Value* x = real_at(b, n, 0);
  const int axis = x->axis(n.integer("axis", -1));
  return {stored_at(
      b, n, 3,
      n.integer("opset") >= 13 ? softmax(b, x, axis) : reshape(b, softmax(b, flatten(b, x, axis), 1), x->shape()))};
}

// Unlike AveragePool, this counts the taps of a window that hang over the pads too.
Value* window_means(Builder& b, const Operation& n, Value* x) {
  if (!n.flag("ceil_mode") || !n.flag("count_include_pad")) return average_pool(b, n, x);
  return div(b, sum_pool(b, n, x), cast(b, b.from_dim(product(to_shape(n.integers("kernel_shape")))), x->dtype()));
}

Values lower_qlinear_pool(Builder& b, const Operation& n) {
  Value* x = n.flag("channels_last") ? to_channels_first(b, real_at(b, n, 0)) : real_at(b, n, 0);
  Value* y = n.has("kernel_shape") ? window_means(b, n, x) : reduce(b, ReduceKind::kMean, x, axes_from(x, 2));
  return {stored_at(b, n, 3, n.flag("channels_last") ? to_channels_last(b, y) : y)};
}

Values lower_qlinear_mean(Builder& b, const Operation& n) {
  return {stored_at(b, n, 3, reduce(b, ReduceKind::kMean, real_at(b, n, 0), n.integers("axes"), n.flag("keepdims")))};
}

Values lower_qlinear_concat(Builder& b, const Operation& n) {
  Values parts;
  for (size_t i = 2; n.optional(i) != nullptr; i += 3)
    parts.push_back(quantize(b, real_at(b, n, i), scaling_at(b, n, 0, n[i]->dtype())));
  return {concat(b, parts, n.integer("axis"))};
}

Values lower_qlinear_where(Builder& b, const Operation& n) {
  return {quantize(b, select(b, n[0], real_at(b, n, 1), real_at(b, n, 4)), scaling_at(b, n, 7, n[1]->dtype()))};
}

constexpr OperatorEntry kMicrosoftQuantizedTable[] = {
    {"com.microsoft.DequantizeLinear", lower_dequantize, "axis"},
    {"com.microsoft.DynamicQuantizeLSTM", lower_dynamic_lstm,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_matmul},
    {"com.microsoft.MatMulInteger16", lower_matmul_int16},
    {"com.microsoft.MatMulIntegerToFloat", lower_matmul_to_float},
    {"com.microsoft.QGemm", lower_qgemm, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", lower_qlinear_binary<BinaryKind::kAdd>},
    {"com.microsoft.QLinearAveragePool", lower_qlinear_pool,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", lower_qlinear_concat, "axis"},
    {"com.microsoft.QLinearConv", lower_microsoft_qlinear_conv,
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", lower_qlinear_pool, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", lower_qlinear_unary<UnaryKind::kLeakyRelu>, "alpha"},
    {"com.microsoft.QLinearMul", lower_qlinear_binary<BinaryKind::kMul>},
    {"com.microsoft.QLinearReduceMean", lower_qlinear_mean, "axes keepdims"},
    {"com.microsoft.QLinearSigmoid", lower_qlinear_unary<UnaryKind::kSigmoid>},
    {"com.microsoft.QLinearSoftmax", lower_qlinear_softmax, "axis opset"},
    {"com.microsoft.QLinearWhere", lower_qlinear_where},
    {"com.microsoft.QuantizeLinear", lower_quantize, "axis"},
};

}  // namespace

OperatorTable microsoft_quantized_operators() { return kMicrosoftQuantizedTable; }

}  // namespace redpoll::onnx
