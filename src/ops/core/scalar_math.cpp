#include "ops/core/scalar_math.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "base/error.hpp"

namespace redpoll {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double clamp_keeping_nan(double x, double low, double high) { return std::min(std::max(x, low), high); }

double float_function(const UnaryFunction& function, double x) {
  const double alpha = function.alpha;
  const double beta = function.beta;
  // clang-format off
  switch (function.kind) {
    case UnaryKind::kAbs:         return std::abs(x);
    case UnaryKind::kNeg:         return -x;
    case UnaryKind::kSign:        return x == 0 || std::isnan(x) ? x : std::copysign(1, x);
    case UnaryKind::kClamp:       return clamp_keeping_nan(x, alpha, beta);
    case UnaryKind::kFloor:       return std::floor(x);
    case UnaryKind::kCeil:        return std::ceil(x);
    case UnaryKind::kRound:       return std::nearbyint(x);
    case UnaryKind::kSqrt:        return std::sqrt(x);
    case UnaryKind::kReciprocal:  return 1 / x;
    case UnaryKind::kExp:         return std::exp(x);
    case UnaryKind::kLog:         return std::log(x);
    case UnaryKind::kSin:         return std::sin(x);
    case UnaryKind::kCos:         return std::cos(x);
    case UnaryKind::kTan:         return std::tan(x);
    case UnaryKind::kAsin:        return std::asin(x);
    case UnaryKind::kAcos:        return std::acos(x);
    case UnaryKind::kAtan:        return std::atan(x);
    case UnaryKind::kSinh:        return std::sinh(x);
    case UnaryKind::kCosh:        return std::cosh(x);
    case UnaryKind::kTanh:        return std::tanh(x);
    case UnaryKind::kAsinh:       return std::asinh(x);
    case UnaryKind::kAcosh:       return x < 1 ? NAN : std::acosh(x);  // musl's has a value for some x < 0.
    case UnaryKind::kAtanh:       return std::atanh(x);
    case UnaryKind::kErf:         return std::erf(x);
    case UnaryKind::kSigmoid:     return sigmoid(x);
    case UnaryKind::kSoftplus:    return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case UnaryKind::kSilu:        return x * sigmoid(x);
    case UnaryKind::kGelu:        return x * std::erfc(-x * (1.0 + alpha) / std::numbers::sqrt2) / 2;
    case UnaryKind::kGeluTanh:    return x * sigmoid(std::sqrt(8 / std::numbers::pi) *
                                                     ((1.0 + alpha) * x + (1.0 + beta) * 0.044715 * x * x * x));
    case UnaryKind::kHardSigmoid: return clamp_keeping_nan(alpha * x + beta, 0, 1);
    case UnaryKind::kHardSwish:   return x * clamp_keeping_nan(alpha * x + beta, 0, 1);
    case UnaryKind::kLeakyRelu:   return x < 0 ? alpha * x : x;
    case UnaryKind::kElu:         return x < 0 ? alpha * std::expm1(x) : x;
    case UnaryKind::kSoftsign:    return x / (1 + std::abs(x));
    case UnaryKind::kAffine:      return alpha * x + beta;
    case UnaryKind::kScaledTanh:  return alpha * std::tanh(beta * x);
    case UnaryKind::kThreshold:   return x > alpha ? x : 0;
    case UnaryKind::kNot:         break;
  }
  // clang-format on
  throw std::logic_error("not a function of floats");
}

// Unsigned arithmetic wraps where signed would be undefined.
template <class Int>
uint64_t raw(Int x) {
  return static_cast<uint64_t>(x);
}

template <class Int>
bool is_negative(Int x) {
  return std::is_signed_v<Int> && static_cast<int64_t>(x) < 0;
}

template <class Int>
uint64_t integer_function(UnaryKind kind, Int x) {
  if (kind == UnaryKind::kNot) return ~raw(x);
  if (kind == UnaryKind::kSign) return is_negative(x) ? ~uint64_t{0} : raw(x != 0);
  return kind == UnaryKind::kNeg || is_negative(x) ? 0 - raw(x) : raw(x);
}

double float_function(BinaryKind kind, double x, double y) {
  // clang-format off
  switch (kind) {
    case BinaryKind::kAdd:       return x + y;
    case BinaryKind::kSub:       return x - y;
    case BinaryKind::kMul:       return x * y;
    case BinaryKind::kDiv:       return x / y;
    case BinaryKind::kPow:       return std::pow(x, y);
    case BinaryKind::kMin:       return std::isnan(y) ? y : std::min(x, y);
    case BinaryKind::kMax:       return std::isnan(y) ? y : std::max(x, y);
    case BinaryKind::kTruncMod:  return std::fmod(x, y);
    case BinaryKind::kPRelu:     return x < 0 ? x * y : x;
    case BinaryKind::kEqual:     return x == y ? 1 : 0;
    case BinaryKind::kLess:      return x < y ? 1 : 0;
    case BinaryKind::kLessEqual: return x <= y ? 1 : 0;
    case BinaryKind::kFloorMod: {
      const double rest = std::fmod(x, y);
      if (rest == 0) return std::copysign(0, y);
      return (rest < 0) != (y < 0) ? rest + y : rest;
    }
    default: throw std::logic_error("not a function of floats");
  }
  // clang-format on
}

template <class Int>
uint64_t integer_power(Int base, Int exponent) {
  if (is_negative(exponent) && raw(base) != 1 && raw(base) != ~uint64_t{0}) return 0;
  uint64_t result = 1;
  for (uint64_t square = raw(base), bits = raw(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

template <class Int>
uint64_t integer_division(BinaryKind kind, Int x, Int y) {
  if (y == 0) fail_division_by_zero();
  if (is_negative(y) && raw(y) == ~uint64_t{0}) return kind == BinaryKind::kDiv ? 0 - raw(x) : 0;  // x / -1 can trap.
  if (kind == BinaryKind::kDiv) return raw(x / y);
  const Int rest = x % y;
  return raw(kind == BinaryKind::kFloorMod && rest != 0 && is_negative(rest) != is_negative(y) ? rest + y : rest);
}

template <class Int>
uint64_t integer_function(BinaryKind kind, Int x, Int y) {
  // clang-format off
  switch (kind) {
    case BinaryKind::kAdd:        return raw(x) + raw(y);
    case BinaryKind::kSub:        return raw(x) - raw(y);
    case BinaryKind::kMul:        return raw(x) * raw(y);
    case BinaryKind::kPow:        return integer_power(x, y);
    case BinaryKind::kMin:        return raw(std::min(x, y));
    case BinaryKind::kMax:        return raw(std::max(x, y));
    case BinaryKind::kPRelu:      return is_negative(x) ? raw(x) * raw(y) : raw(x);
    case BinaryKind::kAnd:        return raw(x & y);
    case BinaryKind::kOr:         return raw(x | y);
    case BinaryKind::kXor:        return raw(x ^ y);
    case BinaryKind::kShiftLeft:  return raw(y) < 64 ? raw(x) << y : 0;
    case BinaryKind::kShiftRight: return raw(y) < 64 ? raw(x >> y) : raw(x >> 63 >> 1);
    case BinaryKind::kEqual:      return raw(x == y);
    case BinaryKind::kLess:       return raw(x < y);
    case BinaryKind::kLessEqual:  return raw(x <= y);
    default:                      return integer_division(kind, x, y);
  }
  // clang-format on
}

}  // namespace

template <class Wide>
void apply(const UnaryFunction& function, Wide* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_floating_point_v<Wide>) {
      x[i] = float_function(function, x[i]);
    } else {
      x[i] = static_cast<Wide>(integer_function(function.kind, x[i]));
    }
  }
}

template <class Wide>
void apply(BinaryKind kind, Wide* x, const Wide* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_floating_point_v<Wide>) {
      x[i] = float_function(kind, x[i], y[i]);
    } else {
      x[i] = static_cast<Wide>(integer_function(kind, x[i], y[i]));
    }
  }
}

