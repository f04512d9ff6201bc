// Products of integers, which are exact.
#include <bit>

#include "backends/cpu/microkernels/dots.hpp"
#include "backends/cpu/microkernels/rounding.hpp"
#include "backends/cpu/microkernels/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

using std::int32_t;

// The commonest results go straight from the registers. Any other goes through the first-level cache, so that one copy
// of the long epilogue serves tiles of every size.
enum class Exit { kBytes, kWholeFloats, kSums, kGeneral };

struct Results : Requantization {
  Results(const Requantization& to, const Panel& panel) : Requantization(to) {
    if (panel.n % kLanes != 0 || !is_plain()) return;
    if (gives_bytes()) exit = Exit::kBytes;
    if (rounds) exit = Exit::kWholeFloats;
    if (dtype == DType::kInt32) exit = Exit::kSums;
  }

  Exit exit = Exit::kGeneral;
};

// Calls `put(sum, vector, address)` for each of a tile's vectors.
template <int kRows, int kVectors, class T, class Put>
HWY_INLINE void put_tile(IntVec (*sums)[kVectors], T* c, int64_t stride, const Put& put) {
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r, c += stride) {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) put(sums[r][v], v, c + v * kLanes);
  }
}

struct Integers {
  using Sum = IntVec;
  using Target = Results;
  static constexpr int kUnroll = 2;
  static constexpr bool kSplitsK = false;

  static HWY_INLINE IntVec zero() { return hn::Zero(kInts); }
  static HWY_INLINE IntVec weights(const Word* at) { return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(at)); }
  static HWY_INLINE IntVec broadcast(const Word* at) { return broadcast_word(at); }

  template <int kRows, int kVectors>
  static HWY_INLINE void start(IntVec (*sums)[kVectors], const Results& to, int64_t /*row*/, const Panel& /*panel*/) {
    REDPOLL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = hn::LoadU(kInts, to.bias + i % kVectors * kLanes);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void finish(IntVec (*sums)[kVectors], const Results& to, int64_t row, const Panel& panel) {
    const auto as_they_are = [](IntVec sum, int, int32_t* at) HWY_ATTR { hn::StoreU(sum, kInts, at); };
    // Tiles of fewer rows are rare.
    const Exit exit = kRows >= 4 ? to.exit : Exit::kGeneral;
    const float* const multiplier = to.multiplier;
    const int64_t offset = row * to.stride;
    if (exit == Exit::kBytes) {
      const Rounding rounding(to);
      put_tile<kRows>(sums, static_cast<std::uint8_t*>(to.c) + offset, to.stride,
                      [&](IntVec sum, int v, std::uint8_t* at) HWY_ATTR {
                        store_low_bits(rounding.stored(rounding.scaled(sum, load(multiplier + v * kLanes))), at,
                                       kLanes);
                      });
    } else if (exit == Exit::kWholeFloats) {
      const Rounding rounding(to);
      put_tile<kRows>(sums, static_cast<float*>(to.c) + offset, to.stride, [&](IntVec sum, int v, float* at) HWY_ATTR {
        store(whole(rounding.scaled(sum, load(multiplier + v * kLanes))), at);
      });
    } else if (exit == Exit::kSums) {
      put_tile<kRows>(sums, static_cast<int32_t*>(to.c) + offset, to.stride, as_they_are);
    } else {
      alignas(64) int32_t block[kRows * kVectors * kLanes];
      put_tile<kRows>(sums, block, kVectors * kLanes, as_they_are);
      requantize_totals(block, kVectors * kLanes, row, kRows, panel.n, to);
    }
  }
};

// The instructions are spelt out because g++ 12 copies or spills the sums around their intrinsics.
struct Pairs : Integers {
#if REDPOLL_X86_VECTORS
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    IntVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
#elif HWY_TARGET == HWY_SCALAR
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    return dot_word<std::int16_t, std::int16_t>(sum, x, w);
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

struct Quads : Integers {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) { return dot_bytes(sum, x, w); }
};

#if REDPOLL_X86_VECTORS
struct Clipped : Integers {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    alignas(32) static constexpr std::array<int32_t, 8> kOnes{0x10001, 0x10001, 0x10001, 0x10001,
                                                              0x10001, 0x10001, 0x10001, 0x10001};
    IntVec products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
#if HWY_TARGET == HWY_AVX2
        : "v"(x.raw), "v"(w.raw), "m"(kOnes));  // No register is left for them.
#else
        : "v"(x.raw), "v"(w.raw), "v"(hn::Set(kInts, kOnes[0]).raw));
