// The floating-point formats of 16 bits and fewer, converted in software.
#pragma once

#include <bit>
#include <cstdint>

#include "base/dtype.hpp"

namespace redpoll {

double decode_small_float(DType dtype, std::uint32_t bits);

/// The same of float16 alone, and quicker.
inline float decode_float16(std::uint16_t half) {
  constexpr std::uint32_t kRebias = (127 - 15) << 23;
  const std::uint32_t code = half & 0x7FFF;
  const std::uint32_t normal = (code << 13) + (code >= 0x7C00 ? 2 * kRebias : kRebias);
  const std::uint32_t bits = code < 0x400 ? std::bit_cast<std::uint32_t>(static_cast<float>(code) * 0x1p-24F) : normal;
  return std::bit_cast<float>(bits | static_cast<std::uint32_t>(half & 0x8000) << 16);
}

/// Rounds to nearest, ties to even. A value beyond the format's range becomes its largest finite value if
/// `saturate` is set; otherwise infinity, or NaN in a format that has no infinity.
std::uint32_t encode_small_float(DType dtype, double value, bool saturate);

}  // namespace redpoll
