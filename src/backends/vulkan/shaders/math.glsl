// Scalar functions with about the accuracy of float32. Vulkan promises much less of its own sin, log and tanh, and lets
// a driver assume that nothing is NaN.

bvec4 is_nan(vec4 x) { return greaterThan(floatBitsToUint(x) & 0x7FFFFFFFu, uvec4(0x7F800000u)); }
bvec4 is_finite(vec4 x) { return lessThan(floatBitsToUint(x) & 0x7FFFFFFFu, uvec4(0x7F800000u)); }

vec4 choose(bvec4 condition, vec4 if_true, vec4 if_false) { return mix(if_false, if_true, condition); }
bvec4 below(vec4 x, float y) { return lessThan(x, vec4(y)); }
bvec4 equals(vec4 x, float y) { return equal(x, vec4(y)); }

vec4 keep_nan(vec4 x, vec4 otherwise) { return choose(is_nan(x), x, otherwise); }
vec4 least(vec4 x, vec4 y) { return keep_nan(x, keep_nan(y, min(x, y))); }
vec4 greatest(vec4 x, vec4 y) { return keep_nan(x, keep_nan(y, max(x, y))); }
vec4 clamped(vec4 x, float low, float high) { return keep_nan(x, min(max(x, low), high)); }

vec4 with_sign_of(vec4 x, vec4 size) {
  return uintBitsToFloat(floatBitsToUint(x) & 0x80000000u | floatBitsToUint(size));
}

vec4 power_of_two(ivec4 exponent) { return intBitsToFloat(exponent + 127 << 23); }

// exp(x) - 1 for an x within log(2) / 2 of zero.
vec4 small_expm1(vec4 x) {
  return x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040))))));
}

// log(2), as a part so short that its products with exponents are exact, and the rest.
const float kShortLog2 = 0.693359375;
const float kRestOfLog2 = -2.12194440e-4;

// exp(x + small), without rounding that sum.
vec4 exponential(vec4 x, vec4 small) {
  const vec4 bounded = clamp(x, -110.0, 90.0);
  const vec4 n = roundEven((bounded + small) * 1.44269504);
  precise vec4 rest = bounded - n * kShortLog2;
  rest += small - n * kRestOfLog2;
  const ivec4 first = ivec4(n) >> 1;
  precise vec4 y = (1 + small_expm1(rest)) * power_of_two(first);
  y *= power_of_two(ivec4(n) - first);
  return keep_nan(x, y);
}

vec4 exponential(vec4 x) { return exponential(x, vec4(0)); }

vec4 expm1(vec4 x) { return choose(below(abs(x), 0.34), small_expm1(x), exponential(x) - 1); }

// log((1 + s) / (1 - s)) - 2 * s, for an s within 1/3 of zero.
vec4 tail_of_log(vec4 s) {
  const vec4 z = s * s;
  return 2 * s * z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11 + z * (1.0 / 13))))));
}

// For an x from 0 to 1.
vec4 small_log1p(vec4 x) {
  const vec4 s = x / (2 + x);
  return 2 * s + tail_of_log(s);
}

// The product of two such numbers is exact.
vec4 twelve_bits(vec4 x) { return intBitsToFloat(floatBitsToInt(x) & ~0xFFF); }

// log(x) is the result, which has twelve bits, plus `rest`. For a positive and finite x.
vec4 split_logarithm(vec4 x, out vec4 rest) {
  const ivec4 exponent = floatBitsToInt(x) - floatBitsToInt(0.70710678) >> 23;
  const vec4 mantissa = intBitsToFloat(floatBitsToInt(x) - (exponent << 23));
  precise vec4 s = (mantissa - 1) / (mantissa + 1);
  precise vec4 short_s = twelve_bits(s);
  precise vec4 short_sum = twelve_bits(mantissa + 1);
  precise vec4 rest_of_s = (mantissa - 1 - short_s * short_sum - short_s * (mantissa - (short_sum - 1))) / (mantissa + 1);
  precise vec4 small = 2 * rest_of_s + tail_of_log(short_s + rest_of_s) + vec4(exponent) * kRestOfLog2;
  precise vec4 large = twelve_bits(vec4(exponent) * kShortLog2 + 2 * short_s + small);
  precise vec4 left = vec4(exponent) * kShortLog2 - large + 2 * short_s + small;
  rest = left;
  return large;
}

// The same as one number, for any x.
vec4 whole_logarithm(vec4 x, vec4 large, vec4 rest) {
  const vec4 y = choose(is_finite(x), large + rest, x);
  return choose(below(x, 0), vec4(NAN), choose(equals(x, 0), vec4(-INFINITY), y));
}

vec4 logarithm(vec4 x) {
  vec4 rest;
  const vec4 large = split_logarithm(x, rest);
  return whole_logarithm(x, large, rest);
}

