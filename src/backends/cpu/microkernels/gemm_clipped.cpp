// Exact products of bytes on x86 without VNNI. See Microkernels::clip_rows.
#include <bit>
#include <utility>

#include "backends/cpu/microkernels/integer_tiles.hpp"

#if REDPOLL_X86_VECTORS
HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

constexpr hn::ScalableTag<std::uint16_t> kPairs;
constexpr hn::ScalableTag<std::int16_t> kSignedPairs;
constexpr hn::ScalableTag<std::uint8_t> kOctets;
constexpr hn::ScalableTag<uint64_t> kTwoWords;
using Octets = hn::Vec<decltype(kOctets)>;

// What four inputs may add up to. Centered ones meet weights of up to 255, and each sign has a sum of its own.
constexpr int kMaxSum = 256;
constexpr int kMaxCenteredSum = 127;

// The instructions are spelt out because g++ 12 copies or spills the sums around their intrinsics. They also keep their
// order, on which it depends how evenly they spread over the processor's units.
template <bool kIsCentered = false>
HWY_INLINE IntVec multiply_bytes(IntVec x, IntVec w) {
  IntVec pairs;
  asm volatile("vpmaddubsw %2, %1, %0"
               : "=v"(pairs.raw)
               : "v"((kIsCentered ? w : x).raw), "v"((kIsCentered ? x : w).raw));
  return pairs;
}

HWY_INLINE IntVec join_pairs(IntVec pairs) {
  alignas(64) static constexpr auto kOnes = [] {
    std::array<int32_t, kLanes> ones;
    ones.fill(0x10001);
    return ones;
  }();
  asm volatile("vpmaddwd %1, %0, %0" : "+v"(pairs.raw) : "m"(kOnes));
  return pairs;
}

HWY_INLINE IntVec add_int32(IntVec x, IntVec y) {
  asm volatile("vpaddd %1, %0, %0" : "+v"(x.raw) : "v"(y.raw));
  return x;
}

