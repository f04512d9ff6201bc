#include "ops/special/fixed_point.hpp"

#include <cmath>
#include <numbers>

#include "base/error.hpp"

namespace redpoll::fixed {
namespace {

constexpr int64_t kOneInQ2 = 1 << 13;

constexpr int64_t literal(double x, int fraction_bits) {
  return (static_cast<int64_t>(x * static_cast<double>(int64_t{2} << fraction_bits)) + (x < 0 ? 0 : 1)) >> 1;
}

// Q0 to Q0, for x in [-1/4, 0): four terms of the series around -1/8.
int64_t exp_near_zero(int64_t x) {
  constexpr int64_t kAtCentre = literal(0.8824969025845955, 15);
  const int64_t d = x + literal(0.125, 15);
  const int64_t d2 = multiply(d, d);
  const int64_t higher = multiply(shift_down(multiply(d2, d2), 2) + multiply(d2, d), literal(1.0 / 3, 15));
  return saturate(kAtCentre + multiply(kAtCentre, d + shift_down(higher + d2, 1)));
}

// exp(-x) in Q0, for a positive x: each bit of its whole quarters contributes a factor.
int64_t exp_of_negated(int64_t x, int integer_bits) {
  constexpr int64_t kFactors[] = {literal(0.7788007830714049, 15),  literal(0.6065306597126334, 15),
                                  literal(0.36787944117144233, 15), literal(0.1353352832366127, 15),
                                  literal(0.01831563888873418, 15), literal(0.00033546262790251185, 15)};
  const int quarter_bit = 13 - integer_bits;
  const int64_t quarters = (x - 1) >> quarter_bit;
  if (quarters >> std::size(kFactors) != 0) return 0;
  int64_t result = exp_near_zero(((quarters << quarter_bit) - x) << integer_bits);
  for (size_t bit = 0; bit < std::size(kFactors); ++bit) {
    if ((quarters >> bit & 1) != 0) result = multiply(result, kFactors[bit]);
  }
  return result;
}

// 2 / (1 + x) in Q2, for x in Q0 and not negative, by Newton's method.
int64_t two_over_one_plus(int64_t x) {
  const int64_t half_sum = shift_down(x + kAlmostOne, 1);
  int64_t y = literal(48.0 / 17, 13) + multiply(half_sum, literal(-32.0 / 17, 13));
  for (int i = 0; i < 3; ++i) y += saturate(multiply(y, kOneInQ2 - multiply(half_sum, y)) * 4);
  return y;
}

}  // namespace

Multiplier Multiplier::of(double factor) {
  validate(factor >= 0 && factor < 1 << 30, "the scales give the factor {}", factor);
  Multiplier result;
  result.fraction = std::llround(std::ldexp(std::frexp(factor, &result.exponent), 31));
  if (result.fraction >> 31 != 0) result = {result.fraction / 2, result.exponent + 1};
  return result.exponent < -31 ? Multiplier{} : result;
}

Multiplier Multiplier::inverse_root(int64_t x) {
  if (x <= 1) return {INT32_MAX, 0};
  int shift = 11;
  for (; x >= 1 << 29; x /= 4) ++shift;
  for (; x < 1 << 27; x *= 4) --shift;
  // Newton's method, on 32-bit numbers with three integer bits.
  const auto times = [](int64_t p, int64_t q) { return multiply(p, q, 32); };
  const int64_t half = shift_down(x >> 1, 1);
  int64_t y = literal(1, 28);
  for (int i = 0; i < 5; ++i) {
    const int64_t cube = saturate(times(times(y, y), y) * 64, 32);
    y = saturate((times(literal(1.5, 28), y) - times(half, cube)) * 8, 32);
  }
  return {times(y, literal(std::numbers::sqrt2 / 2, 31)) << std::max(-shift, 0), -std::max(shift, 0)};
}

int64_t sigmoid(int64_t x) {
  if (x == 0) return literal(0.5, 15);
  const int64_t of_magnitude = saturate(two_over_one_plus(exp_of_negated(std::abs(x), 3)) * 2);
  return x > 0 ? of_magnitude : kAlmostOne - of_magnitude;
}

int64_t tanh(int64_t x, int integer_bits) {
  if (x == 0) return 0;
  const int64_t decay = exp_of_negated(std::abs(x), integer_bits + 1);
  const int64_t of_magnitude = saturate((two_over_one_plus(decay) - kOneInQ2) * 4);
  return x > 0 ? of_magnitude : -of_magnitude;
}

}  // namespace redpoll::fixed
