// Arithmetic, comparisons and selection, for the types other than float32.
#include "backends/cpu/microkernels/maps.hpp"

#include "ops/core/scalar_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

using std::int32_t;
using std::uint8_t;

// Signed integers wrap as the unsigned ones of their width do.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <class T, BinaryKind kKind>
struct Compare {
  HWY_INLINE std::uint8_t operator()(T x, T y) const {
    return flag(kKind == BinaryKind::kEqual ? x == y : (kKind == BinaryKind::kLess ? x < y : x <= y));
  }
};

// These are no lambdas, because g++ 12 would not inline those that compare floats.
template <class T>
Map comparison(BinaryKind kind) {
  using enum BinaryKind;
  if (kind == kEqual) return map_of<T, T>(Compare<T, kEqual>());
  if (kind == kLess) return map_of<T, T>(Compare<T, kLess>());
  return kind == kLessEqual ? map_of<T, T>(Compare<T, kLessEqual>()) : nullptr;
}

template <class T>
Map arithmetic(BinaryKind kind) {
  using W = Wrapping<T>;
  // clang-format off
  switch (kind) {
    case BinaryKind::kAdd: return map_of<W, W>([](W x, W y) HWY_ATTR -> W { return x + y; });
    case BinaryKind::kSub: return map_of<W, W>([](W x, W y) HWY_ATTR -> W { return x - y; });
    case BinaryKind::kMul: return map_of<W, W>([](W x, W y) HWY_ATTR -> W { return x * y; });
    case BinaryKind::kMin: return map_of<T, T>([](T x, T y) HWY_ATTR { return y < x || std::isnan(y) ? y : x; });
    case BinaryKind::kMax: return map_of<T, T>([](T x, T y) HWY_ATTR { return y > x || std::isnan(y) ? y : x; });
    default:               return comparison<T>(kind);
  }
  // clang-format on
}

template <class T>
Map bitwise_or_arithmetic(BinaryKind kind) {
  if (kind == BinaryKind::kAnd) return map_of<T, T>([](T x, T y) HWY_ATTR -> T { return x & y; });
  if (kind == BinaryKind::kOr) return map_of<T, T>([](T x, T y) HWY_ATTR -> T { return x | y; });
  return kind == BinaryKind::kXor ? map_of<T, T>([](T x, T y) HWY_ATTR -> T { return x ^ y; }) : arithmetic<T>(kind);
}

// No processor divides vectors of integers. A quotient of int32 is exact in double precision. That by -1 can trap.
template <class T>
HWY_INLINE Wrapping<T> quotient(T x, T y) {
  using W = Wrapping<T>;
  if constexpr (sizeof(T) == 4) {
    const double real = static_cast<double>(x) / y;
    return static_cast<T>(real < 0x1p31 ? real : -0x1p31);
  } else {
    return y == -1 ? 0 - static_cast<W>(x) : static_cast<W>(x / y);
  }
}

template <class T, BinaryKind kKind>
void divide(const void* const* operands, void* result, int64_t count) {
  using W = Wrapping<T>;
  T zeros = 0;
  for (int64_t i = 0; i < count; ++i) zeros |= static_cast<const T*>(operands[1])[i] == 0 ? 1 : 0;
  if (zeros != 0) fail_division_by_zero();
  map_of<T, T>([](T x, T y) HWY_ATTR -> W {
    if (kKind == BinaryKind::kDiv) return quotient(x, y);
    const W rest = static_cast<W>(x) - quotient(x, y) * static_cast<W>(y);
    const bool has_other_sign = (rest != 0) & (static_cast<T>(rest ^ static_cast<W>(y)) < 0);
    return rest + (kKind == BinaryKind::kFloorMod && has_other_sign ? static_cast<W>(y) : 0);
  })(operands, result, count);
}

template <class T>
Map integer_function(BinaryKind kind) {
  using W = Wrapping<T>;
  static constexpr W kBits = 8 * sizeof(T);
  // clang-format off
  switch (kind) {
    case BinaryKind::kDiv:        return divide<T, BinaryKind::kDiv>;
    case BinaryKind::kFloorMod:   return divide<T, BinaryKind::kFloorMod>;
    case BinaryKind::kTruncMod:   return divide<T, BinaryKind::kTruncMod>;
    case BinaryKind::kShiftLeft:  return map_of<W, W>([](W x, W y) HWY_ATTR -> W { return y < kBits ? x << y : 0; });
    case BinaryKind::kShiftRight: return map_of<T, W>([](T x, W y) HWY_ATTR -> T { return x >> (y < kBits ? y : kBits - 1); });
    default:                      return bitwise_or_arithmetic<T>(kind);
  }
  // clang-format on
}