HWY_INLINE IntVec add_int16(IntVec x, IntVec y) {
  asm volatile("vpaddw %1, %0, %0" : "+v"(x.raw) : "v"(y.raw));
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

// Not zero for each word that could overflow: an even one by itself, and an odd one with the one before it.
HWY_INLINE IntVec overflow_of(Octets magnitudes, int most) {
  const auto own = hn::BitCast(kTwoWords, multiply_bytes(hn::BitCast(kInts, magnitudes), each_byte(1)));
  return hn::BitCast(kInts, hn::SaturatedSub(hn::BitCast(kPairs, own + hn::ShiftLeft<32>(own)), hn::Set(kPairs, most)));
}

// A bit for each word of a vector that is excess.
template <bool kIsCentered>
HWY_INLINE uint64_t excess_bits(const Word* words, Octets center) {
  const Octets x = hn::BitCast(kOctets, load_words(words, kLanes));
  const IntVec over = kIsCentered ? hn::Or(overflow_of(hn::SaturatedSub(x, center), kMaxCenteredSum),
                                           overflow_of(hn::SaturatedSub(center, x), kMaxCenteredSum))
                                  : overflow_of(x, kMaxSum);
  std::array<std::uint8_t, 8> bytes;
  hn::StoreMaskBits(kInts, hn::Gt(over, hn::Zero(kInts)), bytes.data());
  return kLanes == 8 ? bytes[0] : bytes[0] | bytes[1] << 8;
}

// A word that could overflow by itself is split, and each part has one byte of each pair.
HWY_INLINE Excess* list_word(std::uint32_t word, std::uint32_t place, Excess* next) {
  const std::uint32_t sums = (word & 0x00FF00FF) + (word >> 8 & 0x00FF00FF);
  const bool splits = (sums & 0x01000100) != 0;
  next[0] = {splits ? word & 0x00FF00FF : word, place};
  next[kClippedMR] = {word & 0xFF00FF00, place};
  return next + (splits ? 2 : 1) * kClippedMR;
}

// If it could overflow by itself, each part has at most 64 of each byte's distance from the center.
HWY_INLINE Excess* list_centered_word(std::uint32_t word, std::uint8_t center, std::uint32_t place, Excess* next) {
  const __m128i middle = _mm_set1_epi8(static_cast<char>(center));
  const __m128i x = _mm_cvtsi32_si128(static_cast<int>(word));
  __m128i above = _mm_subs_epu8(x, middle);
  __m128i below = _mm_subs_epu8(middle, x);
  const __m128i sums = _mm_maddubs_epi16(_mm_unpacklo_epi32(above, below), _mm_set1_epi8(1));
  const __m128i most = _mm_set1_epi8((_mm_cvtsi128_si64(sums) & 0x0180018001800180) == 0 ? 127 : 64);
  do {
    const __m128i part = _mm_sub_epi8(_mm_min_epu8(above, most), _mm_min_epu8(below, most));
    *next = {static_cast<std::uint32_t>(_mm_cvtsi128_si32(part)), place};
    next += kClippedMR;
    above = _mm_subs_epu8(above, most);
    below = _mm_subs_epu8(below, most);
  } while (_mm_cvtsi128_si32(_mm_or_si128(above, below)) != 0);
  return next;
}

// What the 128 in each weight adds to a row's results, negated.
HWY_INLINE int32_t offset_of_row(const Word* words, int64_t k, std::uint8_t center) {
  IntVec sums = hn::Zero(kInts);
  for_each_vector(k, [&](int64_t i, auto n) HWY_ATTR {
    sums += hn::BitCast(kInts, hn::SumsOf8(hn::BitCast(kOctets, load_words(words + i, n))));
  });
  return static_cast<int32_t>(128 * (4 * k * center - hn::GetLane(hn::SumOfLanes(kInts, sums))));
}

template <bool kIsCentered>
HWY_NOINLINE bool clip(const Panel& p, const ClippedRows rows, int64_t limit) {
  constexpr int64_t kStretch = 64 / kClippedMR;  // The words of each row that one mask covers.
  const int64_t k = rows.k;
  Excess* listed = rows.excess;
  for (int64_t first = 0; first < p.m; first += kClippedMR) {
    Word* const tile = static_cast<Word*>(rows.words) + first * k;
    ClippedTile& header = rows.tiles[first / kClippedMR];
    std::array<Excess*, kClippedMR> ends;
    for (int64_t r = 0; r < kClippedMR; ++r) {
      ends[r] = listed + r;
      gather_row(p, std::min(first + r, p.m - 1), each_byte(rows.flip), tile + r * k);
      if (kIsCentered) header.offsets[r] = offset_of_row(tile + r * k, k, rows.center);
    }
    for (int64_t start = 0; start < k; start += kStretch) {
      const uint64_t inside = (uint64_t{1} << std::min(kStretch, k - start)) - 1;
      uint64_t marks = 0;
      REDPOLL_UNROLL
      for (int64_t i = 0; i < 64; i += kLanes) {
        const Word* const words = tile + i / kStretch * k + start + i % kStretch;
        marks |= excess_bits<kIsCentered>(words, hn::Set(kOctets, rows.center)) << i;
      }
      for (marks &= inside * 0x0001000100010001; marks != 0; marks &= marks - 1) {
        const int bit = std::countr_zero(marks);
        const int64_t column = start + bit % kStretch;
        const auto nothing = std::bit_cast<Word>(rows.center * 0x01010101U);
        const auto word = std::bit_cast<std::uint32_t>(std::exchange(tile[bit / kStretch * k + column], nothing));
        const auto place = static_cast<std::uint32_t>(column);
        Excess*& next = ends[bit / kStretch];
        next = kIsCentered ? list_centered_word(word, rows.center, place, next) : list_word(word, place, next);
      }
    }
    auto* const bytes = reinterpret_cast<std::uint8_t*>(tile);
    for (int64_t i = 0; kIsCentered && i < kClippedMR * k * kWordBytes; i += kLanes * kWordBytes)
      hn::StoreU(hn::LoadU(kOctets, bytes + i) - hn::Set(kOctets, rows.center), kOctets, bytes + i);
    listed += (std::ranges::max(ends) - listed) / kClippedMR * kClippedMR;
    for (Excess* next : ends) {
      for (; next < listed; next += kClippedMR) *next = {};
    }
    header.excess_end = static_cast<int32_t>(listed - rows.excess);
    // It gives up early where the first rows show that it will.
    if ((listed - rows.excess) * p.m > limit * std::min(p.m, first + 4 * kClippedMR)) return false;
  }
  return true;
}

// For an excess word, and for the last one of an odd K, which has no partner.
template <int kVectors, bool kIsCentered>
HWY_INLINE void multiply_one_word(IntVec* sums, const void* word, const Word* b) {
  const IntVec x = broadcast_word(word);
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v)
    sums[v] = add_int32(sums[v], join_pairs(multiply_bytes<kIsCentered>(x, Integers::weights(b + v * kLanes))));
}

