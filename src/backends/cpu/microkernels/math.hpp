// Vector forms of the transcendental functions, right for every input: NaN, infinities and values out of range too.
// The polynomials are weighted minimax fits, with the highest power first.
#pragma once

#include <limits>
#include <numbers>

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// Adding this to a float rounds it to an integer n, and leaves n + 127, a biased exponent, in the low bits.
inline constexpr float kExponentRounder = 0x1.8p23F + 127;

/// 2^n, from n + kExponentRounder. It is 0 for n = -127, and infinity for n = 128.
HWY_INLINE Vec power_of_two(Vec rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded)));
}

/// ln 2 in two parts, of which the first has so few bits that its product with an exponent is exact.
inline constexpr float kShortLn2 = 0x1.62e4p-1F;
inline constexpr float kRestOfLn2 = 1.42860682e-6F;

/// e^x as (1 + fraction) * 2^n.
struct ExpParts {
  Vec fraction;
  Vec rounded;  ///< n + kExponentRounder
};

HWY_INLINE ExpParts split_exp(Vec x) {
  const Vec rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kExponentRounder));
  const Vec n = rounded - splat(kExponentRounder);
  const Vec r = hn::NegMulAdd(n, splat(kRestOfLn2), hn::NegMulAdd(n, splat(kShortLn2), x));
  const Vec tail = polynomial(r, 0.00138146686F, 0.00836871658F, 0.0416683853F, 0.166665211F, 0.49999994F);
  return {hn::MulAdd(r * r, tail, r), rounded};
}

/// For x <= 0, or NaN.
HWY_INLINE Vec exp_of_nonpositive(Vec x) {
  const ExpParts parts = split_exp(at_least(x, splat(-88)));
  const Vec scale = power_of_two(parts.rounded);
  return hn::MulAdd(parts.fraction, scale, scale);
}

/// e^x - 1, for x <= 0, without cancellation near 0.
HWY_INLINE Vec expm1_of_nonpositive(Vec x) {
  const ExpParts parts = split_exp(at_least(x, splat(-88)));
  const Vec scale = power_of_two(parts.rounded);
  return hn::MulAdd(parts.fraction, scale, scale - splat(1));
}

HWY_INLINE Vec exp(Vec x) {
  // The largest floats need 2^128, which is none. So the last doubling is done apart.
  const ExpParts parts = split_exp(clamp(x, -88, 89));
  const Vec lowered = at_most(parts.rounded, splat(kExponentRounder + 127));
  return (parts.fraction + splat(1)) * power_of_two(lowered) * (parts.rounded - lowered + splat(1));
}

/// ln((1 + z) / (1 - z)), for |z| < 0.172.
HWY_INLINE Vec log_of_ratio(Vec z) { return (z + z) * polynomial(z * z, 0.14937298F, 0.199887216F, 0.33333388F, 1.0F); }

HWY_INLINE Vec log(Vec x) {
  // x = m * 2^n, with m between sqrt(1/2) and sqrt(2).
  const auto bits = hn::BitCast(kInts, at_least(hn::Abs(x), splat(std::numeric_limits<float>::min())));
  const auto n = hn::ShiftRight<23>(bits - hn::BitCast(kInts, splat(std::numbers::sqrt2_v<float> / 2)));
  const Vec m = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(n));
  const Vec finite = hn::MulAdd(hn::ConvertTo(kFloats, n), splat(std::numbers::ln2_v<float>),
                                log_of_ratio((m - splat(1)) / (m + splat(1))));
  const Vec positive = hn::IfThenElse(hn::Eq(x, splat(INFINITY)), x, finite);
  return hn::IfThenElse(hn::Gt(x, splat(0)), positive,
                        hn::IfThenElse(hn::Eq(x, splat(0)), splat(-INFINITY), splat(NAN)));
}