Map logical_function(BinaryKind kind) {
  // clang-format off
  switch (kind) {
    case BinaryKind::kAnd:
    case BinaryKind::kMin:   return map_of<Flag, Flag>([](Flag x, Flag y) HWY_ATTR { return flag(std::min(x, y) != Flag{}); });
    case BinaryKind::kOr:
    case BinaryKind::kMax:   return map_of<Flag, Flag>([](Flag x, Flag y) HWY_ATTR { return flag(std::max(x, y) != Flag{}); });
    case BinaryKind::kXor:   return map_of<Flag, Flag>([](Flag x, Flag y) HWY_ATTR { return flag(is_set(x) != is_set(y)); });
    case BinaryKind::kEqual: return map_of<Flag, Flag>([](Flag x, Flag y) HWY_ATTR { return flag(is_set(x) == is_set(y)); });
    default:                 return nullptr;
  }
  // clang-format on
}

template <class T>
Map integer_function(UnaryKind kind) {
  using W = Wrapping<T>;
  // clang-format off
  switch (kind) {
    case UnaryKind::kAbs:  return map_of<T>([](T x) HWY_ATTR -> W { return x < 0 ? 0 - static_cast<W>(x) : x; });
    case UnaryKind::kNeg:  return map_of<W>([](W x) HWY_ATTR -> W { return 0 - x; });
    case UnaryKind::kSign: return map_of<T>([](T x) HWY_ATTR -> T { return x < 0 ? -1 : (x > 0 ? 1 : 0); });
    case UnaryKind::kNot:  return map_of<W>([](W x) HWY_ATTR -> W { return ~x; });
    default:               return nullptr;
  }
  // clang-format on
}

Map double_function(UnaryKind kind) {
  // clang-format off
  switch (kind) {
    case UnaryKind::kAbs:        return map_of<double>([](double x) HWY_ATTR { return std::abs(x); });
    case UnaryKind::kNeg:        return map_of<double>([](double x) HWY_ATTR { return -x; });
    case UnaryKind::kSign:       return map_of<double>([](double x) HWY_ATTR { return x < 0 ? -1 : (x > 0 ? 1 : x); });
    case UnaryKind::kFloor:      return map_of<double>([](double x) HWY_ATTR { return std::floor(x); });
    case UnaryKind::kCeil:       return map_of<double>([](double x) HWY_ATTR { return std::ceil(x); });
    case UnaryKind::kRound:      return map_of<double>([](double x) HWY_ATTR { return std::nearbyint(x); });
    case UnaryKind::kSqrt:       return map_of<double>([](double x) HWY_ATTR { return std::sqrt(x); });
    case UnaryKind::kReciprocal: return map_of<double>([](double x) HWY_ATTR { return 1 / x; });
    default:                     return find_library_function(kind, DType::kFloat64);
  }
  // clang-format on
}

template <class T>
constexpr Map kSelection = map_of<Flag, T, T>([](Flag condition, T x, T y)
                                                  HWY_ATTR { return is_set(condition) ? x : y; });

}  // namespace

Map find_unary(UnaryKind kind, DType dtype) {
  if (dtype == DType::kInt32) return integer_function<int32_t>(kind);
  if (dtype == DType::kInt64) return integer_function<int64_t>(kind);
  return dtype == DType::kFloat64 ? double_function(kind) : nullptr;
}

Map find_binary(BinaryKind kind, DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kBool:    return logical_function(kind);
    case DType::kUInt8:   return bitwise_or_arithmetic<uint8_t>(kind);
    case DType::kInt32:   return integer_function<int32_t>(kind);
    case DType::kInt64:   return integer_function<int64_t>(kind);
    case DType::kFloat32: return arithmetic<float>(kind);
    case DType::kFloat64: break;
    default:              return nullptr;
  }
  // clang-format on
  if (kind == BinaryKind::kDiv) return map_of<double, double>([](double x, double y) HWY_ATTR { return x / y; });
  if (kind == BinaryKind::kPow)
    return map_of<double, double>([](double x, double y) HWY_ATTR { return std::pow(x, y); });
  return arithmetic<double>(kind);
}

Map find_select(int64_t element_size) {
  if (element_size == 4) return kSelection<std::uint32_t>;
  if (element_size == 8) return kSelection<uint64_t>;
  return element_size == 2 ? kSelection<std::uint16_t> : kSelection<uint8_t>;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
