#include "ops/core/elementwise.hpp"
#include <cmath>
#include <numbers>
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

using B = BinaryKind;
using U = UnaryKind;

template <UnaryKind kKind>
Value* apply(Builder& b, Value* x) {
  return unary(b, kKind, x);
}

template <BinaryKind kKind>
Value* apply(Builder& b, Value* x, Value* y) {
  return binary(b, kKind, x, y);
}

// For functions whose spelt-out form would cancel most digits of a float32.
template <UnaryLowering kFunction>
Value* precisely(Builder& b, Value* x) {
  validate_float(x);
  return cast(b, kFunction(b, cast(b, x, DType::kFloat64)), x->dtype());
}

Value* reciprocal_root(Builder& b, Value* x) { return unary(b, U::kReciprocal, unary(b, U::kSqrt, x)); }
Value* log_of_one_plus(Builder& b, Value* x) { return unary(b, U::kLog, add(b, x, 1.0)); }
Value* exp_minus_one(Builder& b, Value* x) { return sub(b, unary(b, U::kExp, x), 1.0); }
Value* erf_complement(Builder& b, Value* x) { return unary(b, {U::kAffine, -1, 1}, unary(b, U::kErf, x)); }
Value* hard_swish(Builder& b, Value* x) { return unary(b, {U::kHardSwish, 1.0F / 6, 0.5F}, x); }

Value* round_ties_away(Builder& b, Value* x) {
  return mul(b, unary(b, U::kSign, x), unary(b, U::kFloor, add(b, unary(b, U::kAbs, x), 0.5)));
}

// sqrt(-log(1 - x * x)) is within a fifth of the magnitude, from where Newton's method soon has all digits.
Value* erf_inverse(Builder& b, Value* x) {
  constexpr int kSteps = 6;
  Value* logarithm = unary(b, U::kLog, unary(b, {U::kAffine, -1, 1}, square(b, x)));
  Value* guess = mul(b, unary(b, U::kSign, x), unary(b, U::kSqrt, unary(b, U::kNeg, logarithm)));
  Value* y = mul(b, guess, 1 / std::numbers::inv_sqrtpi / 2);
  for (int step = 0; step < kSteps; ++step) {
    Value* inverse_slope = div(b, unary(b, U::kExp, square(b, y)), 2 * std::numbers::inv_sqrtpi);
    y = sub(b, y, mul(b, sub(b, unary(b, U::kErf, y), x), inverse_slope));
  }
  return select(b, binary(b, B::kEqual, square(b, x), 1.0), guess, y);
}

// clang-format off
constexpr std::array<UnaryLowering, 35> kUnary{
    apply<U::kAbs>,     apply<U::kNeg>,        apply<U::kFloor>,           apply<U::kCeil>,          square,
    apply<U::kSqrt>,    reciprocal_root,       apply<U::kExp>,             apply<U::kLog>,           apply<U::kSin>,
    apply<U::kCos>,     apply<U::kTan>,        apply<U::kAsin>,            apply<U::kAcos>,          apply<U::kAtan>,
    apply<U::kReciprocal>, precisely<log_of_one_plus>, apply<U::kSoftplus>, apply<U::kAcosh>,        apply<U::kSinh>,
    apply<U::kAsinh>,   apply<U::kAtanh>,      apply<U::kSign>,            apply<U::kRound>,         apply<U::kCosh>,
    apply<U::kErf>,     precisely<erf_complement>, precisely<erf_inverse>, precisely<exp_minus_one>, apply<U::kSigmoid>,
    apply<U::kTanh>,    hard_swish,            apply<U::kGeluTanh>,        apply<U::kGelu>,          apply<U::kSilu>};
// clang-format on

template <BinaryKind kKind, bool kSwapped = false>
Value* compare(Builder& b, Value* x, Value* y) {
  return as_int32(b, kSwapped ? binary(b, kKind, y, x) : binary(b, kKind, x, y));
}

// LOGICALXOR has no such function: MNN takes any two numbers that differ.
Value* either_of(Builder& b, Value* x, Value* y) {
  return cast(b, binary(b, BinaryKind::kOr, truth(b, x), truth(b, y)), x->dtype());
}

Value* differ(Builder& b, Value* x, Value* y) { return as_int32(b, unary(b, U::kNot, binary(b, B::kEqual, x, y))); }
Value* squared_difference(Builder& b, Value* x, Value* y) { return square(b, sub(b, x, y)); }
Value* times_silu(Builder& b, Value* x, Value* y) { return mul(b, x, unary(b, U::kSilu, y)); }

Value* modulo(Builder& b, Value* x, Value* y) {
  return binary(b, is_float(x->dtype()) ? B::kTruncMod : B::kFloorMod, x, y);
}