/// x / (1 + e^-t), for t between -89 and 88. There the power is infinity or 0.
HWY_INLINE Vec over_one_plus_exp(Vec x, Vec t) {
  const Vec rounded = hn::NegMulAdd(t, splat(std::numbers::log2e_v<float>), splat(kExponentRounder));
  const Vec minus_n = splat(kExponentRounder) - rounded;
  // One step is exact enough only where the product is not rounded.
  const Vec f = HWY_NATIVE_FMA ? hn::NegMulAdd(t, splat(std::numbers::log2e_v<float>), minus_n)
                               : (minus_n * splat(kShortLn2) - t + minus_n * splat(kRestOfLn2)) *
                                     splat(std::numbers::log2e_v<float>);
  const Vec fraction = polynomial(f, 0.00132651709F, 0.00967152603F, 0.0555073284F, 0.240222424F, 0.693147004F, 1.0F);
  return x / hn::MulAdd(fraction, power_of_two(rounded), splat(1));
}

HWY_INLINE Vec times_sigmoid(Vec x, Vec t) { return over_one_plus_exp(x, clamp(t, -89, 88)); }

/// The same where t is NaN only if x is. Clamping its bits as integers leaves the multipliers free.
HWY_INLINE Vec times_own_sigmoid(Vec x, Vec t) {
  constexpr hn::RebindToUnsigned<decltype(kInts)> kBits;
  const auto bits = hn::BitCast(kBits, hn::Min(hn::BitCast(kInts, t), hn::BitCast(kInts, splat(88))));
  return over_one_plus_exp(x, hn::BitCast(kFloats, hn::Min(bits, hn::BitCast(kBits, splat(-89)))));
}

HWY_INLINE Vec sigmoid(Vec x) { return times_sigmoid(splat(1), x); }

HWY_INLINE Vec tanh(Vec x) {
  x = clamp(x, -9, 9);  // There the fraction reaches 1.
  const Vec square = x * x;
  return clamp(x * polynomial(square, 1.34198261e-08F, 2.06612658e-05F, 0.00349899614F, 0.133839801F, 1.0F) /
                   polynomial(square, 7.80473101e-07F, 0.000329103874F, 0.0258902069F, 0.46717301F, 1.0F),
               -1, 1);
}

HWY_INLINE Vec softplus(Vec x) {
  const Vec e = exp_of_nonpositive(hn::Neg(hn::Abs(x)));
  const Vec log1p = hn::IfThenElse(hn::Lt(e, splat(0.4F)), log_of_ratio(e / (e + splat(2))), log(e + splat(1)));
  return at_least(x, splat(0)) + log1p;
}

/// The normal distribution's mass beyond t >= 0, within 1e-7, as 2 to the power of a polynomial.
HWY_INLINE Vec normal_tail(Vec t) {
  const Vec power = at_least(polynomial(t, -9.93283948e-07F, 1.73484768e-05F, -8.43100352e-05F, -0.000369665708F,
                                        0.00734154833F, -0.0526650734F, -0.459162116F, -1.15110922F, -1.0F),
                             splat(-127));
  const Vec rounded = power + splat(kExponentRounder);
  const Vec f = power - (rounded - splat(kExponentRounder));
  return power_of_two(rounded) *
         polynomial(f, 0.00132651709F, 0.00967152603F, 0.0555073284F, 0.240222424F, 0.693147004F, 1.0F);
}

HWY_INLINE Vec gelu(Vec x, float slope) {
  const Vec z = x * splat(slope);
  const Vec tail = normal_tail(hn::Abs(z));
  return x * hn::IfThenElse(hn::Lt(z, splat(0)), tail, splat(1) - tail);
}

HWY_INLINE Vec gelu_tanh(Vec x, float linear, float cubic) {
  return times_own_sigmoid(x, x * polynomial(x * x, 0.0713548163F * cubic, 1.59576912F * linear));
}

HWY_INLINE Vec erf(Vec x) {
  const Vec small = x * polynomial(x * x, 0.00427135732F, -0.026466243F, 0.112768099F, -0.376122087F, 1.12837911F);
  const Vec large = hn::NegMulAdd(splat(2), normal_tail(hn::Abs(x) * splat(std::numbers::sqrt2_v<float>)), splat(1));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.7F)), small, hn::CopySign(large, x));
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
