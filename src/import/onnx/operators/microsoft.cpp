// The fused activations, convolutions and products that ONNX Runtime's optimizers leave in the files that they save.
#include "import/onnx/operators/microsoft.hpp"

#include <cmath>

#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

using enum UnaryKind;

template <UnaryKind kKind>
Values lower_biased_gelu(Builder& b, const Operation& n) {
  return {unary(b, kKind, plus_optional(b, n[0], n.optional(1)))};
}

Values lower_quick_gelu(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  return {cast(b, mul(b, x, unary(b, kSigmoid, mul(b, x, n.real("alpha", 1.702F)))), n[0]->dtype())};
}

Values lower_split_gelu(Builder& b, const Operation& n) {
  const Values halves = split_evenly(b, add(b, n[0], n[1]), -1, 2);
  return {mul(b, halves[0], unary(b, kGelu, halves[1]))};
}

Values lower_scaled_silu(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  x = n.optional(1) != nullptr ? mul(b, x, cast(b, reshape(b, n[1], {}), x->dtype())) : mul(b, x, n.real("alpha", 1));
  return {cast(b, unary(b, kSilu, x), n[0]->dtype())};
}

Values lower_bias_add(Builder& b, const Operation& n) { return {add(b, add(b, n[0], n[1]), n[2])}; }

Values lower_gated_add(Builder& b, const Operation& n) {
  Value* gate = n.optional(3) != nullptr ? unary(b, kSigmoid, matmul(b, n[2], n[3])) : n[2];
  return {add(b, n[0], mul(b, n[1], gate))};
}

// Each row of the bias serves neighbouring rows of the scores, or else the whole bias repeats.
Values lower_bias_softmax(Builder& b, const Operation& n) {
  const Dim length = product(std::span(n[0]->shape()).subspan(n[0]->axis(n.integer("axis", 1))));
  Value* bias = unsqueeze(b, reshape_inferring(b, n[1], {-1, length}), {n.integer("is_inner_broadcast") != 0 ? 1 : 0});
  Shape shape = bias->shape();
  shape[n.flag("is_inner_broadcast") ? 1 : 0] = -1;
  return {reshape(b, softmax(b, add(b, reshape_inferring(b, n[0], shape), bias), 2), n[0]->shape())};
}

// The parameters are in the order of the attributes of the operator that the activation was.
Value* activated(Builder& b, const Operation& n, Value* x, float alpha, float beta) {
  struct Scaled {
    UnaryFunction function;
    float before = 1;
    float after = 1;
  };
  if (!n.has("activation") || n.text("activation").empty()) return x;
  const auto [function, before, after] =
      n.choice<Scaled>("activation", {{"Celu", {{kElu, 1}, 1 / alpha, alpha}},
                                      {"Clip", {{kClamp, alpha, beta}}},
                                      {"Elu", {{kElu, alpha}}},
                                      {"HardSigmoid", {{kHardSigmoid, alpha, beta}}},
                                      {"HardSwish", {{kHardSwish, 1.0F / 6, 0.5F}}},
                                      {"LeakyRelu", {{kLeakyRelu, alpha}}},
                                      {"ParametricSoftplus", {{kSoftplus}, beta, alpha}},
                                      {"Relu", {{kClamp, 0, INFINITY}}},
                                      {"ScaledTanh", {{kScaledTanh, alpha, beta}}},
                                      {"Selu", {{kElu, alpha}, 1, n.real("activation_gamma", 1.050701F)}},
                                      {"Sigmoid", {{kSigmoid}}},
                                      {"Softplus", {{kSoftplus}}},
                                      {"Softsign", {{kSoftsign}}},
                                      {"Tanh", {{kTanh}}},
                                      {"ThresholdedRelu", {{kThreshold, alpha}}}});
  Value* y = unary(b, function, before == 1 ? x : mul(b, x, before));
  return after == 1 ? y : mul(b, y, after);
}

