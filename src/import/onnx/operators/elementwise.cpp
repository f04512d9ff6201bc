#include <cmath>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/text.hpp"

namespace redpoll::onnx {
namespace {

using enum BinaryKind;
using enum UnaryKind;

template <UnaryKind kKind>
Values lower_unary(Builder& b, const Operation& n) {
  return {unary(b, kKind, n[0])};
}

// Before version 7 the second operand could be aligned with any axis of the first.
Value* second_operand(Builder& b, const Operation& n) {
  if (!n.flag("broadcast") || !n.has("axis")) return n[1];
  Shape shape = n[1]->shape();
  shape.resize(std::max(n[0]->rank() - n[0]->axis(n.integer("axis")), n[1]->rank()), 1);
  return reshape(b, n[1], shape);
}

template <BinaryKind kKind>
Values lower_binary(Builder& b, const Operation& n) {
  return {binary(b, kKind, n[0], second_operand(b, n))};
}

template <BinaryKind kKind>
Values lower_swapped(Builder& b, const Operation& n) {
  return {binary(b, kKind, second_operand(b, n), n[0])};
}

template <BinaryKind kKind>
Values lower_variadic(Builder& b, const Operation& n) {
  Value* total = n[0];
  for (Value* x : n.inputs_from(1)) total = binary(b, kKind, total, x);
  return {total};
}

Values lower_mean(Builder& b, const Operation& n) {
  return {div(b, lower_variadic<kAdd>(b, n)[0], static_cast<double>(n.inputs_from(0).size()))};
}

Values lower_pow(Builder& b, const Operation& n) {
  const DType dtype = n[0]->dtype();
  Value* exponent = second_operand(b, n);
  const bool is_exact = exponent->dtype() == dtype || (is_integer(dtype) && is_integer(exponent->dtype()));
  const bool fits_float32 = dtype == DType::kFloat32 && exponent->constant &&
                            std::abs(known_scalar(exponent).value_or(NAN)) <= 64 && is_integer(exponent->dtype());
  const DType common = is_exact || fits_float32 ? dtype : DType::kFloat64;
  return {cast(b, binary(b, kPow, cast(b, n[0], common), cast(b, exponent, common)), dtype)};
}

Values lower_mod(Builder& b, const Operation& n) {
  return {binary(b, n.flag("fmod") ? kTruncMod : kFloorMod, n[0], n[1])};
}

Values lower_shift(Builder& b, const Operation& n) {
  return {binary(b, n.choice<BinaryKind>("direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}}), n[0], n[1])};
}

// Versions 9 to 12 take integers too.
Values lower_erf(Builder& b, const Operation& n) {
  const DType dtype = n[0]->dtype();
  return {cast(b, unary(b, kErf, is_integer(dtype) ? cast(b, n[0], DType::kFloat32) : n[0]), dtype)};
}

// The factor makes up for what is lost in rounding 1 + x.
Values lower_log1p(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  Value* sum = add(b, x, 1.0);
  Value* kept = sub(b, sum, 1.0);
  Value* factor = select(b, binary(b, kEqual, kept, x), b.scalar(x->dtype(), 1), div(b, x, kept));
  return {cast(b, select(b, binary(b, kEqual, kept, 0.0), x, mul(b, unary(b, kLog, sum), factor)), n[0]->dtype())};
}

// Below 0 this is Elu, which does not cancel. Above, it is e^x * (1 - e^-x).
Values lower_expm1(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  Value* below = unary(b, {kElu, 1}, unary(b, kNeg, unary(b, kAbs, x)));
  Value* above = mul(b, unary(b, kExp, x), unary(b, kNeg, below));
  return {cast(b, select(b, binary(b, kLess, x, 0.0), below, select(b, binary(b, kEqual, x, 0.0), x, above)),
               n[0]->dtype())};
}

Values lower_is_nan(Builder& b, const Operation& n) { return {unary(b, kNot, binary(b, kEqual, n[0], n[0]))}; }

Values lower_is_inf(Builder& b, const Operation& n) {
  const auto is = [&](std::string_view wanted, double infinity) {
    return binary(b, kEqual, at_least_float32(b, n[0]), n.flag(wanted, true) ? infinity : NAN);
  };
  return {binary(b, kOr, is("detect_positive", INFINITY), is("detect_negative", -INFINITY))};
}

Values lower_where(Builder& b, const Operation& n) { return {select(b, n[0], n[1], n[2])}; }

// For the integers of 4 and 2 bits. Halves round away from zero, and what is then out of range becomes 0.
Value* round_to_narrow_integer(Builder& b, Value* x, DType to) {
  x = cast(b, x, DType::kFloat64);
  x = mul(b, unary(b, kSign, x), unary(b, kFloor, add(b, unary(b, kAbs, x), 0.5)));
  const UnaryFunction to_range{kClamp, static_cast<float>(lowest_integer(to)), static_cast<float>(highest_integer(to))};
  return select(b, binary(b, kEqual, unary(b, to_range, x), x), x, b.scalar(x->dtype(), 0));
}

Value* convert(Builder& b, const Operation& n, DType to) {
  Value* x = n[0];
  if (x->dtype() == to && to == DType::kString) return x;
  if (to == DType::kString) return format_numbers(b, x, Digits::kEight);
  if (x->dtype() == DType::kString) x = parse_numbers(b, x, is_integer(to) ? to : DType::kFloat64);
  if (is_float(x->dtype()) && is_integer(to) && bits_of(to) < 8) x = round_to_narrow_integer(b, x, to);
  // E8M0 holds only powers of two, and Cast takes the nearest. Scaling by just under the distance to the halfway
  // point makes that the next one up, or down.
  const auto nudge = n.choice<double>("round_mode", {{"up", 1.5 - 0x1p-50}, {"down", 0.75}, {"nearest", 1}});
  if (to == DType::kFloat8E8M0) x = mul(b, cast(b, x, DType::kFloat64), nudge);
  return explicit_cast(b, x, to, n.flag("saturate", true));
}

// The number of the type that Cast gives. Before version 6 the file has its name.
int64_t target_code(const Operation& n) {
  if (n.version() >= 6) return n.integer("to");
  static constexpr std::array<std::string_view, 14> kNames{"UNDEFINED", "FLOAT",  "UINT8",  "INT8",   "UINT16",
                                                           "INT16",     "INT32",  "INT64",  "STRING", "BOOL",
                                                           "FLOAT16",   "DOUBLE", "UINT32", "UINT64"};
  const auto found = std::ranges::find(kNames, n.text("to"));  // NOLINT(readability-qualified-auto)
  validate(found != kNames.end(), "'{}' is no element type", printable(n.text("to")));
  return found - kNames.begin();
}

Values lower_cast(Builder& b, const Operation& n) { return {convert(b, n, dtype_from(target_code(n)))}; }
Values lower_cast_like(Builder& b, const Operation& n) { return {convert(b, n, n[1]->dtype())}; }
Values lower_bit_cast(Builder& b, const Operation& n) { return {bit_cast(b, n[0], dtype_from(n.integer("to")))}; }

constexpr OperatorEntry kElementwiseTable[] = {
    {"Abs", lower_unary<kAbs>},
    {"Acos", lower_unary<kAcos>},
    {"Acosh", lower_unary<kAcosh>},
    {"Add", lower_binary<kAdd>, "axis broadcast"},
    {"And", lower_binary<kAnd>, "axis broadcast"},
    {"Asin", lower_unary<kAsin>},
    {"Asinh", lower_unary<kAsinh>},
    {"Atan", lower_unary<kAtan>},
    {"Atanh", lower_unary<kAtanh>},
    {"BitCast", lower_bit_cast, "to"},
    {"BitShift", lower_shift, "direction"},
    {"BitwiseAnd", lower_binary<kAnd>},
    {"BitwiseNot", lower_unary<kNot>},
    {"BitwiseOr", lower_binary<kOr>},
    {"BitwiseXor", lower_binary<kXor>},
    {"Cast", lower_cast, "round_mode saturate to"},
    {"CastLike", lower_cast_like, "round_mode saturate"},
    {"Ceil", lower_unary<kCeil>},
    {"Cos", lower_unary<kCos>},
    {"Cosh", lower_unary<kCosh>},
    {"Div", lower_binary<kDiv>, "axis broadcast"},
    {"Equal", lower_binary<kEqual>, "axis broadcast"},
    {"Erf", lower_erf},
    {"Exp", lower_unary<kExp>},
    {"Expm1", lower_expm1},
    {"Floor", lower_unary<kFloor>},
    {"Greater", lower_swapped<kLess>, "axis broadcast"},
    {"GreaterOrEqual", lower_swapped<kLessEqual>},
    {"IsInf", lower_is_inf, "detect_negative detect_positive"},
    {"IsNaN", lower_is_nan},
    {"Less", lower_binary<kLess>, "axis broadcast"},
    {"LessOrEqual", lower_binary<kLessEqual>},
    {"Log", lower_unary<kLog>},
    {"Log1p", lower_log1p},
    {"Max", lower_variadic<kMax>},
    {"Mean", lower_mean},
    {"Min", lower_variadic<kMin>},
    {"Mod", lower_mod, "fmod"},
    {"Mul", lower_binary<kMul>, "axis broadcast"},
    {"Neg", lower_unary<kNeg>},
    {"Not", lower_unary<kNot>},
    {"Or", lower_binary<kOr>, "axis broadcast"},
    {"Pow", lower_pow, "axis broadcast"},
    {"Reciprocal", lower_unary<kReciprocal>},
    {"Round", lower_unary<kRound>},
    {"Sigmoid", lower_unary<kSigmoid>},
    {"Sign", lower_unary<kSign>},
    {"Sin", lower_unary<kSin>},
    {"Sinh", lower_unary<kSinh>},
    {"Softplus", lower_unary<kSoftplus>},
    {"Softsign", lower_unary<kSoftsign>},
    {"Sqrt", lower_unary<kSqrt>},
    {"Sub", lower_binary<kSub>, "axis broadcast"},
    {"Sum", lower_variadic<kAdd>},
    {"Tan", lower_unary<kTan>},
    {"Tanh", lower_unary<kTanh>},
    {"Where", lower_where},
    {"Xor", lower_binary<kXor>, "axis broadcast"},
};

}  // namespace

OperatorTable elementwise_operators() { return kElementwiseTable; }

}  // namespace redpoll::onnx