#endif
    return sum;
  }

  // A row of the excess is searched this many words at a time.
  static constexpr int64_t kStretch = 256;

  // A bit for each word that is not zero, among at most 64.
  static HWY_INLINE uint64_t marks_of(const Word* words, int64_t count) {
    uint64_t marks = 0;
    for_each_vector(count, [&](int64_t k, auto n) HWY_ATTR {
      std::array<std::uint8_t, 8> bytes;
      hn::StoreMaskBits(kInts, hn::Ne(load_words(words + k, n), zero()), bytes.data());
      std::conditional_t<kLanes == 8, std::uint8_t, std::uint16_t> bits = 0;
      std::memcpy(&bits, bytes.data(), sizeof bits);
      marks |= uint64_t{bits} << k;
    });
    return marks;
  }

  // Multiplies the words that are not zero, among `count`. `b` is the weights for the first. Where they lie cannot be
  // predicted, so one loop takes as many as it can.
  template <int kVectors>
  static HWY_INLINE void add_excess(const Word* words, int64_t count, const Word* b, int32_t* totals) {
    IntVec sums[kVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::Load(kInts, totals + v * kLanes);
    for (; count > 0; count -= 64, words += 64, b += 64 * kVectors * kLanes) {
      for (uint64_t marks = marks_of(words, std::min<int64_t>(count, 64)); marks != 0; marks &= marks - 1) {
        const int64_t k = std::countr_zero(marks);
        const IntVec x = broadcast(words + k);
        const Word* const row = opaque(b + k * kVectors * kLanes);
        REDPOLL_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[v] = accumulate(sums[v], x, weights(row + v * kLanes));
      }
    }
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[v], kInts, totals + v * kLanes);
  }

  // Returns false, and leaves the block alone, if these rows have no excess.
  template <int kVectors>
  static HWY_NOINLINE bool sum_excess(int32_t* block, const Panel& p, int64_t first_row, int64_t rows) {
    bool has_any = false;
    for (int64_t tap = 0; tap < p.taps; ++tap) {
      for (int64_t done = 0; done < p.k; done += kStretch) {
        const auto* start = static_cast<const Word*>(p.a) + p.excess + p.tap_offsets[tap] + done;
        const Word* b = static_cast<const Word*>(p.weights) + (tap * p.k + done) * kVectors * kLanes;
        const int64_t count = std::min(kStretch, p.k - done);
        std::array<const Word*, kMR> words;
        REDPOLL_UNROLL
        for (int64_t row = 0; row < kMR; ++row) words[row] = start + p.row_offsets[first_row + std::min(row, rows - 1)];
        IntVec any[kMR];
        REDPOLL_UNROLL
        for (IntVec& bits : any) bits = zero();
        for_each_vector(count, [&](int64_t k, auto n) HWY_ATTR {
          REDPOLL_UNROLL
          for (int row = 0; row < kMR; ++row) any[row] = hn::Or(any[row], load_words(words[row] + k, n));
        });
        unsigned marks = 0;
        REDPOLL_UNROLL
        for (int row = 0; row < kMR; ++row) marks |= (hn::AllTrue(kInts, hn::Eq(any[row], zero())) ? 0U : 1U) << row;
        for (marks &= (1U << rows) - 1; marks != 0; marks &= marks - 1) {
          if (!std::exchange(has_any, true)) {
            REDPOLL_UNROLL
            for (int i = 0; i < kMR * kVectors; ++i) hn::Store(zero(), kInts, block + i * kLanes);
          }
          const int row = std::countr_zero(marks);
          add_excess<kVectors>(words[row], count, b, block + row * kVectors * kLanes);
        }
      }
    }
    return has_any;
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void start(IntVec (*sums)[kVectors], const Results& to, int64_t row, const Panel& panel) {
    alignas(64) int32_t block[kMR * kVectors * kLanes];
    const bool has_excess = sum_excess<kVectors>(block, panel, row, kRows);
    Integers::start<kRows>(sums, to, row, panel);
    if (!has_excess) return;
    REDPOLL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] += hn::Load(kInts, block + i * kLanes);
  }
};
#endif

}  // namespace

#if REDPOLL_X86_VECTORS
void gemm_u8s8_clipped(const Panel& panel, const Requantization& requantization) {
  multiply_panel<Clipped>(panel, {requantization, panel});
}
#endif

void gemm_s16(const Panel& panel, const Requantization& requantization) {
  multiply_panel<Pairs>(panel, {requantization, panel});
}

#if REDPOLL_HAS_DOTS
void gemm_u8s8(const Panel& panel, const Requantization& requantization) {
  multiply_panel<Quads>(panel, {requantization, panel});
}
#endif

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
