// The fused operators that ONNX Runtime's optimiser leaves in the files that it saves.
#include <cmath>

#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"

namespace redpoll::onnx {
namespace {

using enum UnaryKind;

Value* plus_optional(Builder& b, Value* x, Value* y) { return y != nullptr ? add(b, x, y) : x; }

template <UnaryKind kKind>
Values lower_biased_gelu(Builder& b, const Operation& n) {
  return {unary(b, kKind, plus_optional(b, n[0], n.optional(1)))};
}

Values lower_quick_gelu(Builder& b, const Operation& n) {
  return {mul(b, n[0], unary(b, kSigmoid, mul(b, n[0], n.real("alpha", 1.702F))))};
}

Values lower_split_gelu(Builder& b, const Operation& n) {
  const Values halves = split_evenly(b, add(b, n[0], n[1]), -1, 2);
  return {mul(b, halves[0], unary(b, kGelu, halves[1]))};
}

Values lower_bias_add(Builder& b, const Operation& n) { return {add(b, add(b, n[0], n[1]), n[2])}; }

template <bool kCentered>
Values lower_skip_norm(Builder& b, const Operation& n) {
  if (n.wants(1) || n.wants(2)) fail<UnsupportedError>("training statistics");
  Value* sum = add(b, plus_optional(b, n[0], n.optional(kCentered ? 4 : 3)), n[1]);
  return {layer_norm(b, sum, n[2], kCentered ? n.optional(3) : nullptr, -1, n.real("epsilon", 1e-12F), kCentered),
          nullptr, nullptr, sum};
}

Values lower_embed_norm(Builder& b, const Operation& n) {
  Value* sum =
      add(b, gather(b, n[2], n[0], 0), gather(b, n[3], n.optional(8) != nullptr ? n[8] : iota(b, n[0]->dim(1)), 0));
  if (n.optional(1) != nullptr) sum = add(b, sum, gather(b, n[4], n[1], 0));
  Value* lengths = n.optional(7) != nullptr ? reduce(b, ReduceKind::kSum, n[7], {1}, false)
                                            : filled(b, DType::kInt32, {n[0]->dim(0)}, 0);
  return {layer_norm(b, sum, n[5], n[6], -1, n.real("epsilon", 1e-12F)), lengths, sum};
}

Value* activated(Builder& b, const Operation& n, Value* x, float alpha, float beta) {
  return unary(b,
               n.choice<UnaryFunction>("activation", {{"", {kClamp, -INFINITY, INFINITY}},
                                                      {"Relu", {kClamp, 0, INFINITY}},
                                                      {"Tanh", {kTanh}},
                                                      {"Sigmoid", {kSigmoid}},
                                                      {"LeakyRelu", {kLeakyRelu, alpha}},
                                                      {"Clip", {kClamp, alpha, beta}},
                                                      {"HardSigmoid", {kHardSigmoid, alpha, beta}},
                                                      {"HardSwish", {kHardSwish, 1.0F / 6, 0.5F}},
                                                      {"Elu", {kElu, alpha}},
                                                      {"Softplus", {kSoftplus}},
                                                      {"Softsign", {kSoftsign}},
                                                      {"ThresholdedRelu", {kThreshold, alpha}}}),
               x);
}

Values lower_fused_conv(Builder& b, const Operation& n) {
  std::vector<float> parameters =
      n.has("activation_params") ? n.attribute("activation_params").reals : std::vector<float>();
  parameters.resize(2);
  return {activated(b, n, plus_optional(b, convolve(b, n, n[0], n[1], n.optional(2)), n.optional(3)), parameters[0],
                    parameters[1])};
}

Values lower_fused_gemm(Builder& b, const Operation& n) {
  return {activated(b, n, gemm(b, n, n[0], n[1], n.optional(2)), n.real("activation_alpha", 0),
                    n.real("activation_beta", 0))};
}

Values lower_fused_matmul(Builder& b, const Operation& n) {
  const auto oriented = [&](Value* x, std::string_view batch_flag, std::string_view flag) {
    if (n.flag(batch_flag)) x = move_axis(b, x, 0, -2);
    return n.flag(flag) && x->rank() > 1 ? transpose_matrices(b, x) : x;
  };
  Value* y = matmul(b, oriented(n[0], "transBatchA", "transA"), oriented(n[1], "transBatchB", "transB"));
  return {n.real("alpha", 1) == 1 ? y : mul(b, y, n.real("alpha", 1))};
}

constexpr OperatorEntry kMicrosoftTable[] = {
    {"com.microsoft.BiasAdd", lower_bias_add},
    {"com.microsoft.BiasGelu", lower_biased_gelu<kGelu>},
    {"com.microsoft.BiasSplitGelu", lower_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", lower_embed_norm, "epsilon mask_index_type"},
    {"com.microsoft.FastGelu", lower_biased_gelu<kGeluTanh>},
    {"com.microsoft.FusedConv", lower_fused_conv,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm", lower_fused_gemm,
     "activation activation_alpha activation_beta alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", lower_fused_matmul, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", lower_biased_gelu<kGelu>},
    {"com.microsoft.QuickGelu", lower_quick_gelu, "alpha"},
    {"com.microsoft.SkipLayerNormalization", lower_skip_norm<true>, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_norm<false>, "epsilon"},
};

}  // namespace

OperatorTable microsoft_operators() { return kMicrosoftTable; }

}  // namespace redpoll::onnx
