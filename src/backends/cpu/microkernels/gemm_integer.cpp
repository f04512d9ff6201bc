// Products of integers, which are exact.
#include "backends/cpu/microkernels/integer_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// The instructions are spelt out because g++ 12 copies or spills the sums around their intrinsics.
struct Pairs : Integers {
#if REDPOLL_X86_VECTORS
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    IntVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
#if HWY_TARGET == HWY_AVX2
  // Two multiplications in a row get a unit each more often, which is worth 6% on Zen 3.
  static HWY_INLINE void accumulate_two(IntVec* sums, IntVec x, const IntVec* w) {
    IntVec products;
    IntVec first = sums[0];
    IntVec second = sums[1];
    asm("vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
        : "+v"(first.raw), "+v"(second.raw), "=&v"(products.raw), "+v"(x.raw)
        : "v"(w[0].raw), "v"(w[1].raw));
    sums[0] = first;
    sums[1] = second;
  }
#endif
#elif HWY_TARGET == HWY_SCALAR
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    return dot_word<std::int16_t, std::int16_t>(sum, x, w);
  }
#elif REDPOLL_WASM_VECTORS
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    return sum + IntVec{wasm_i32x4_dot_i16x8(x.raw, w.raw)};
  }
#else
  // The first of each pair in the low half, and the second in the high one.
  static HWY_INLINE int16x8_t weights(const Word* at) {
    const int16x8_t pairs = vld1q_s16(reinterpret_cast<const std::int16_t*>(at));
    return vcombine_s16(vget_low_s16(vuzp1q_s16(pairs, pairs)), vget_low_s16(vuzp2q_s16(pairs, pairs)));
  }
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, int16x8_t w) {
    const int16x8_t pair = vreinterpretq_s16_s32(x.raw);
    return IntVec(vmlal_high_laneq_s16(vmlal_laneq_s16(sum.raw, vget_low_s16(w), pair, 0), w, pair, 1));
  }
#endif
};

#if HWY_TARGET == HWY_AVX3
// With VNNI. It serves whole panels of sums that are stored as they are, which keeps the code small.
struct PairDots : Integers {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void finish(IntVec (*sums)[kVectors], const Results& to, int64_t row, const Panel& /*panel*/) {
    put_sums<kRows>(sums, static_cast<int32_t*>(to.c) + row * to.stride, to.stride);
  }
};
#endif

struct Quads : Integers {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) { return dot_bytes(sum, x, w); }
};

}  // namespace

void gemm_s16(const Panel& panel, const Requantization& requantization) {
  multiply_panel<Pairs>(panel, {requantization, panel});
}

#if HWY_TARGET == HWY_AVX3
void gemm_s16_vnni(const Panel& panel, const Requantization& requantization) {
  const Results results(requantization, panel);
  if (results.exit != Exit::kSums || panel.n < kNR) return multiply_panel<Pairs>(panel, results);
  multiply_panel<PairDots, kTileVectors, kTileVectors>(panel, results);
}
#endif

#if REDPOLL_HAS_DOTS
void gemm_u8s8(const Panel& panel, const Requantization& requantization) {
  multiply_panel<Quads>(panel, {requantization, panel});
}
#endif

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
