// From integer sums to stored integers. See Requantization.
#pragma once

#include <bit>

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Adding this rounds a small float to an integer, which is then in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

HWY_INLINE Vec whole(Vec v) { return v + splat(kRounder) - splat(kRounder); }

HWY_INLINE IntVec low_bits_of(Vec v) { return hn::BitCast(kInts, v + splat(kRounder)); }

template <class T>
HWY_INLINE void store_low_bits(IntVec v, T* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(T) == 1)
    return _mm512_mask_cvtepi32_storeu_epi8(to, count >= kLanes ? 0xFFFF : hn::FirstN(kInts, count).raw, v.raw);
#endif
  const auto bits = hn::BitCast(Narrow<std::uint32_t>(), v);
  std::array<T, kLanes> lanes;
  T* const all = count >= kLanes ? to : lanes.data();
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(bits, Narrow<T>(), all);
  } else {
    hn::StoreU(hn::TruncateTo(Narrow<T>(), bits), Narrow<T>(), all);
  }
  if (count < kLanes) std::copy_n(lanes.data(), count, to);
}

/// The low bytes of two whole vectors, one after the other.
HWY_INLINE void store_bytes(IntVec first, IntVec second, std::uint8_t* to) {
#if HWY_TARGET == HWY_AVX2
  // Each half of a vector is shuffled by itself, and then the four words are put in order.
  const __m256i low_bytes = _mm256_set1_epi32(0x0C080400);
  const __m256i words =
      _mm256_blend_epi32(_mm256_shuffle_epi8(first.raw, low_bytes), _mm256_shuffle_epi8(second.raw, low_bytes), 0xAA);
  const __m128i ordered = _mm_unpacklo_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), ordered);
#else
  store_low_bits(first, to, kLanes);
  store_low_bits(second, to + kLanes, kLanes);
#endif
}

/// The constants of a Requantization that are the same in all columns, in registers.
class Rounding {
 public:
  HWY_INLINE explicit Rounding(const Requantization& to)
      : low_(splat(to.bounds.low)),
        high_(splat(to.bounds.high)),
        zero_(hn::Set(kInts, to.zero - std::bit_cast<std::int32_t>(kRounder))) {}

  HWY_INLINE Vec clamped(Vec v) const { return clamp(v, low_, high_); }
  HWY_INLINE Vec scaled(IntVec total, Vec multiplier) const {
    return clamped(hn::ConvertTo(kFloats, total) * multiplier);
  }

  /// In the low bits.
  HWY_INLINE IntVec stored(Vec v) const { return low_bits_of(v) + zero_; }

 private:
  Vec low_;
  Vec high_;
  IntVec zero_;
};

HWY_INLINE IntVec load_bytes(const std::uint8_t* from, int64_t count) {
  constexpr Narrow<std::uint8_t> kBytes;
  if (count >= kLanes) return hn::PromoteTo(kInts, hn::LoadU(kBytes, from));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(kBytes, count), kBytes, from));
#else
  std::array<std::uint8_t, kLanes> lanes{};
  std::copy_n(from, count, lanes.data());
  return hn::PromoteTo(kInts, hn::LoadU(kBytes, lanes.data()));
#endif
}

/// The same of an Addition.
class Adding {
 public:
  HWY_INLINE explicit Adding(const Addition& addition)
      : addition_(addition), flip_(addition.other_dtype == DType::kInt8 ? 128 : 0) {}

  HWY_INLINE Vec operator()(Vec own, const std::uint8_t* other, int64_t count) const {
    const IntVec centered =
        hn::Xor(load_bytes(other, count), hn::Set(kInts, flip_)) - hn::Set(kInts, addition_.other_zero + flip_);
    return clamp(whole(own) * splat(addition_.scale) + hn::ConvertTo(kFloats, centered) * splat(addition_.other_scale),
                 addition_.bounds.low, addition_.bounds.high);
  }

 private:
  Addition addition_;
  std::int32_t flip_;
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
