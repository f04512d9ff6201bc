// The activation functions that have parameters or several steps.
#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

using enum BinaryKind;
using enum UnaryKind;

Values lower_prelu(Builder& b, const Operation& n) {
  const bool is_per_channel = n.version() < 7 && n[1]->rank() == 1 && n[0]->rank() > 1;
  return {binary(b, kPRelu, n[0], is_per_channel ? along_axis(b, n[1], 1, n[0]->rank()) : n[1])};
}

Values lower_clip(Builder& b, const Operation& n) {
  const auto bound = [&](std::string_view name, size_t input) -> Value* {
    if (n.has(name)) return b.scalar(n[0]->dtype(), n.real(name, 0));
    return n.optional(input) != nullptr ? reshape(b, n[input], {}) : nullptr;
  };
  return {clamp(b, n[0], bound("min", 1), bound("max", 2))};
}

Values lower_relu(Builder& b, const Operation& n) { return {relu(b, n[0])}; }
Values lower_leaky_relu(Builder& b, const Operation& n) {
  return {unary(b, {kLeakyRelu, n.real("alpha", 0.01F)}, n[0])};
}
Values lower_threshold(Builder& b, const Operation& n) { return {unary(b, {kThreshold, n.real("alpha", 1)}, n[0])}; }
Values lower_elu(Builder& b, const Operation& n) { return {unary(b, {kElu, n.real("alpha", 1)}, n[0])}; }
Values lower_hard_swish(Builder& b, const Operation& n) { return {unary(b, {kHardSwish, 1.0F / 6, 0.5F}, n[0])}; }

Values lower_hard_sigmoid(Builder& b, const Operation& n) {
  return {unary(b, {kHardSigmoid, n.real("alpha", 0.2F), n.real("beta", 0.5F)}, n[0])};
}

Values lower_gelu(Builder& b, const Operation& n) {
  return {unary(b, n.choice<UnaryKind>("approximate", {{"none", kGelu}, {"tanh", kGeluTanh}}), n[0])};
}

// A function of several steps, of which only the last rounds to a narrow type.
template <Value* (*kSteps)(Builder&, const Operation&, Value*)>
Values lower_steps(Builder& b, const Operation& n) {
  return {cast(b, kSteps(b, n, at_least_float32(b, n[0])), n[0]->dtype())};
}

Value* selu(Builder& b, const Operation& n, Value* x) {
  return mul(b, unary(b, {kElu, n.real("alpha", 1.67326319F)}, x), n.real("gamma", 1.05070102F));
}

Value* celu(Builder& b, const Operation& n, Value* x) {
  Value* curve = mul(b, sub(b, unary(b, kExp, div(b, x, n.real("alpha", 1))), 1.0), n.real("alpha", 1));
  return add(b, relu(b, x), binary(b, kMin, curve, 0.0));
}

Value* mish(Builder& b, const Operation& /*n*/, Value* x) { return mul(b, x, unary(b, kTanh, unary(b, kSoftplus, x))); }
Value* swish(Builder& b, const Operation& n, Value* x) {
  return mul(b, x, unary(b, kSigmoid, mul(b, x, n.real("alpha", 1))));
}

Value* shrink(Builder& b, const Operation& n, Value* x) {
  if (!is_float(x->dtype())) x = cast(b, x, DType::kFloat64);
  const float limit = n.real("lambd", 0.5F);
  Value* above = select(b, binary(b, kLess, b.scalar(x->dtype(), limit), x), sub(b, x, n.real("bias", 0)),
                        b.scalar(x->dtype(), 0));
  return select(b, binary(b, kLess, x, -limit), add(b, x, n.real("bias", 0)), above);
}

constexpr OperatorEntry kActivationTable[] = {
    {"Celu", lower_steps<celu>, "alpha"},
    {"Clip", lower_clip, "max min"},
    {"Elu", lower_elu, "alpha"},
    {"Gelu", lower_gelu, "approximate"},
    {"HardSigmoid", lower_hard_sigmoid, "alpha beta"},
    {"HardSwish", lower_hard_swish},
    {"LeakyRelu", lower_leaky_relu, "alpha"},
    {"Mish", lower_steps<mish>},
    {"PRelu", lower_prelu},
    {"Relu", lower_relu},
    {"Selu", lower_steps<selu>, "alpha gamma"},
    {"Shrink", lower_steps<shrink>, "bias lambd"},
    {"Swish", lower_steps<swish>, "alpha"},
    {"ThresholdedRelu", lower_threshold, "alpha"},
};

}  // namespace

OperatorTable activation_operators() { return kActivationTable; }

}  // namespace redpoll::onnx