// Of all the orders that fit the registers of AVX2, this one is the fastest on Zen 3.
template <int kVectors, bool kIsCentered>
HWY_INLINE void multiply_two_words(IntVec (*sums)[kVectors], const Word* a, int64_t stride, const Word* b) {
  constexpr auto kMultiply = multiply_bytes<kIsCentered>;
  IntVec first[kVectors];
  IntVec second[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    first[v] = Integers::weights(b + v * kLanes);
    second[v] = Integers::weights(b + (kVectors + v) * kLanes);
  }
  REDPOLL_UNROLL
  for (int r = 0; r < kClippedMR; ++r) {
    const IntVec y = broadcast_word(a + r * stride + 1);
    const IntVec x = broadcast_word(a + r * stride);
    const IntVec leading = kMultiply(x, first[0]);
    IntVec pairs = add_int16(leading, kMultiply(y, second[0]));
    REDPOLL_UNROLL
    for (int v = 1; v < kVectors; ++v) {
      const IntVec of_y = kMultiply(y, second[v]);
      const IntVec of_x = kMultiply(x, first[v]);
      const IntVec joined = join_pairs(pairs);
      pairs = add_int16(of_x, of_y);
      sums[r][v - 1] = add_int32(sums[r][v - 1], joined);
    }
    sums[r][kVectors - 1] = add_int32(sums[r][kVectors - 1], join_pairs(pairs));
  }
}

template <int kVectors, bool kIsCentered>
HWY_NOINLINE void multiply_clipped(const Panel& p, const ClippedRows& rows, const Results& to) {
  if constexpr (kVectors > 1) {
    if (p.n <= (kVectors - 1) * kLanes) return multiply_clipped<kVectors - 1, kIsCentered>(p, rows, to);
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
    Integers::start<kClippedMR>(sums, to, opaque(row), p);
    const ClippedTile& header = rows.tiles[row / kClippedMR];
    REDPOLL_UNROLL
    for (int i = 0; i < (kIsCentered ? kClippedMR * kVectors : 0); ++i)
      sums[i / kVectors][i % kVectors] += hn::Set(kInts, header.offsets[i / kVectors]);
    for (const Excess* const last = rows.excess + header.excess_end; excess != last; excess += kClippedMR) {
      REDPOLL_UNROLL
      for (int r = 0; r < kClippedMR; ++r)
        multiply_one_word<kVectors, kIsCentered>(sums[r], &excess[r].word, b + excess[r].place * kWidth);
    }
    for (const Word* const end = a + k - 1; a < end; a += 2, b += 2 * kWidth, ahead += step) {
      __builtin_prefetch(ahead, 0, 2);
      multiply_two_words<kVectors, kIsCentered>(sums, a, k, b);
    }
    if (k % 2 != 0) {
      REDPOLL_UNROLL
      for (int r = 0; r < kClippedMR; ++r) multiply_one_word<kVectors, kIsCentered>(sums[r], a + r * k, b);
    }
    if (row + kClippedMR <= p.m) {
      Integers::finish<kClippedMR>(sums, to, opaque(row), p);
      continue;
    }
    alignas(64) int32_t block[kClippedMR * kWidth];
    put_tile<kClippedMR>(sums, block, kWidth, [](IntVec sum, int, int32_t* at) HWY_ATTR { hn::Store(sum, kInts, at); });
    requantize_totals(block, kWidth, row, p.m - row, p.n, to);
  }
}

}  // namespace

bool clip_rows(const Panel& panel, const ClippedRows& rows, int64_t limit) {
  return (rows.center != 0 ? clip<true> : clip<false>)(panel, rows, limit);
}

void gemm_u8s8_clipped(const Panel& panel, const ClippedRows& rows, const Requantization& requantization) {
  (rows.center != 0 ? multiply_clipped<kTileVectors, true>
                    : multiply_clipped<kTileVectors, false>)(panel, rows, {requantization, panel});
}

void widen_rows(const Panel& p, const ClippedRows& rows) {
  const int64_t k = rows.k;
  const auto center = hn::Set(kPairs, rows.center);
  auto* wide = static_cast<Word*>(rows.words);
  for (int64_t row = 0; row < p.m; ++row, wide += 2 * k) {
    gather_row(p, row, each_byte(rows.flip), wide);
    for_each_vector(k, [&](int64_t i, auto n) HWY_ATTR {
      const auto pairs = hn::BitCast(kPairs, load_words(wide + i, n));
      store(hn::BitCast(kFloats, hn::And(pairs, hn::Set(kPairs, 0xFF)) - center), reinterpret_cast<float*>(wide + i),
            n);
      store(hn::BitCast(kFloats, hn::ShiftRight<8>(pairs) - center), reinterpret_cast<float*>(wide + k + i));
    });
  }
}

void widen_panel(const Word* panel, int64_t words, std::uint8_t flip, Word* wide) {
  for (int64_t i = 0; i < words; i += kLanes) {
    const auto pairs = hn::BitCast(kSignedPairs, hn::Xor(load_words(panel + i, kLanes), each_byte(flip)));
    store(hn::BitCast(kFloats, hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs))), reinterpret_cast<float*>(wide + i));
    store(hn::BitCast(kFloats, hn::ShiftRight<8>(pairs)), reinterpret_cast<float*>(wide + words + i));
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
#endif