// Despite its name, MNN's FLOORMOD of integers has the sign of the dividend.
Value* floor_modulo(Builder& b, Value* x, Value* y) {
  return binary(b, is_float(x->dtype()) ? B::kFloorMod : B::kTruncMod, x, y);
}

Value* floor_quotient(Builder& b, Value* x, Value* y) {
  if (is_float(x->dtype())) return unary(b, U::kFloor, div(b, x, y));
  const auto is_natural = [](const Value* value) {
    const std::optional<Shape> known = known_elements(value);
    return known && std::ranges::all_of(*known, [](const Dim& dim) { return dim.lower() >= 0; });
  };
  return div(b, is_natural(x) && is_natural(y) ? x : sub(b, x, binary(b, B::kFloorMod, x, y)), y);
}

Value* angle(Builder& b, Value* y, Value* x) {
  const auto number = [&](double value) { return b.scalar(x->dtype(), value); };
  Value* slope = select(b, binary(b, B::kEqual, y, 0.0), y, div(b, y, x));
  Value* turn = select(b, binary(b, B::kLess, y, 0.0), number(-std::numbers::pi), number(std::numbers::pi));
  return add(b, unary(b, U::kAtan, slope), select(b, binary(b, B::kLess, x, 0.0), turn, number(0)));
}

// clang-format off
constexpr std::array<BinaryLowering, 30> kBinary{
    apply<B::kAdd>,           apply<B::kSub>,               apply<B::kMul>,        apply<B::kDiv>,  apply<B::kMax>,
    apply<B::kMin>,           apply<B::kPow>,               apply<B::kDiv>,        apply<B::kMin>,  apply<B::kMax>,
    compare<B::kLess, true>,  compare<B::kLessEqual, true>, compare<B::kLess>,     floor_quotient,  squared_difference,
    compare<B::kEqual>,       compare<B::kLessEqual>,       floor_modulo,          nullptr,         modulo,
    angle,                    either_of,                    differ,                apply<B::kAnd>,  apply<B::kOr>,
    apply<B::kXor>,           differ,                       apply<B::kShiftLeft>,  apply<B::kShiftRight>, times_silu};
// clang-format on

// The converter moves activations inside the reshapes around a matrix product, where they would keep those apart.
Lowering beneath_reshapes(std::function<Value*(Builder&, Value*)> function) {
  return [function = std::move(function)](Builder& b, const Operands& x) {
    if (x[0]->made_by<Reshape>() == nullptr) return function(b, x[0]);
    return reshape(b, function(b, x[0]->producer->inputs[0]), x[0]->shape());
  };
}

Lowering activation(UnaryFunction function) {
  return beneath_reshapes([function](Builder& b, Value* x) {
    return function.kind == U::kClamp ? clip(b, x, function.alpha, function.beta) : unary(b, function, x);
  });
}

template <UnaryKind kKind>
Lowering read_activation(Operation& /*n*/) {
  return activation({kKind});
}

Lowering read_unary(Operation& n) {
  if (n.find<fb::Unary>() == nullptr) return [](Builder&, const Operands& x) { return x[0]; };
  return beneath_reshapes(unary_function(n.options<fb::Unary>().function(), n.source));
}

Lowering read_relu(Operation& n) {
  const float slope = n.find<fb::Relu>() != nullptr ? n.options<fb::Relu>().slope() : 0;
  if (slope != 0) n.int8_role = Int8Role::kNone;
  return activation(slope == 0 ? UnaryFunction{U::kClamp, 0, INFINITY} : UnaryFunction{U::kLeakyRelu, slope});
}

Lowering read_clip(Operation& n) {
  const auto* options = n.find<fb::Clip>();
  return activation({U::kClamp, options != nullptr ? options->low() : 0, options != nullptr ? options->high() : 6});
}

Lowering read_elu(Operation& n) { return activation({U::kElu, n.options<fb::Alpha>().alpha()}); }

Lowering read_selu(Operation& n) {
  const auto& options = n.options<fb::Selu>();
  return [alpha = options.alpha(), scale = options.scale()](Builder& b, const Operands& x) {
    return mul(b, unary(b, {U::kElu, alpha}, x[0]), scale);
  };
}

Lowering read_threshold(Operation& n) {
  return [threshold = n.options<fb::Alpha>().alpha()](Builder& b, const Operands& x) {
    return cast(b, binary(b, B::kLess, b.scalar(x[0]->dtype(), threshold), x[0]), x[0]->dtype());
  };
}

Lowering read_prelu(Operation& n) {
  const Tensor slopes = n.storage.floats(n.options<fb::PRelu>().slopes());
  if (slopes.size() == 1) return activation({U::kLeakyRelu, slopes.values<float>()[0]});
  return [slopes, format = n.format()](Builder& b, const Operands& x) {
    return binary(b, B::kPRelu, x[0], per_channel(b, slopes, x[0], format));
  };
}

