// Casts to and from the types that arithmetic is done in. The others take two of these.
#include "backends/cpu/microkernels/maps.hpp"
#include "base/wide.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

using std::int32_t;
using std::uint16_t;
using std::uint8_t;

template <class From, class To>
constexpr Map kPlainCast = map_of<From>([](From x) HWY_ATTR { return static_cast<To>(x); });

template <class To>
constexpr Map kFromFlag = map_of<Flag>([](Flag x)
                                           HWY_ATTR { return static_cast<To>(static_cast<int32_t>(is_set(x))); });

template <class From>
constexpr Map kToFlag = map_of<From>([](From x) HWY_ATTR { return flag(x != 0); });

// Vectors convert what fits int32. The rest is rare, and is left to the plain rule.
template <class From, class To>
void through_int32(const void* const* operands, void* result, int64_t count) {
  const auto* const x = static_cast<const From*>(operands[0]);
  auto* const y = static_cast<To*>(result);
  std::conditional_t<std::is_integral_v<From>, uint64_t, int32_t> outliers = 0;
  REDPOLL_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_integral_v<From>) {
      outliers |= (static_cast<uint64_t>(x[i]) + 0x80000000) >> 32;
      y[i] = static_cast<To>(static_cast<int32_t>(x[i]));
    } else {
      const bool fits = std::abs(x[i]) < From{0x1p31};
      outliers |= fits ? 0 : -1;
      y[i] = static_cast<To>(static_cast<int32_t>(fits ? x[i] : 0));
    }
  }
  if (outliers != 0) convert_elements(dtype_of<From>(), x, dtype_of<To>(), y, count);
}

template <DType kType>
void widen_half(const void* const* operands, void* result, int64_t count) {
  to_floats(kType, operands[0], static_cast<float*>(result), count);
}

template <DType kType>
void round_to_half(const void* const* operands, void* result, int64_t count) {
  const auto* const x = static_cast<const float*>(operands[0]);
  if (kType == DType::kBFloat16) return to_bfloats(x, static_cast<uint16_t*>(result), count);
  from_floats(kType, x, result, count);
}

struct DirectCast {
  DType from;
  DType to;
  Map map;
};

using enum DType;

constexpr DirectCast kCasts[]{
    {kBool, kFloat32, kFromFlag<float>},
    {kUInt8, kFloat32, kPlainCast<uint8_t, float>},
    {kInt8, kFloat32, kPlainCast<std::int8_t, float>},
    {kUInt16, kFloat32, kPlainCast<uint16_t, float>},
    {kInt16, kFloat32, kPlainCast<std::int16_t, float>},
    {kInt32, kFloat32, kPlainCast<int32_t, float>},
    {kInt64, kFloat32, through_int32<int64_t, float>},
    {kFloat16, kFloat32, widen_half<kFloat16>},
    {kBFloat16, kFloat32, map_of<uint16_t>([](uint16_t x) HWY_ATTR { return std::uint32_t{x} << 16; })},
    {kFloat64, kFloat32, kPlainCast<double, float>},

    {kBool, kInt32, kFromFlag<int32_t>},
    {kUInt8, kInt32, kPlainCast<uint8_t, int32_t>},
    {kInt8, kInt32, kPlainCast<std::int8_t, int32_t>},
    {kUInt16, kInt32, kPlainCast<uint16_t, int32_t>},
    {kInt16, kInt32, kPlainCast<std::int16_t, int32_t>},
    {kInt64, kInt32, kPlainCast<int64_t, int32_t>},
    {kFloat32, kInt32, through_int32<float, int32_t>},

    {kInt32, kInt64, kPlainCast<int32_t, int64_t>},
    {kUInt32, kInt64, kPlainCast<std::uint32_t, int64_t>},
    {kFloat32, kInt64, through_int32<float, int64_t>},
    {kFloat64, kInt64, through_int32<double, int64_t>},

    {kInt32, kFloat64, kPlainCast<int32_t, double>},
    {kInt64, kFloat64, through_int32<int64_t, double>},
    {kFloat32, kFloat64, kPlainCast<float, double>},

    {kInt32, kBool, kToFlag<int32_t>},
    {kInt64, kBool, kToFlag<int64_t>},
    {kFloat32, kBool, kToFlag<float>},
    {kFloat64, kBool, kToFlag<double>},

    {kInt32, kUInt8, kPlainCast<int32_t, uint8_t>},
    {kInt32, kInt8, kPlainCast<int32_t, uint8_t>},
    {kInt32, kUInt16, kPlainCast<int32_t, uint16_t>},
    {kInt32, kInt16, kPlainCast<int32_t, uint16_t>},
    {kInt64, kUInt32, kPlainCast<int64_t, int32_t>},
    {kFloat32, kUInt8, through_int32<float, uint8_t>},
    {kFloat32, kFloat16, round_to_half<kFloat16>},
    {kFloat32, kBFloat16, round_to_half<kBFloat16>},
};

}  // namespace

Map find_cast(DType from, DType to) {
  for (const DirectCast& cast : kCasts) {
    if (cast.from == from && cast.to == to) return cast.map;
  }
  return nullptr;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
