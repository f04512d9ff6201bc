// Arithmetic, comparisons, activations and conversions.
#include "ops/core/elementwise.hpp"
#include "nnapi/operators/tables.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::nnapi {
namespace {

using enum BinaryKind;
using enum UnaryKind;

template <UnaryKind kKind>
Values lower_unary(Builder& b, const Operation& n) {
  return {unary(b, kKind, n.real(0))};
}

template <Activation kActivation>
Values lower_activation(Builder& b, const Operation& n) {
  return {activate(b, n.real(0), kActivation)};
}

Values lower_elu(Builder& b, const Operation& n) { return {unary(b, {kElu, n.number(1)}, n.real(0))}; }
Values lower_hard_swish(Builder& b, const Operation& n) { return {hard_swish(b, n.real(0))}; }
Values lower_rsqrt(Builder& b, const Operation& n) { return {unary(b, kReciprocal, unary(b, kSqrt, n.real(0)))}; }

// Those that have no third input have no activation.
template <BinaryKind kKind>
Values lower_binary(Builder& b, const Operation& n) {
  return {activate(b, binary(b, kKind, n.real(0), n.real(1)), n.activation(2))};
}

template <BinaryKind kKind>
Values lower_swapped(Builder& b, const Operation& n) {
  return {binary(b, kKind, n.real(1), n.real(0))};
}

Values lower_not_equal(Builder& b, const Operation& n) { return {unary(b, kNot, lower_binary<kEqual>(b, n)[0])}; }

// Integers round down, and give 0 for a divisor of 0.
Values lower_div(Builder& b, const Operation& n) {
  if (is_float(n[0]->dtype())) return lower_binary<kDiv>(b, n);
  Value* is_zero = binary(b, kEqual, n[1], 0.0);
  Value* quotient = floor_divide(b, n[0], select(b, is_zero, b.scalar(DType::kInt32, 1), n[1]));
  return {activate(b, select(b, is_zero, b.scalar(DType::kInt32, 0), quotient), n.activation(2))};
}

Values lower_select(Builder& b, const Operation& n) {
  const Shape& shape = n[0]->shape();
  return {select(b, n[0], reshape(b, n.as_output(1), shape), reshape(b, n.as_output(2), shape))};
}

Values lower_convert(Builder& /*b*/, const Operation& n) { return {n.real(0)}; }

// Scales are ignored. A conversion to 8 bits saturates.
Values lower_cast(Builder& b, const Operation& n) {
  const DType to = n.output().encoding.dtype;
  const DType from = n[0]->dtype();
  const bool saturates = to == DType::kUInt8 && from != to;
  return {explicit_cast(b, saturates ? clamp(b, n[0], b.scalar(from, 0), b.scalar(from, UINT8_MAX)) : n[0], to)};
}

void check_cast(const Declaration& n) {
  const auto converts = [](const OperandType& type) {
    return std::string_view("FHIQ").find(type.kind->letter) != std::string_view::npos;
  };
  validate(n.input(0).kind == n.output().kind || (converts(n.input(0)) && converts(n.output())),
           "{} cannot be cast to {}", n.input(0).kind->name, n.output().kind->name);
}

constexpr std::string_view kArithmetic = "T<4 T<4 i -> T<4";
constexpr std::string_view kComparable = "FHQNIB";

constexpr OperationEntry kElementwiseTable[] = {
    {OPERATION(ABS), lower_unary<kAbs>, "FHI", "T -> T"},
    {OPERATION(ADD), lower_binary<kAdd>, kNumbers, kArithmetic},
    {OPERATION(CAST), lower_cast, "FHIBQNSUZ", "T -> X", check_cast},
    {OPERATION(DEQUANTIZE), lower_convert, "QNSP", "T<4 -> F | T<4 -> H"},
    {OPERATION(DIV), lower_div, "FHI", kArithmetic},
    {OPERATION(ELU), lower_elu, kFloats, "T x -> T"},
    {OPERATION(EQUAL), lower_binary<kEqual>, kComparable, "T T -> B"},
    {OPERATION(EXP), lower_unary<kExp>, kFloats, "T -> T"},
    {OPERATION(FLOOR), lower_unary<kFloor>, kFloats, "T<4 -> T"},
    {OPERATION(GREATER), lower_swapped<kLess>, kComparable, "T T -> B"},
    {OPERATION(GREATER_EQUAL), lower_swapped<kLessEqual>, kComparable, "T T -> B"},
    {OPERATION(HARD_SWISH), lower_hard_swish, kReals, "T -> T"},
    {OPERATION(LESS), lower_binary<kLess>, kComparable, "T T -> B"},
    {OPERATION(LESS_EQUAL), lower_binary<kLessEqual>, kComparable, "T T -> B"},
    {OPERATION(LOG), lower_unary<kLog>, kFloats, "T -> T"},
    {OPERATION(LOGICAL_AND), lower_binary<kAnd>, "", "B B -> B"},
    {OPERATION(LOGICAL_NOT), lower_unary<kNot>, "", "B -> B"},
    {OPERATION(LOGICAL_OR), lower_binary<kOr>, "", "B B -> B"},
    {OPERATION(LOGISTIC), lower_unary<kSigmoid>, kReals, "T<4 -> T", check_output_range<256, 0>},
    {OPERATION(MAXIMUM), lower_binary<kMax>, kNumbers, "T T -> T"},
    {OPERATION(MINIMUM), lower_binary<kMin>, kNumbers, "T T -> T"},
    {OPERATION(MUL), lower_binary<kMul>, kNumbers, kArithmetic},
    {OPERATION(NEG), lower_unary<kNeg>, "FHI", "T -> T"},
    {OPERATION(NOT_EQUAL), lower_not_equal, kComparable, "T T -> B"},
    {OPERATION(POW), lower_binary<kPow>, kFloats, "T T -> T"},
    {OPERATION(PRELU), lower_binary<kPRelu>, kReals, "T T -> T"},
    {OPERATION(QUANTIZE), lower_convert, kFloats, "T -> Q | T -> N"},
    {OPERATION(RELU), lower_activation<Activation::kRelu>, kReals, "T<4 -> ="},
    {OPERATION(RELU1), lower_activation<Activation::kRelu1>, kReals, "T<4 -> ="},
    {OPERATION(RELU6), lower_activation<Activation::kRelu6>, kReals, "T<4 -> ="},
    {OPERATION(RSQRT), lower_rsqrt, kReals, "T -> T"},
    {OPERATION(SELECT), lower_select, kNumbers, "B T T -> T"},
    {OPERATION(SIN), lower_unary<kSin>, kFloats, "T -> T"},
    {OPERATION(SQRT), lower_unary<kSqrt>, kFloats, "T -> T"},
    {OPERATION(SUB), lower_binary<kSub>, kNumbers, kArithmetic},
    {OPERATION(TANH), lower_unary<kTanh>, kReals, "T<4 -> T", check_output_range<128, 128>},
};

}  // namespace

OperationTable elementwise_operations() { return kElementwiseTable; }

}  // namespace redpoll::nnapi
