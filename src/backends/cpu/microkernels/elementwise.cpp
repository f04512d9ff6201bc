#include "backends/cpu/microkernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

template <class Function>
HWY_NOINLINE HWY_FLATTEN void map(const float* x, float* y, int64_t count, Function function) {
  // A long function is one chain of dependent steps. The compiler interleaves those of a few vectors.
  constexpr int kWays = kLanes >= 8 ? 4 : 2;
  for (; count >= kWays * kLanes; count -= kWays * kLanes, x += kWays * kLanes, y += kWays * kLanes) {
    Vec results[kWays];
    REDPOLL_UNROLL
    for (int i = 0; i < kWays; ++i) results[i] = function(load(x + i * kLanes));
    REDPOLL_UNROLL
    for (int i = 0; i < kWays; ++i) store(results[i], y + i * kLanes);
  }
  for (int64_t i = 0; i < count; i += kLanes) store(function(load(x + i, count - i)), y + i, count - i);
}

template <class Function>
HWY_NOINLINE HWY_FLATTEN void map(Operand x, Operand y, float* z, int64_t count, Function function) {
  if (x.is_scalar && y.is_scalar) {
    std::fill_n(z, count, hn::GetLane(function(splat(*x.data), splat(*y.data))));
  } else if (y.is_scalar) {
    map(x.data, z, count, [=, right = *y.data](Vec v) HWY_ATTR { return function(v, splat(right)); });
  } else if (x.is_scalar) {
    map(y.data, z, count, [=, left = *x.data](Vec v) HWY_ATTR { return function(splat(left), v); });
  } else {
    for_each_vector(count, [=](int64_t i, auto n)
                               HWY_ATTR { store(function(load(x.data + i, n), load(y.data + i, n)), z + i, n); });
  }
}

// Highway's fallback lacks the exact forms of these two.
HWY_INLINE Vec round_to_even(Vec v) { return kLanes > 1 ? hn::Round(v) : splat(std::nearbyint(hn::GetLane(v))); }
HWY_INLINE Vec square_root(Vec v) { return kLanes > 1 ? hn::Sqrt(v) : splat(std::sqrt(hn::GetLane(v))); }

HWY_INLINE Vec sign(Vec v) { return hn::IfThenElse(hn::Gt(hn::Abs(v), splat(0)), hn::CopySign(splat(1), v), v); }

// The root, but for the two arguments at which pow differs.
HWY_INLINE Vec half_power(Vec v) {
  return hn::IfThenElse(hn::Eq(v, splat(-INFINITY)), splat(INFINITY), square_root(v) + splat(0));
}

}  // namespace

void unary(const UnaryFunction& function, const float* x, float* y, int64_t count) {
  const float alpha = function.alpha;
  const float beta = function.beta;
  const auto run = [=](auto f) HWY_ATTR { map(x, y, count, f); };
  const auto ramp = [=](Vec v) HWY_ATTR { return clamp(hn::MulAdd(v, splat(alpha), splat(beta)), 0, 1); };
  // clang-format off
  switch (function.kind) {
    case UnaryKind::kAbs:         return run([](Vec v) HWY_ATTR { return hn::Abs(v); });
    case UnaryKind::kNeg:         return run([](Vec v) HWY_ATTR { return hn::Neg(v); });
    case UnaryKind::kSign:        return run([](Vec v) HWY_ATTR { return sign(v); });
    case UnaryKind::kClamp:       return run([=](Vec v) HWY_ATTR { return clamp(v, alpha, beta); });
    case UnaryKind::kFloor:       return run([](Vec v) HWY_ATTR { return hn::Floor(v); });
    case UnaryKind::kCeil:        return run([](Vec v) HWY_ATTR { return hn::Ceil(v); });
    case UnaryKind::kRound:       return run([](Vec v) HWY_ATTR { return round_to_even(v); });
    case UnaryKind::kSqrt:        return run([](Vec v) HWY_ATTR { return square_root(v); });
    case UnaryKind::kReciprocal:  return run([](Vec v) HWY_ATTR { return splat(1) / v; });
    case UnaryKind::kExp:         return run([](Vec v) HWY_ATTR { return exp(v); });
    case UnaryKind::kLog:         return run([](Vec v) HWY_ATTR { return log(v); });
    case UnaryKind::kTanh:        return run([](Vec v) HWY_ATTR { return tanh(v); });
    case UnaryKind::kErf:         return run([](Vec v) HWY_ATTR { return erf(v); });
    case UnaryKind::kSigmoid:     return run([](Vec v) HWY_ATTR { return sigmoid(v); });
    case UnaryKind::kSoftplus:    return run([](Vec v) HWY_ATTR { return softplus(v); });
    case UnaryKind::kSilu:        return run([](Vec v) HWY_ATTR { return times_own_sigmoid(v, v); });
    case UnaryKind::kGelu:        return run([=](Vec v) HWY_ATTR { return gelu(v, 1 + alpha); });
    case UnaryKind::kGeluTanh:    return run([=](Vec v) HWY_ATTR { return gelu_tanh(v, 1 + alpha, 1 + beta); });
    case UnaryKind::kHardSigmoid: return run(ramp);
    case UnaryKind::kHardSwish:   return run([=](Vec v) HWY_ATTR { return v * ramp(v); });
    case UnaryKind::kLeakyRelu:   return run([=](Vec v) HWY_ATTR { return unless_negative(v, v * splat(alpha)); });
    case UnaryKind::kSoftsign:    return run([](Vec v) HWY_ATTR { return v / (splat(1) + hn::Abs(v)); });
    case UnaryKind::kAffine:      return run([=](Vec v) HWY_ATTR { return hn::MulAdd(v, splat(alpha), splat(beta)); });
    case UnaryKind::kScaledTanh:  return run([=](Vec v) HWY_ATTR { return splat(alpha) * tanh(v * splat(beta)); });
    case UnaryKind::kThreshold:   return run([=](Vec v) HWY_ATTR { return hn::IfThenElseZero(hn::Gt(v, splat(alpha)), v); });
    case UnaryKind::kElu:
      return run([=](Vec v) HWY_ATTR { return unless_negative(v, expm1_of_nonpositive(v) * splat(alpha)); });
    default: break;
  }
  // clang-format on
  const void* const operand = x;
  find_library_function(function.kind, DType::kFloat32)(&operand, y, count);
}

