// Dot products within each four-byte word.
#pragma once

#include <bit>

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

HWY_INLINE IntVec broadcast_word(const void* at) {
  std::int32_t word = 0;
  std::memcpy(&word, at, sizeof word);
  return hn::Set(kInts, word);
}

#if HWY_TARGET == HWY_SCALAR
template <class X, class W>
IntVec dot_word(IntVec sum, IntVec x, IntVec w) {
  const auto xs = std::bit_cast<std::array<X, 4 / sizeof(X)>>(hn::GetLane(x));
  const auto ws = std::bit_cast<std::array<W, 4 / sizeof(W)>>(hn::GetLane(w));
  for (size_t i = 0; i < xs.size(); ++i) sum = sum + hn::Set(kInts, xs[i] * ws[i]);
  return sum;
}
#endif

/// Bytes of Microkernels::quad_type times int8, where the processor has that extension. The instruction is spelt out
/// because g++ 12 copies or spills the sums around its intrinsic.
HWY_INLINE IntVec dot_bytes(IntVec sum, IntVec first, IntVec second) {
#if REDPOLL_X86_VECTORS
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(first.raw), "v"(second.raw));
#elif HWY_TARGET == HWY_SCALAR
  sum = dot_word<std::uint8_t, std::int8_t>(sum, first, second);
#elif REDPOLL_WASM_VECTORS
  // It has no such instruction, but one for pairs of int16. The first bytes are signed.
  const auto even = [](IntVec v) { return wasm_i16x8_shr(wasm_i16x8_shl(v.raw, 8), 8); };
  const auto odd = [](IntVec v) { return wasm_i16x8_shr(v.raw, 8); };
  sum = sum + IntVec{wasm_i32x4_dot_i16x8(even(first), even(second))} +
        IntVec{wasm_i32x4_dot_i16x8(odd(first), odd(second))};
#else
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(first.raw), "w"(second.raw));
#endif
  return sum;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
