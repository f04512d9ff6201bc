// Functions that models spend less time in. Highway has their vector forms, each for a range of arguments, and the C
// library takes the lanes outside that.
#include "backends/cpu/microkernels/simd.hpp"
// This needs highway.h first.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Where Highway has no vectors of doubles, the table names those of floats, and only its scalar functions are called.
template <class T>
constexpr bool kHasVectors = kLanes > 1 && (sizeof(T) == 4 || HWY_HAVE_FLOAT64);
template <class T>
using Vectors = hn::ScalableTag<std::conditional_t<HWY_HAVE_FLOAT64, T, float>>;
template <class T>
using VectorOf = hn::Vec<Vectors<T>>;

template <class T>
struct LibraryFunction {
  VectorOf<T> (*vector)(Vectors<T>, hn::VecArg<VectorOf<T>>);
  T (*scalar)(T);
  T low;  ///< The range is open.
  T high;
};

template <class T>
VectorOf<T> tangent(Vectors<T> d, hn::VecArg<VectorOf<T>> x) {
  return hn::CallSin(d, x) / hn::CallCos(d, x);
}

template <class T>
VectorOf<T> hyperbolic_cosine(Vectors<T> d, hn::VecArg<VectorOf<T>> x) {
  const VectorOf<T> half = hn::CallExp(d, hn::Abs(x)) * hn::Set(d, 0.5);
  return half + hn::Set(d, 0.25) / half;
}

template <class T>
VectorOf<T> logistic(Vectors<T> d, hn::VecArg<VectorOf<T>> x) {
  return hn::Set(d, 1) / (hn::Set(d, 1) + hn::CallExp(d, hn::Neg(x)));
}

template <class T>
constexpr LibraryFunction<T> library_function(UnaryKind kind) {
  using enum UnaryKind;
  // Near its zeros, the sine of a larger double would lose too many digits.
  constexpr T kAngle = sizeof(T) == 4 ? 39000 : 1000;
  constexpr T kPower = sizeof(T) == 4 ? 87 : 700;
  constexpr T kLarge = 1e18;
  // clang-format off
  switch (kind) {
    case kSin:     return {hn::CallSin, std::sin, -kAngle, kAngle};
    case kCos:     return {hn::CallCos, std::cos, -kAngle, kAngle};
    case kTan:     return {tangent<T>, std::tan, -100, 100};
    case kAsin:    return {hn::CallAsin, std::asin, -1, 1};
    case kAcos:    return {hn::CallAcos, std::acos, -1, 1};
    case kAtan:    return {hn::CallAtan, std::atan, -kLarge, kLarge};
    case kSinh:    return {hn::CallSinh, std::sinh, -kPower, kPower};
    case kCosh:    return {hyperbolic_cosine<T>, std::cosh, -kPower, kPower};
    case kAsinh:   return {hn::CallAsinh, std::asinh, -kLarge, kLarge};
    case kAcosh:   return {hn::CallAcosh, std::acosh, 1, kLarge};
    case kAtanh:   return {hn::CallAtanh, std::atanh, -1, 1};
    default:       break;
  }
  if constexpr (sizeof(T) == 8) {
    switch (kind) {
      case kTanh:    return {hn::CallTanh, std::tanh, -kLarge, kLarge};
      case kExp:     return {hn::CallExp, std::exp, -kPower, kPower};
      case kLog:     return {hn::CallLog, std::log, 1e-300, 1e300};
      case kSigmoid: return {logistic<T>, [](T x) { return 1 / (1 + std::exp(-x)); }, -kPower, kPower};
      default:       break;
    }
  }
  // clang-format on
  return {};
}