void binary(BinaryKind kind, Operand x, Operand y, float* z, int64_t count) {
  const auto run = [=](auto f) HWY_ATTR { map(x, y, z, count, f); };
  // clang-format off
  switch (kind) {
    case BinaryKind::kAdd:   return run([](Vec a, Vec b) HWY_ATTR { return a + b; });
    case BinaryKind::kSub:   return run([](Vec a, Vec b) HWY_ATTR { return a - b; });
    case BinaryKind::kMul:   return run([](Vec a, Vec b) HWY_ATTR { return a * b; });
    case BinaryKind::kDiv:   return run([](Vec a, Vec b) HWY_ATTR { return a / b; });
    case BinaryKind::kMin:   return run([](Vec a, Vec b) HWY_ATTR { return minimum(a, b); });
    case BinaryKind::kMax:   return run([](Vec a, Vec b) HWY_ATTR { return maximum(a, b); });
    case BinaryKind::kPRelu: return run([](Vec a, Vec b) HWY_ATTR { return unless_negative(a, a * b); });
    default:                 break;
  }
  // clang-format on
  if (kind == BinaryKind::kPow && !x.is_scalar && y.is_scalar) {
    if (*y.data == 0.5F) return map(x.data, z, count, [](Vec v) HWY_ATTR { return half_power(v); });
    if (*y.data == -1) return unary({UnaryKind::kReciprocal}, x.data, z, count);
  }
  if (count > 0) binary_in_doubles(kind, x, y, z, count);
}

void ternary(TernaryKind kind, Operand x, Operand y, Operand z, float* result, int64_t count) {
  const auto run = [=](auto f) HWY_ATTR {
    if (!x.is_scalar && y.is_scalar && z.is_scalar) {
      return map(x.data, result, count,
                 [=, b = *y.data, c = *z.data](Vec a) HWY_ATTR { return f(a, splat(b), splat(c)); });
    }
    for_each_vector(count, [=](int64_t i, auto n) HWY_ATTR {
      const auto read = [=](Operand from)
                            HWY_ATTR { return from.is_scalar ? splat(*from.data) : load(from.data + i, n); };
      store(f(read(x), read(y), read(z)), result + i, n);
    });
  };
  if (kind == TernaryKind::kScaleDifference) return run([](Vec a, Vec b, Vec c) HWY_ATTR { return (a - b) * c; });
  if (y.is_scalar && *y.data == 1) {
    return run([](Vec a, Vec, Vec c) HWY_ATTR { return round_to_even(a) + c; });
  }
  run([](Vec a, Vec b, Vec c) HWY_ATTR { return round_to_even(a / b) + c; });
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
