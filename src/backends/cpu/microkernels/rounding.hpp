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

/// The constants of a Requantization that are the same in all columns, in registers.
class Rounding {
 public:
  HWY_INLINE Rounding(Bounds bounds, std::int32_t zero)
      : low_(splat(bounds.low)),
        high_(splat(bounds.high)),
        zero_(hn::Set(kInts, zero - std::bit_cast<std::int32_t>(kRounder))) {}
  HWY_INLINE explicit Rounding(const Requantization& to) : Rounding(to.bounds, to.zero) {}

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

/// Clamps floats, rounds them to even, adds a zero point and stores them as bytes. The bounds must keep them in range.
class ByteWriter {
 public:
#if REDPOLL_X86_VECTORS
  // The saturating packs do the lower bound, once it has been subtracted, for several vectors at a time.
  HWY_INLINE ByteWriter(Bounds bounds, std::int32_t zero)
      : high_(splat(bounds.high)),
        low_(pack(nearest(splat(bounds.low)), nearest(splat(bounds.low)))),
        least_(hn::TableLookupBytes(hn::BitCast(kOctets, nearest(splat(bounds.low)) + hn::Set(kInts, zero)),
                                    hn::Zero(kOctets))) {}

  /// Up to a tile's row. Only the last vector may be short, and not with AVX2.
  template <int kVectors>
  HWY_INLINE void operator()(const Vec (&v)[kVectors], std::uint8_t* to, [[maybe_unused]] int64_t count) const {
    const auto above_low = [&](int i) HWY_ATTR {
      return hn::SaturatedSub(
          pack(nearest(at_most(v[i], high_)), nearest(at_most(v[std::min(i + 1, kVectors - 1)], high_))), low_);
    };
    const auto first = above_low(0);
    // Packs work within each 16 bytes, so the words are put in order afterwards.
#if HWY_TARGET == HWY_AVX3
    const auto second = above_low(kVectors > 2 ? 2 : 0);
    const __m512i bytes =
        _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
                                 _mm512_add_epi8(_mm512_packus_epi16(first.raw, second.raw), least_.raw));
    const uint64_t mask = ~uint64_t{0} >> (64 - count);
    if (kVectors == 1) _mm_mask_storeu_epi8(to, mask, _mm512_castsi512_si128(bytes));
    if (kVectors == 2) _mm256_mask_storeu_epi8(to, mask, _mm512_castsi512_si256(bytes));
    if (kVectors > 2) _mm512_mask_storeu_epi8(to, mask, bytes);
#else
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_add_epi8(_mm256_packus_epi16(first.raw, first.raw), least_.raw),
                                    _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
    std::memcpy(to, &bytes, kVectors * kLanes);
#endif
  }

 private:
  using Shorts = hn::Vec<hn::ScalableTag<std::int16_t>>;

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE IntVec nearest(Vec v) { return {_mm512_cvtps_epi32(v.raw)}; }
  static HWY_INLINE Shorts pack(IntVec a, IntVec b) { return {_mm512_packs_epi32(a.raw, b.raw)}; }
#else
  static HWY_INLINE IntVec nearest(Vec v) { return {_mm256_cvtps_epi32(v.raw)}; }
  static HWY_INLINE Shorts pack(IntVec a, IntVec b) { return {_mm256_packs_epi32(a.raw, b.raw)}; }
#endif

  Vec high_;
  Shorts low_;
  hn::Vec<hn::ScalableTag<std::uint8_t>> least_;
#else
  HWY_INLINE ByteWriter(Bounds bounds, std::int32_t zero) : rounding_(bounds, zero) {}

  template <int kVectors>
  HWY_INLINE void operator()(const Vec (&v)[kVectors], std::uint8_t* to, int64_t count) const {
    REDPOLL_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      store_low_bits(rounding_.stored(rounding_.clamped(v[i])), to + i * kLanes,
                     i + 1 < kVectors ? kLanes : count - i * kLanes);
    }
  }

 private:
  Rounding rounding_;
#endif
};

HWY_INLINE IntVec load_bytes(const std::uint8_t* from, int64_t count) {
  constexpr Narrow<std::uint8_t> kNarrow;
  if (count >= kLanes) return hn::PromoteTo(kInts, hn::LoadU(kNarrow, from));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(kNarrow, count), kNarrow, from));
#else
  std::array<std::uint8_t, kLanes> lanes{};
  std::copy_n(from, count, lanes.data());
  return hn::PromoteTo(kInts, hn::LoadU(kNarrow, lanes.data()));
#endif
}

/// An Addition, up to its bounds.
class Adding {
 public:
  HWY_INLINE explicit Adding(const Addition& addition)
      : scale_(splat(addition.scale)),
        other_scale_(splat(addition.other_scale)),
        as_float_(hn::Set(kInts, std::bit_cast<std::int32_t>(kRounder) + flip_of(addition))),
        origin_(splat(kRounder + static_cast<float>(addition.other_zero + flip_of(addition)))) {}

  HWY_INLINE Vec operator()(Vec own, const std::uint8_t* other, int64_t count) const {
    // A byte in the low bits of kRounder adds its value.
    const Vec centered = hn::BitCast(kFloats, hn::Xor(load_bytes(other, count), as_float_)) - origin_;
    return whole(own) * scale_ + centered * other_scale_;
  }

 private:
  static HWY_INLINE int flip_of(const Addition& addition) { return addition.other_dtype == DType::kInt8 ? 128 : 0; }

  Vec scale_;
  Vec other_scale_;
  IntVec as_float_;
  Vec origin_;
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
