// The activation functions that have parameters or several steps.
#include <limits>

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

double largest_finite(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.ffcp15;
  if (dtype == DType::kBFloat16) return 0x1.fep127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

// A bound that is left out is the end of the type's range, or before version 11 of float32's.
Values lower_clip(Builder& b, const Operation& n) {
  const DType dtype = n[0]->dtype();
  const auto bound = [&](std::string_view name, size_t input, double sign) -> Value* {
    if (n.has(name)) return b.scalar(dtype, n.real(name));
    if (n.optional(input) != nullptr) return reshape(b, n[input], {});
    return is_float(dtype) ? b.scalar(dtype, sign * largest_finite(n.version() < 11 ? DType::kFloat32 : dtype))
                           : nullptr;
  };
  return {clamp(b, n[0], bound("min", 1, -1), bound("max", 2, 1))};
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

Value* gelu_as_given(Builder& b, const Operation& n, Value* x) {
  return unary(b, n.choice<UnaryKind>("approximate", {{"none", kGelu}, {"tanh", kGeluTanh}}), x);
}

Values lower_gelu(Builder& b, const Operation& n) { return {gelu_as_given(b, n, n[0])}; }

// A function of several steps, of which only the last rounds to a narrow type.
template <Value* (*kSteps)(Builder&, const Operation&, Value*)>
Values lower_steps(Builder& b, const Operation& n) {
  return {cast(b, kSteps(b, n, at_least_float32(b, n[0])), n[0]->dtype())};
}

// The activation of the first input, times the second.
template <Value* (*kGate)(Builder&, const Operation&, Value*)>
Value* gated_by(Builder& b, const Operation& n, Value* x) {
  validate_same_dtype(n[0], n[1]);
  Dim fits = x->rank() == n[1]->rank() ? 1 : 0;
  for (int axis = 0; fits != 0 && axis < x->rank(); ++axis) fits = both(fits, equal(x->dim(axis), n[1]->dim(axis)));
  b.require(fits, "the gate has the shape {}, but the value has {}", {x->shape(), n[1]->shape()});
  return mul(b, kGate(b, n, x), at_least_float32(b, n[1]));
}

Value* selu(Builder& b, const Operation& n, Value* x) {
  const bool is_rounded = n.version() < 6;
  return mul(b, unary(b, {kElu, n.real("alpha", is_rounded ? 1.6732F : 1.67326319F)}, x),
             n.real("gamma", is_rounded ? 1.0507F : 1.05070102F));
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
    {"GeGLU", lower_steps<gated_by<gelu_as_given>>, "approximate"},
    {"Gelu", lower_gelu, "approximate"},
    {"HardSigmoid", lower_hard_sigmoid, "alpha beta"},
    {"HardSwish", lower_hard_swish},
    {"LeakyRelu", lower_leaky_relu, "alpha"},
    {"Mish", lower_steps<mish>},
    {"PRelu", lower_prelu},
    {"Relu", lower_relu},
    {"Selu", lower_steps<selu>, "alpha gamma"},
    {"Shrink", lower_steps<shrink>, "bias lambd"},
    {"SwiGLU", lower_steps<gated_by<swish>>, "alpha"},
    {"Swish", lower_steps<swish>, "alpha"},
    {"ThresholdedRelu", lower_threshold, "alpha"},
};

}  // namespace

OperatorTable activation_operators() { return kActivationTable; }

}  // namespace redpoll::onnx
