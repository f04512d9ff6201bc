// Arithmetic, comparisons, logic and activations.
#include <numbers>

#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::tflite {
namespace {

using enum BinaryKind;
using enum UnaryKind;

template <UnaryKind kKind>
Values lower_unary(Builder& b, Operation& n) {
  return {unary(b, kKind, n.real(0))};
}

template <int kLow, int kHigh>
Values lower_clamp(Builder& b, Operation& n) {
  return {unary(b, {kClamp, kLow, kHigh}, n.real(0))};
}

Values lower_relu(Builder& b, Operation& n) { return {relu(b, n.real(0))}; }
Values lower_elu(Builder& b, Operation& n) { return {unary(b, {kElu, 1}, n.real(0))}; }
Values lower_hard_swish(Builder& b, Operation& n) { return {hard_swish(b, n.real(0))}; }
Values lower_rsqrt(Builder& b, Operation& n) { return {unary(b, kReciprocal, unary(b, kSqrt, n.real(0)))}; }
Values lower_square(Builder& b, Operation& n) { return {binary(b, kPow, n.real(0), 2.0)}; }

Values lower_leaky_relu(Builder& b, Operation& n) {
  return {unary(b, {kLeakyRelu, n.options<schema::LeakyRelu>().alpha}, n.real(0))};
}

Values lower_gelu(Builder& b, Operation& n) {
  return {unary(b, n.options<schema::Gelu>().is_approximate ? kGeluTanh : kGelu, n.real(0))};
}

template <BinaryKind kKind>
Values lower_binary(Builder& b, Operation& n) {
  return {binary(b, kKind, n.real(0), n.real(1))};
}

template <BinaryKind kKind>
Values lower_bitwise(Builder& b, Operation& n) {
  return {binary(b, kKind, n[0], n[1])};
}

template <BinaryKind kKind>
Values lower_swapped(Builder& b, Operation& n) {
  return {binary(b, kKind, n.real(1), n.real(0))};
}

template <BinaryKind kKind, class Table>
Values lower_activated(Builder& b, Operation& n) {
  return {activate(b, lower_binary<kKind>(b, n)[0], activation_of(n.options<Table>().activation))};
}

Values lower_multiply(Builder& b, Operation& n) {
  const auto is_complex = [](const TensorDef& tensor) { return tensor.kind == TensorDef::Kind::kComplex; };
  validate(is_complex(n.input(0)) == is_complex(n.output()) && is_complex(n.input(1)) == is_complex(n.output()),
           "real and complex numbers are mixed");
  if (!is_complex(n.output())) return lower_activated<kMul, schema::Mul>(b, n);
  validate(n.options<schema::Mul>().activation == 0, "complex numbers have no activation");
  const Values x = split_evenly(b, reinterpret(b, n[0], DType::kFloat32), -1, 2);
  const Values y = split_evenly(b, reinterpret(b, n[1], DType::kFloat32), -1, 2);
  const Values parts{sub(b, mul(b, x[0], y[0]), mul(b, x[1], y[1])), add(b, mul(b, x[0], y[1]), mul(b, x[1], y[0]))};
  return {reinterpret(b, concat(b, parts, -1), n[0]->dtype())};
}

template <BinaryKind kKind, BinaryKind kForBool>
Values lower_or_logical(Builder& b, Operation& n) {
  return {binary(b, n[0]->dtype() == DType::kBool ? kForBool : kKind, n.real(0), n.real(1))};
}

Values lower_not_equal(Builder& b, Operation& n) { return {unary(b, kNot, lower_binary<kEqual>(b, n)[0])}; }
Values lower_squared_difference(Builder& b, Operation& n) {
  return {binary(b, kPow, lower_binary<kSub>(b, n)[0], 2.0)};
}

Values lower_floor_div(Builder& b, Operation& n) { return {floor_divide(b, n.real(0), n.real(1))}; }

Values lower_right_shift(Builder& b, Operation& n) {
  const DType dtype = n[1]->dtype();
  return {binary(b, kShiftRight, n[0], clamp(b, n[1], b.scalar(dtype, 0), b.scalar(dtype, bits_of(dtype) - 1)))};
}

Values lower_add_n(Builder& b, Operation& n) {
  Value* sum = n.real(0);
  for (size_t i = 1; i < n.input_count(); ++i) sum = add(b, sum, n.real(i));
  return {sum};
}

// The sign of a zero shows in its reciprocal.
Value* has_minus_sign(Builder& b, Value* x) { return binary(b, kLess, add(b, x, unary(b, kReciprocal, x)), 0.0); }

Values lower_atan2(Builder& b, Operation& n) {
  Value* y = n.real(0);
  Value* x = n.real(1);
  Value* rise = unary(b, kAbs, y);
  Value* run = unary(b, kAbs, x);
  // Two zeros and two infinities have no quotient.
  Value* slope = select(b, binary(b, kEqual, rise, run), unary(b, kSign, rise), div(b, rise, run));
  Value* angle = unary(b, kAtan, slope);
  angle = select(b, has_minus_sign(b, x), sub(b, b.scalar(x->dtype(), std::numbers::pi), angle), angle);
  return {select(b, has_minus_sign(b, y), unary(b, kNeg, angle), angle)};
}

// The first version's vector condition picks whole rows.
template <bool kBroadcasts>
Values lower_select(Builder& b, Operation& n) {
  const bool picks_rows = !kBroadcasts && n[0]->rank() == 1 && n[1]->rank() > 1;
  return {select(b, picks_rows ? along_axis(b, n[0], 0, n[1]->rank()) : n[0], n[1], n[2])};
}

constexpr OperatorEntry kElementwiseTable[] = {
    {"ABS", lower_unary<kAbs>},
    {"ADD", lower_activated<kAdd, schema::Add>},
    {"ADD_N", lower_add_n},
    {"ATAN2", lower_atan2},
    {"BITWISE_XOR", lower_bitwise<kXor>},
    {"CEIL", lower_unary<kCeil>},
    {"COS", lower_unary<kCos>},
    {"DIV", lower_activated<kDiv, schema::Div>},
    {"ELU", lower_elu},
    {"EQUAL", lower_binary<kEqual>},
    {"EXP", lower_unary<kExp>},
    {"FLOOR", lower_unary<kFloor>},
    {"FLOOR_DIV", lower_floor_div},
    {"FLOOR_MOD", lower_binary<kFloorMod>},
    {"GELU", lower_gelu},
    {"GREATER", lower_swapped<kLess>},
    {"GREATER_EQUAL", lower_swapped<kLessEqual>},
    {"HARD_SWISH", lower_hard_swish},
    {"LEAKY_RELU", lower_leaky_relu},
    {"LESS", lower_binary<kLess>},
    {"LESS_EQUAL", lower_binary<kLessEqual>},
    {"LOG", lower_unary<kLog>},
    {"LOGICAL_AND", lower_bitwise<kAnd>},
    {"LOGICAL_NOT", lower_unary<kNot>},
    {"LOGICAL_OR", lower_bitwise<kOr>},
    {"LOGISTIC", lower_unary<kSigmoid>},
    {"MAXIMUM", lower_binary<kMax>},
    {"MINIMUM", lower_binary<kMin>},
    {"MUL", lower_multiply, kAnyType},
    {"NEG", lower_unary<kNeg>},
    {"NOT_EQUAL", lower_not_equal},
    {"POW", lower_binary<kPow>},
    {"PRELU", lower_binary<kPRelu>},
    {"RELU", lower_relu},
    {"RELU6", lower_clamp<0, 6>},
    {"RELU_0_TO_1", lower_clamp<0, 1>},
    {"RELU_N1_TO_1", lower_clamp<-1, 1>},
    {"RIGHT_SHIFT", lower_right_shift},
    {"ROUND", lower_unary<kRound>},
    {"RSQRT", lower_rsqrt},
    {"SELECT", lower_select<false>},
    {"SELECT_V2", lower_select<true>},
    {"SIGN", lower_unary<kSign>},
    {"SIN", lower_unary<kSin>},
    {"SQRT", lower_unary<kSqrt>},
    {"SQUARE", lower_square},
    {"SQUARED_DIFFERENCE", lower_squared_difference},
    {"STABLEHLO_ADD", lower_or_logical<kAdd, kOr>},
    {"STABLEHLO_AND", lower_bitwise<kAnd>},
    {"STABLEHLO_MAXIMUM", lower_binary<kMax>},
    {"STABLEHLO_MINIMUM", lower_binary<kMin>},
    {"STABLEHLO_MULTIPLY", lower_or_logical<kMul, kAnd>},
    {"STABLEHLO_SHIFT_LEFT", lower_bitwise<kShiftLeft>},
    {"SUB", lower_activated<kSub, schema::Sub>},
    {"TANH", lower_unary<kTanh>},
};

}  // namespace

OperatorTable elementwise_operators() { return kElementwiseTable; }

}  // namespace redpoll::tflite
