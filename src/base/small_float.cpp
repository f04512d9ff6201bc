#include "base/small_float.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace redpoll {
namespace {

using std::uint32_t;

constexpr uint32_t kAbsent = ~uint32_t{0};
constexpr int kDoubleMantissa = 52;
constexpr int kDoubleBias = 1023;

struct Format {
  uint32_t sign;  // The sign bit.
  int mantissa_bits;
  int bias;
  uint32_t largest;   // The code of the largest finite value.
  uint32_t infinity;  // kAbsent if there is none.
  uint32_t nan;       // Equal to `sign` in the formats that give up negative zero for it.
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return {0x8000, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case DType::kBFloat16:
      return {0x8000, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case DType::kFloat8E4M3FN:
      return {0x80, 3, 7, 0x7E, kAbsent, 0x7F};
    case DType::kFloat8E4M3FNUZ:
      return {0x80, 3, 8, 0x7F, kAbsent, 0x80};
    case DType::kFloat8E5M2:
      return {0x80, 2, 15, 0x7B, 0x7C, 0x7E};
    case DType::kFloat8E5M2FNUZ:
      return {0x80, 2, 16, 0x7F, kAbsent, 0x80};
    default:
      return {0x8, 1, 1, 0x7, kAbsent, kAbsent};
  }
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleMantissa);
}

// E8M0 is a bare exponent: no sign, no zero and no infinity.
constexpr uint32_t kExponentOnlyNan = 0xFF;
constexpr int kExponentOnlyBias = 127;

uint32_t encode_exponent_only(double value, bool saturate) {
  if (std::isnan(value)) return kExponentOnlyNan;
  const double magnitude = std::clamp(std::abs(value), 0x1p-200, 0x1p200);
  const int code = std::ilogb(magnitude / 0.75) + kExponentOnlyBias;  // Halfway between powers rounds up.
  const int clamped = std::clamp(code, 0, static_cast<int>(kExponentOnlyNan) - 1);
  return saturate || code == clamped ? static_cast<uint32_t>(clamped) : kExponentOnlyNan;
}

}  // namespace

double decode_small_float(DType dtype, uint32_t bits) {
  if (dtype == DType::kFloat8E8M0) {
    return bits == kExponentOnlyNan ? NAN : power_of_two(static_cast<int>(bits) - kExponentOnlyBias);
  }
  const Format format = format_of(dtype);
  const uint32_t code = bits & (format.sign - 1);
  double magnitude = NAN;
  if (code == format.infinity) {
    magnitude = INFINITY;
  } else if (code <= format.largest && bits != format.nan) {
    const int exponent = std::max(static_cast<int>(code >> format.mantissa_bits), 1);
    const uint32_t significand = code - (static_cast<uint32_t>(exponent - 1) << format.mantissa_bits);
    magnitude = significand * power_of_two(exponent - format.bias - format.mantissa_bits);
  }
  return (bits & format.sign) != 0 ? -magnitude : magnitude;
}

uint32_t encode_small_float(DType dtype, double value, bool saturate) {
  if (dtype == DType::kFloat8E8M0) return encode_exponent_only(value, saturate);
  const Format format = format_of(dtype);
  const uint32_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return format.nan == kAbsent ? format.sign : format.nan | sign;

  // Adding 2^52 to the scaled significand rounds it to an integer, whose carry moves into the exponent by itself.
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> kDoubleMantissa) - kDoubleBias, 1 - format.bias);
  const double significand = magnitude * power_of_two(format.mantissa_bits - exponent) + 0x1p52;
  const uint32_t code = (static_cast<uint32_t>(exponent + format.bias - 1) << format.mantissa_bits) +
                        static_cast<uint32_t>(std::bit_cast<uint64_t>(significand));

  if (code > format.largest) {
    if (saturate || format.nan == kAbsent) return format.largest | sign;
    return (format.infinity == kAbsent ? format.nan : format.infinity) | sign;
  }
  return code == 0 && format.nan == format.sign ? 0 : code | sign;
}

}  // namespace redpoll
