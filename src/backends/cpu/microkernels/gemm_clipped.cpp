// Exact products of bytes on x86 without VNNI. See Microkernels::clip_rows.
#include <bit>
#include <utility>

#include "backends/cpu/microkernels/integer_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
#if REDPOLL_X86_VECTORS
namespace {

constexpr hn::ScalableTag<std::uint16_t> kPairs;
constexpr hn::ScalableTag<std::int16_t> kSignedPairs;
constexpr int kMaxSum = 256;

// The instructions are spelt out because g++ 12 copies or spills the sums around their intrinsics.
HWY_INLINE IntVec multiply_bytes(IntVec x, IntVec w) {
  IntVec pairs;
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs.raw) : "v"(x.raw), "v"(w.raw));
  return pairs;
}

HWY_INLINE IntVec add_pairs(IntVec sum, IntVec pairs) {
  alignas(64) static constexpr auto kOnes = [] {
    std::array<int32_t, kLanes> ones;
    ones.fill(0x10001);
    return ones;
  }();
  asm("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "+v"(pairs.raw) : "m"(kOnes));
  return sum;
}

HWY_INLINE IntVec add_int16(IntVec x, IntVec y) {
  asm("vpaddw %1, %0, %0" : "+v"(x.raw) : "v"(y.raw));
  return x;
}

// Copies one row of the left operand into dense words, and calls it uint8. Up to a vector after them is overwritten.
HWY_INLINE void gather_row(const Panel& p, int64_t row, IntVec flip, Word* words) {
  const int64_t length = p.k;
  for (int64_t tap = 0; tap < p.taps; ++tap, words += length) {
    const Word* const source = static_cast<const Word*>(p.a) + p.tap_offsets[tap] + p.row_offsets[row];
    for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR {
      hn::StoreU(hn::Xor(load_words(source + i, n), flip), kInts, reinterpret_cast<int32_t*>(words + i));
    });
  }
}

HWY_INLINE IntVec each_byte(std::uint8_t value) { return hn::BitCast(kInts, hn::Set(kPairs, value * 0x101)); }

// A bit for each word that could overflow: an even one by itself, and an odd one with the one before it.
HWY_INLINE unsigned excess_bits(IntVec words) {
  const auto own = hn::BitCast(hn::ScalableTag<uint64_t>(), multiply_bytes(words, each_byte(1)));
  const auto over = hn::SaturatedSub(hn::BitCast(kPairs, own + hn::ShiftLeft<32>(own)), hn::Set(kPairs, kMaxSum));
  std::array<std::uint8_t, 8> bytes;
  hn::StoreMaskBits(kInts, hn::Gt(hn::BitCast(kInts, over), hn::Zero(kInts)), bytes.data());
  return kLanes == 8 ? bytes[0] : bytes[0] | bytes[1] << 8;
}

template <int kVectors>
HWY_INLINE void sum_excess(const Excess* first, const Excess* last, const Word* weights, int32_t* totals) {
  REDPOLL_UNROLL
  for (int i = 0; i < kClippedMR * kVectors; ++i) hn::Store(hn::Zero(kInts), kInts, totals + i * kLanes);
  for (; first != last; ++first) {
    const IntVec x = broadcast_word(&first->word);
    const Word* const row = weights + first->place / kClippedMR * (kVectors * kLanes);
    int32_t* const sums = totals + first->place % kClippedMR * (kVectors * kLanes);
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const IntVec pairs = multiply_bytes(x, Integers::weights(row + v * kLanes));
      hn::Store(add_pairs(hn::Load(kInts, sums + v * kLanes), pairs), kInts, sums + v * kLanes);
    }
  }
}

// The last word of an odd K has no partner.
template <int kVectors, bool kIsPaired>
HWY_INLINE void multiply_words(IntVec (*sums)[kVectors], const Word* a, int64_t stride, const Word* b) {
  IntVec first[kVectors];
  IntVec second[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    first[v] = Integers::weights(b + v * kLanes);
    if (kIsPaired) second[v] = Integers::weights(b + (kVectors + v) * kLanes);
  }
  REDPOLL_UNROLL
  for (int r = 0; r < kClippedMR; ++r) {
    IntVec pairs[kVectors];
    const IntVec x = broadcast_word(a + r * stride);
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) pairs[v] = multiply_bytes(x, first[v]);
    if constexpr (kIsPaired) {
      const IntVec y = broadcast_word(a + r * stride + 1);
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) pairs[v] = add_int16(pairs[v], multiply_bytes(y, second[v]));
    }
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = add_pairs(sums[r][v], pairs[v]);
  }
}