Lowering read_binary(Operation& n) {
  const auto& options = n.options<fb::Binary>();
  const float low = meaning_of(options.activation(), std::array{-INFINITY, 0.0F}, "the activation");
  n.set_format(n.format(n.leading_operand));
  return [function = binary_function(options.function(), n.source), low, is_flat = n.described[0] != nullptr](
             Builder& b, const Operands& x) {
    // With fixed shapes, broadcasts are already spelt out, and only the counts need agree.
    const bool agree = is_flat && product(x[0]->shape()) == product(x[1]->shape());
    return clip(b, function(b, x[0], agree ? reshape(b, x[1], x[0]->shape()) : x[1]), low, INFINITY);
  };
}

Lowering read_eltwise(Operation& n) {
  const auto& options = n.options<fb::Eltwise>();
  const B kind = meaning_of(options.function(), std::array{B::kMul, B::kAdd, B::kMax, B::kSub}, "the function");
  const std::vector<float> weights = kind == B::kAdd ? items_of(options.coefficients()) : std::vector<float>();
  return [kind, weights](Builder& b, const Operands& x) {
    const auto term = [&](size_t i) {
      Value* y = x[i]->rank() == x[0]->rank() ? x[i] : reshape(b, x[i], x[0]->shape());
      return i < weights.size() && weights[i] != 1 ? mul(b, y, weights[i]) : y;
    };
    Value* result = term(0);
    for (size_t i = 1; i < x.values.size(); ++i) result = binary(b, kind, result, term(i));
    return result;
  };
}

Results lower_spatial_product(Builder& b, const Operands& x) { return mul(b, x[0], x[1]); }

Lowering read_select(Operation& n) {
  n.set_format(n.format(1));
  // The converter writes an int32 zero for the zero of any type.
  return [](Builder& b, const Operands& x) { return select(b, truth(b, x[0]), x[1], cast(b, x[2], x[1]->dtype())); };
}

Lowering read_cast(Operation& n) {
  const fb::Element to = n.options<fb::Cast>().to();
  return [to, dtype = dtype_from(to)](Builder& b, const Operands& x) {
    return cast(b, to == fb::Element::Bool ? truth(b, x[0]) : x[0], dtype);
  };
}

Results lower_cast_like(Builder& b, const Operands& x) { return cast(b, x[0], x[1]->dtype()); }

constexpr OperatorEntry kElementwiseTable[] = {
    {OpType::BinaryOp, read_binary, Int8Role::kComputes},
    {OpType::Cast, read_cast},
    {OpType::CastLike, plain<lower_cast_like>},
    {OpType::ELU, read_elu},
    {OpType::Eltwise, read_eltwise, Int8Role::kComputes},
    {OpType::PReLU, read_prelu, Int8Role::kComputes},
    {OpType::ReLU, read_relu, Int8Role::kKeepsScale},
    {OpType::ReLU6, read_clip, Int8Role::kKeepsScale},
    {OpType::Select, read_select},
    {OpType::Selu, read_selu},
    {OpType::Sigmoid, read_activation<U::kSigmoid>},
    {OpType::SpatialProduct, plain<lower_spatial_product>},
    {OpType::TanH, read_activation<U::kTanh>},
    {OpType::Threshold, read_threshold},
    {OpType::UnaryOp, read_unary},
};

}  // namespace

UnaryLowering unary_function(int code, fb::Source source) {
  const UnaryLowering function = meaning_of(code, kUnary, "the function");
  const UnaryLowering round = apply<U::kRound>;
  // MNN rounds ties away from zero, and the other formats to even.
  return function == round && !is_translated(source) ? precisely<round_ties_away> : function;
}

BinaryLowering binary_function(int code, fb::Source source) {
  const BinaryLowering function = meaning_of(code, kBinary, "the function");
  if (function == nullptr) fail<UnsupportedError>("the function {}", code);
  // The converter writes FLOORMOD for ONNX's fmod and for TensorFlow's FloorMod, which are opposites.
  if (function == floor_modulo && source == fb::Source::Onnx) return apply<B::kTruncMod>;
  if (function == floor_modulo && is_translated(source)) return apply<B::kFloorMod>;
  return function;
}

std::optional<BinaryKind> combination(int code) {
  if (code < 0) return std::nullopt;
  constexpr std::array kKinds{B::kAdd, B::kSub, B::kMul, B::kDiv, B::kMax, B::kMin, B::kPow, B::kDiv, B::kMin, B::kMax};
  return meaning_of(code, kKinds, "the reduction");
}

OperatorTable elementwise_operators() { return kElementwiseTable; }

}  // namespace redpoll::mnn