Values lower_fused_conv(Builder& b, const Operation& n) {
  std::vector<float> parameters = n.reals("activation_params");
  parameters.resize(2);
  return {activated(b, n, plus_optional(b, convolve(b, n, n[0], n[1], n.optional(2)), n.optional(3)), parameters[0],
                    parameters[1])};
}

Values lower_nhwc_fused_conv(Builder& b, const Operation& n) {
  Value* residual = n.optional(3) != nullptr ? to_channels_first(b, n[3]) : nullptr;
  const Operation turned = n.with_input(0, to_channels_first(b, n[0])).with_input(3, residual);
  return {to_channels_last(b, lower_fused_conv(b, turned)[0])};
}

// Unlike NhwcFusedConv's, these weights are channels-last too.
Values lower_nhwc_conv(Builder& b, const Operation& n) {
  return lower_nhwc_fused_conv(b, n.with_input(1, to_channels_first(b, n[1])));
}

Values lower_nhwc_max_pool(Builder& b, const Operation& n) {
  return {to_channels_last(b, lower_as("MaxPool", b, n.with_input(0, to_channels_first(b, n[0])))[0])};
}

Values lower_fused_gemm(Builder& b, const Operation& n) {
  return {activated(b, n, gemm(b, n, n[0], n[1], n.optional(2)), n.real("activation_alpha", 0),
                    n.real("activation_beta", 0))};
}

Values lower_gemm_gelu(Builder& b, const Operation& n) {
  return {unary(b, kGeluTanh, plus_optional(b, matmul(b, n[0], n[1]), n.optional(2)))};
}

Values lower_fused_matmul(Builder& b, const Operation& n) {
  const auto oriented = [&](Value* x, std::string_view batch_flag, std::string_view flag) {
    if (n.flag(batch_flag)) x = move_axis(b, x, 0, -2);
    return n.flag(flag) && x->rank() > 1 ? transpose_matrices(b, x) : x;
  };
  Value* y = matmul(b, oriented(n[0], "transBatchA", "transA"), oriented(n[1], "transBatchB", "transB"));
  if (n.real("alpha", 1) == 1) return {y};
  return {cast(b, mul(b, at_least_float32(b, y), n.real("alpha", 1)), y->dtype())};
}

constexpr std::string_view kFusedConvAttributes =
    "activation activation_params auto_pad dilations group kernel_shape pads strides";

constexpr OperatorEntry kMicrosoftTable[] = {
    {"com.microsoft.BiasAdd", lower_bias_add},
    {"com.microsoft.BiasGelu", lower_biased_gelu<kGelu>},
    {"com.microsoft.BiasSoftmax", lower_bias_softmax, "axis is_inner_broadcast"},
    {"com.microsoft.BiasSplitGelu", lower_split_gelu},
    {"com.microsoft.FastGelu", lower_biased_gelu<kGeluTanh>},
    {"com.microsoft.FusedConv", lower_fused_conv, kFusedConvAttributes},
    {"com.microsoft.FusedGemm", lower_fused_gemm,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", lower_fused_matmul, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.GatedAdd", lower_gated_add},
    {"com.microsoft.Gelu", lower_biased_gelu<kGelu>},
    {"com.microsoft.GemmFastGelu", lower_gemm_gelu},
    {"com.microsoft.NhwcConv", lower_nhwc_conv, "auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.NhwcFusedConv", lower_nhwc_fused_conv, kFusedConvAttributes},
    {"com.microsoft.NhwcMaxPool", lower_nhwc_max_pool, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"com.microsoft.QuickGelu", lower_quick_gelu, "alpha"},
    {"com.microsoft.ScaledSiLU", lower_scaled_silu, "alpha"},
    {"com.microsoft.TransposeMatMul", lower_fused_matmul, "alpha transA transB"},
};

}  // namespace

OperatorTable microsoft_operators() { return kMicrosoftTable; }

}  // namespace redpoll::onnx