template <class T>
HWY_NOINLINE void apply(const LibraryFunction<T>& function, const T* x, T* y, int64_t count) {
  const Vectors<T> d;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(Vectors<T>()));
  const auto apply_to = [&](const T* from, T* to) HWY_ATTR {
    const VectorOf<T> v = hn::LoadU(d, from);
    const auto is_inside = hn::And(hn::Gt(v, hn::Set(d, function.low)), hn::Lt(v, hn::Set(d, function.high)));
    if (hn::AllTrue(d, is_inside)) return hn::StoreU(function.vector(d, v), d, to);
    std::array<T, kWidth> results;
    hn::StoreU(function.vector(d, hn::IfThenElseZero(is_inside, v)), d, results.data());
    for (int64_t i = 0; i < kWidth; ++i)
      to[i] = from[i] > function.low && from[i] < function.high ? results[i] : function.scalar(from[i]);
  };
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) apply_to(x + i, y + i);
  if (i == count) return;
  std::array<T, kWidth> rest{};
  std::copy(x + i, x + count, rest.data());
  apply_to(rest.data(), rest.data());
  std::copy_n(rest.data(), count - i, y + i);
}

template <class T, UnaryKind kKind>
void library_map(const void* const* operands, void* result, int64_t count) {
  static constexpr LibraryFunction<T> kFunction = library_function<T>(kKind);
  const auto* const x = static_cast<const T*>(operands[0]);
  if constexpr (!kHasVectors<T>) {
    std::transform(x, x + count, static_cast<T*>(result), kFunction.scalar);
  } else {
    apply(kFunction, x, static_cast<T*>(result), count);
  }
}

template <class T, UnaryKind... kKinds>
Map map_among(UnaryKind kind) {
  Map found = nullptr;
  ((found = kind == kKinds ? library_map<T, kKinds> : found), ...);
  return found;
}

// The two functions below take so many elements at most.
constexpr int64_t kRun = 64;

void raise(const float* x, const float* y, float* z, int64_t count) {
  std::array<double, kRun> powers;
  for (int64_t i = 0; i < count; ++i) powers[i] = std::abs(x[i]);
  const void* const operand = powers.data();
  library_map<double, UnaryKind::kLog>(&operand, powers.data(), count);
  for (int64_t i = 0; i < count; ++i) powers[i] *= y[i];
  library_map<double, UnaryKind::kExp>(&operand, powers.data(), count);
  for (int64_t i = 0; i < count; ++i)
    z[i] = x[i] > 0 && !std::isnan(powers[i]) ? static_cast<float>(powers[i]) : std::pow(x[i], y[i]);
}

// The product of a divisor and a quotient below 2^29 is exact in double precision.
void take_remainders(bool floors, const float* x, const float* y, float* z, int64_t count) {
  std::array<double, kRun> quotients;
  for (int64_t i = 0; i < count; ++i) quotients[i] = std::trunc(double{x[i]} / y[i]);
  for (int64_t i = 0; i < count; ++i) {
    const bool is_exact = std::abs(quotients[i]) < 0x1p28 && std::isfinite(y[i]);
    const float rest = is_exact ? static_cast<float>(x[i] - quotients[i] * y[i]) : std::fmod(x[i], y[i]);
    const bool has_other_sign = rest * std::copysign(1.0F, y[i]) < 0;
    const float addend = floors && has_other_sign ? y[i] : 0;
    z[i] = std::copysign(rest + addend, floors ? y[i] : x[i]);
  }
}

}  // namespace

Map find_library_function(UnaryKind kind, DType dtype) {
  using enum UnaryKind;
  if (dtype == DType::kFloat32)
    return map_among<float, kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh>(kind);
  return map_among<double, kSin, kCos, kAtan, kTanh, kExp, kLog, kSigmoid>(kind);
}

void binary_in_doubles(BinaryKind kind, Operand x, Operand y, float* z, int64_t count) {
  std::array<std::array<float, kRun>, 2> scalars;
  scalars[0].fill(*x.data);
  scalars[1].fill(*y.data);
  for (int64_t i = 0; i < count; i += kRun) {
    const float* const left = x.is_scalar ? scalars[0].data() : x.data + i;
    const float* const right = y.is_scalar ? scalars[1].data() : y.data + i;
    if (kind == BinaryKind::kPow) {
      raise(left, right, z + i, std::min(kRun, count - i));
    } else {
      take_remainders(kind == BinaryKind::kFloorMod, left, right, z + i, std::min(kRun, count - i));
    }
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
