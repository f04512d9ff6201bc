#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The discrete Fourier transform along `axis`, cut or padded with zeros to `length` first. The last axis of `x`
/// holds a real number or a complex pair, and that of the result a pair. The inverse divides by the length.
///
/// For a real signal, the imaginary parts of the first and the middle bin are exactly 0. No part is ever -0.
///
/// A `window` multiplies the samples in double precision. Rounded products can cancel exactly in a weak bin, and a
/// model that divides the two parts to get an angle would then have a NaN.
Value* fourier(Builder& b, Value* x, int64_t axis, const Dim& length, bool inverse = false, Value* window = nullptr);

}  // namespace redpoll