void fail_division_by_zero() { fail<InputError>("an integer is divided by zero"); }

BinaryKind step_of(ReduceKind kind) {
  if (kind == ReduceKind::kMin) return BinaryKind::kMin;
  if (kind == ReduceKind::kMax) return BinaryKind::kMax;
  return kind == ReduceKind::kProd ? BinaryKind::kMul : BinaryKind::kAdd;
}

template <class Wide>
Wide identity_of(ReduceKind kind, DType dtype) {
  if (kind != ReduceKind::kMin && kind != ReduceKind::kMax) return kind == ReduceKind::kProd ? 1 : 0;
  if constexpr (std::is_floating_point_v<Wide>) {
    return kind == ReduceKind::kMin ? INFINITY : -INFINITY;
  } else {
    return static_cast<Wide>(kind == ReduceKind::kMin ? highest_integer(dtype) : raw(lowest_integer(dtype)));
  }
}

template void apply(const UnaryFunction&, double*, int64_t);
template void apply(const UnaryFunction&, int64_t*, int64_t);
template void apply(const UnaryFunction&, uint64_t*, int64_t);
template void apply(BinaryKind, double*, const double*, int64_t);
template void apply(BinaryKind, int64_t*, const int64_t*, int64_t);
template void apply(BinaryKind, uint64_t*, const uint64_t*, int64_t);
template double identity_of(ReduceKind, DType);
template int64_t identity_of(ReduceKind, DType);
template uint64_t identity_of(ReduceKind, DType);

}  // namespace redpoll
