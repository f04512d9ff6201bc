// The fixed-point arithmetic that defines the integer LSTMs of TFLite and NNAPI. Every rounding is part of the
// definition, because the errors of a recurrent layer feed back into it.
//
// "Qn" is a signed 16-bit number with n integer bits, so that 1 in Q3 is 4096.
#pragma once

#include <algorithm>

#include "base/arithmetic.hpp"

namespace redpoll::fixed {

inline constexpr int64_t kAlmostOne = 32767;  ///< In Q0.

constexpr int64_t saturate(int64_t x, int bits = 16) {
  return std::clamp(x, -(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1);
}

/// x / 2^shift, with ties away from zero.
constexpr int64_t shift_down(int64_t x, int shift) {
  return shift == 0 ? x : (x + (int64_t{1} << (shift - 1)) - (x < 0 ? 1 : 0)) >> shift;
}

/// The upper half of twice the product, with ties upward. Qm times Qn gives Q(m + n).
constexpr int64_t multiply(int64_t x, int64_t y, int bits = 16) {
  return saturate((x * y + (int64_t{1} << (bits - 2))) >> (bits - 1), bits);
}

/// A positive factor, as a 32-bit fraction and a power of two.
struct Multiplier {
  /// Throws ModelError if the factor is negative or beyond 2^30.
  static Multiplier of(double factor);

  /// One over the root of `x`.
  static Multiplier inverse_root(int64_t x);

  int64_t operator()(int64_t x) const {
    const int64_t raised = saturate(saturate(x, 32) << std::max(exponent, 0), 32);
    return shift_down(multiply(raised, fraction, 32), std::max(-exponent, 0));
  }

  int64_t fraction = 0;
  int exponent = 0;
};

/// From Q3 to Q0.
int64_t sigmoid(int64_t x);

/// From a number with 0 to 6 integer bits to Q0.
int64_t tanh(int64_t x, int integer_bits);

}  // namespace redpoll::fixed
