// The floating-point formats of 16 bits and fewer, converted in software.
#pragma once

#include <cstdint>

#include "base/dtype.hpp"

namespace redpoll {

double decode_small_float(DType dtype, std::uint32_t bits);

/// Rounds to nearest, ties to even. A value beyond the format's range becomes its largest finite value if
/// `saturate` is set; otherwise infinity, or NaN in a format that has no infinity.
std::uint32_t encode_small_float(DType dtype, double value, bool saturate);

}  // namespace redpoll