template <int kVectors>
HWY_NOINLINE void multiply_clipped(const Panel& p, const ClippedRows& rows, const Results& to) {
  if constexpr (kVectors > 1) {
    if (p.n <= (kVectors - 1) * kLanes) return multiply_clipped<kVectors - 1>(p, rows, to);
  }
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t k = rows.k;
  const auto* ahead = static_cast<const char*>(p.upcoming);
  const int64_t step = div_up(2 * kWidth * kWordBytes, div_up(p.m, kClippedMR));
  const Excess* excess = rows.excess;
  for (int64_t row = 0; row < p.m; row += kClippedMR) {
    IntVec sums[kClippedMR][kVectors];
    const auto* b = static_cast<const Word*>(p.weights);
    const Word* a = static_cast<const Word*>(rows.words) + row * k;
    alignas(64) int32_t block[kClippedMR * kWidth];
    const Excess* const last = rows.excess + rows.excess_ends[row / kClippedMR];
    sum_excess<kVectors>(std::exchange(excess, last), last, b, block);
    Integers::start<kClippedMR>(sums, to, opaque(row), p);
    for (const Word* const end = a + k - 1; a < end; a += 2, b += 2 * kWidth, ahead += step) {
      __builtin_prefetch(ahead, 0, 2);
      multiply_words<kVectors, true>(sums, a, k, b);
    }
    if (k % 2 != 0) multiply_words<kVectors, false>(sums, a, k, b);
    REDPOLL_UNROLL
    for (int i = 0; i < kClippedMR * kVectors; ++i)
      sums[i / kVectors][i % kVectors] += hn::Load(kInts, opaque(block) + i * kLanes);
    if (row + kClippedMR <= p.m) {
      Integers::finish<kClippedMR>(sums, to, opaque(row), p);
      continue;
    }
    put_tile<kClippedMR>(sums, block, kWidth, [](IntVec sum, int, int32_t* at) HWY_ATTR { hn::Store(sum, kInts, at); });
    requantize_totals(block, kWidth, row, p.m - row, p.n, to);
  }
}

}  // namespace

bool clip_rows(const Panel& p, std::uint8_t flip, const ClippedRows& rows, int64_t limit) {
  constexpr int64_t kStretch = 64 / kClippedMR;  // The words of each row that one mask covers.
  const int64_t k = rows.k;
  Excess* next = rows.excess;
  for (int64_t first = 0; first < p.m; first += kClippedMR) {
    Word* const tile = static_cast<Word*>(rows.words) + first * k;
    for (int64_t r = 0; r < kClippedMR; ++r) gather_row(p, std::min(first + r, p.m - 1), each_byte(flip), tile + r * k);
    for (int64_t start = 0; start < k; start += kStretch) {
      uint64_t marks = 0;
      REDPOLL_UNROLL
      for (int64_t i = 0; i < 64; i += kLanes) {
        const Word* const words = tile + i / kStretch * k + start + i % kStretch;
        marks |= uint64_t{excess_bits(load_words(words, kLanes))} << i;
      }
      marks &= ((uint64_t{1} << std::min(kStretch, k - start)) - 1) * 0x0001000100010001;
      for (; marks != 0; marks &= marks - 1) {
        const int bit = std::countr_zero(marks);
        const int64_t column = start + bit % kStretch;
        const auto word = std::bit_cast<std::uint32_t>(std::exchange(tile[bit / kStretch * k + column], Word{}));
        const auto place = static_cast<std::uint32_t>(column * kClippedMR + bit / kStretch);
        // A word that could overflow by itself is split, and each part has one byte of each pair.
        const std::uint32_t sums = (word & 0x00FF00FF) + (word >> 8 & 0x00FF00FF);
        const bool splits = (sums & 0x01000100) != 0;
        next[0] = {splits ? word & 0x00FF00FF : word, place};
        next[1] = {word & 0xFF00FF00, place};
        next += splits ? 2 : 1;
      }
    }
    rows.excess_ends[first / kClippedMR] = static_cast<int32_t>(next - rows.excess);
    // It gives up early where the first rows show that it will.
    if ((next - rows.excess) * p.m > limit * std::min(p.m, first + 4 * kClippedMR)) return false;
  }
  return true;
}

void gemm_u8s8_clipped(const Panel& panel, const ClippedRows& rows, const Requantization& requantization) {
  multiply_clipped<kTileVectors>(panel, rows, {requantization, panel});
}

void widen_rows(const Panel& p, std::uint8_t flip, Word* rows) {
  const int64_t k = p.taps * p.k;
  for (int64_t row = 0; row < p.m; ++row, rows += 2 * k) {
    gather_row(p, row, each_byte(flip), rows);
    for_each_vector(k, [&](int64_t i, auto n) HWY_ATTR {
      const auto pairs = hn::BitCast(kPairs, load_words(rows + i, n));
      store(hn::BitCast(kFloats, hn::And(pairs, hn::Set(kPairs, 0xFF))), reinterpret_cast<float*>(rows + i), n);
      store(hn::BitCast(kFloats, hn::ShiftRight<8>(pairs)), reinterpret_cast<float*>(rows + k + i));
    });
  }
}

void widen_panel(const Word* panel, int64_t words, Word* wide) {
  for (int64_t i = 0; i < words; i += kLanes) {
    const auto pairs = hn::BitCast(kSignedPairs, load_words(panel + i, kLanes));
    store(hn::BitCast(kFloats, hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs))), reinterpret_cast<float*>(wide + i));
    store(hn::BitCast(kFloats, hn::ShiftRight<8>(pairs)), reinterpret_cast<float*>(wide + words + i));
  }
}
#endif
}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