vec4 power(vec4 x, vec4 y) {
  vec4 rest;
  const vec4 large = split_logarithm(abs(x), rest);
  // With a zero, an infinity or a huge exponent, only the sign of the logarithm matters.
  const vec4 rough = y * whole_logarithm(abs(x), large, rest);
  const bvec4 is_moderate = below(abs(rough), 120);
  precise vec4 small = (y - twelve_bits(y)) * large + y * rest;
  vec4 size = exponential(choose(is_moderate, twelve_bits(y) * large, rough), choose(is_moderate, small, vec4(0)));
  size = choose(equals(abs(x), 1), vec4(1), size);
  const bvec4 is_whole = equal(floor(y), y);
  const vec4 signed_size = choose(equals(fract(y * 0.5), 0.5), with_sign_of(x, size), size);
  const vec4 of_fraction = choose(below(choose(is_finite(x), x, vec4(0)), 0), vec4(NAN), size);
  return choose(equals(y, 0), vec4(1), choose(is_whole, signed_size, choose(equals(x, 1), x, of_fraction)));
}

// The sine of the size of x plus so many quarter turns. Its turns are counted in fixed point, from those bits of
// 1 / (2 pi) that matter at its exponent, so a large angle is as exact as a small one.
float sine_of_size(float x, uint quarters) {
  const uint kTurnsPerRadian[9] = uint[](0u, 0u, 0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u, 0x7D4D3770u, 0x36D8A566u,
                                         0x4F10E410u, 0x7F9458EAu);
  float angle = abs(x);
  if (angle > 0.785398) {
    const uint bits = floatBitsToUint(angle);
    const uint first = (bits >> 23) - 86;
    uint window[3];
    [[unroll]] for (uint i = 0; i < 3; ++i) {
      const uint word = first / 32 + i;
      window[i] = kTurnsPerRadian[word] << first % 32 | kTurnsPerRadian[word + 1] >> 1 >> 31 - first % 32;
    }
    const uint mantissa = bits & 0x7FFFFFu | 0x800000u;
    uint high, low, lower, unused, carry;
    umulExtended(mantissa, window[1], high, low);
    umulExtended(mantissa, window[2], lower, unused);
    low = uaddCarry(low, lower, carry);
    high += mantissa * window[0] + carry;
    const uint nearest = high + 0x20000000u >> 30;
    quarters += nearest;
    // The rest has a sign. Split at 16 bits, each part converts exactly where the sum is small.
    precise float turns = float(int(high - (nearest << 30))) + float(low >> 16) / 65536;
    turns += float(low & 0xFFFFu) / 4294967296.0;
    angle = turns * (6.28318531 / 4294967296.0);
  }
  const float z = angle * angle;
  const float y = quarters % 2 == 0
                      ? angle + angle * z * (-1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * (1.0 / 362880))))
                      : 1 + z * (-1.0 / 2 + z * (1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320))));
  return quarters % 4 < 2 ? y : -y;
}

vec4 sine(vec4 x, bool is_cosine) {
  vec4 y;
  [[unroll]] for (int i = 0; i < 4; ++i) y[i] = sine_of_size(x[i], is_cosine ? 1 : (x[i] < 0 ? 2 : 0));
  return choose(is_finite(x), y, vec4(NAN));
}

vec4 hyperbolic_tangent(vec4 x) {
  const vec4 e = expm1(-2 * abs(x));
  return with_sign_of(x, abs(e / (2 + e)));
}

vec4 sigmoid(vec4 x) {
  const vec4 e = exponential(-abs(x));
  return choose(below(x, 0), e, vec4(1)) / (1 + e);
}

// For an x that is not negative. The polynomial is a least-squares fit up to 10, with a relative error of 5e-8.
vec4 erfc_of_size(vec4 x) {
  const vec4 t = 1 / (1 + 0.5 * min(x, 11.0));
  const vec4 u = t - 0.5;
  vec4 sum = 0.0954708217 + u * (0.0490112697 - u * 0.0601087077);
  sum = 0.145749419 + u * (-0.171870973 + u * (-0.103142509 + u * sum));
  return t * (0.510791372 + u * (0.687160843 + u * (0.558939141 + u * sum))) * exponential(-x * x);
}

vec4 erf(vec4 x) {
  const vec4 z = x * x;
  const vec4 sum = -0.0268548085 + z * (0.00519005358 + z * (-0.000802435413 + z * 7.89821021e-5));
  const vec4 small = x * (1.12837917 + z * (-0.376126288 + z * (0.112836124 + z * sum)));
  return choose(below(z, 1), small, with_sign_of(x, 1 - erfc_of_size(abs(x))));
}

// The share of a normal distribution that lies below x.
vec4 normal_share(vec4 x) {
  const vec4 tail = 0.5 * erfc_of_size(abs(x) * 0.707106781);
  return choose(below(x, 0), tail, 1 - tail);
}

// The nearest float16, with ties to even. A device's own conversion may round towards zero.
vec4 to_half(vec4 x) {
  const uvec4 bits = floatBitsToUint(abs(x));
  const vec4 normal = uintBitsToFloat(bits + 0xFFFu + (bits >> 13 & 1u) & ~0x1FFFu);
  const vec4 subnormal = roundEven(abs(x) * 16777216.0) * (1.0 / 16777216.0);
  const vec4 size = choose(below(abs(x), 1.0 / 16384), subnormal, choose(below(normal, 65536), normal, vec4(INFINITY)));
  return keep_nan(x, with_sign_of(x, size));
}
