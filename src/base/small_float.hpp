// The floating-point formats of 16 bits and fewer, converted in software.
#pragma once

#include <bit>
#include <cstdint>

#include "base/dtype.hpp"

namespace redpoll {

double decode_small_float(DType dtype, std::uint32_t bits);

/// The same of float16 alone, without branches, so that a loop over it becomes vector code.
inline float decode_float16(std::uint16_t half) {
  constexpr std::int32_t kRebias = (127 - 15) << 23;
  const std::int32_t code = half & 0x7FFF;
  const std::int32_t normal = (code << 13) + kRebias + (-static_cast<std::int32_t>(code >= 0x7C00) & kRebias);
  const auto subnormal = std::bit_cast<std::int32_t>(static_cast<float>(code) * 0x1p-24F);
  const std::int32_t is_subnormal = -static_cast<std::int32_t>(code < 0x400);
  return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (half & 0x8000) << 16);
}

inline float decode_bfloat16(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16); }

/// Rounds to nearest, ties to even. A value beyond the format's range becomes its largest finite value if
/// `saturate` is set; otherwise infinity, or NaN in a format that has no infinity.
std::uint32_t encode_small_float(DType dtype, double value, bool saturate);

}  // namespace redpoll
