// Reading weights where the file has them: each column of the right operand is one run of bytes along K.
//
// Loads transpose, so a vector still holds one word of each of several columns, as it does from a packed panel.
#pragma once

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Sixteen bytes of each column.
using FourWords = IntVec[4];

/// kLanes columns, `stride` bytes apart. Offsets count bytes from the present place, and nothing need be aligned.
struct ColumnsAt {
  /// A column's address is one of a few pointers plus one of a few steps. Left to itself, g++ works out each of them.
  HWY_INLINE ColumnsAt(const std::byte* at, int64_t stride) : steps{0, stride, opaque(2 * stride), opaque(3 * stride)} {
    REDPOLL_UNROLL
    for (int i = 0; i < kQuads; ++i) quads[i] = at + 4 * i * stride;
  }

  HWY_INLINE void advance(int64_t bytes) {
    REDPOLL_UNROLL
    for (const std::byte*& quad : quads) quad = opaque(quad + bytes);
  }

  HWY_INLINE void read(int64_t offset, IntVec* words) const {
#if HWY_TARGET == HWY_SCALAR
    for (int i = 0; i < 4; ++i) words[i] = hn::Set(kInts, element<std::int32_t>(0, offset + i * kWordBytes));
#else
    const hn::RepartitionToWide<decltype(kInts)> pairs;
    FourWords rows;
    REDPOLL_UNROLL
    for (int i = 0; i < 4; ++i) rows[i] = every_fourth(kInts, i, offset);
    const auto low = [&](int i)
                         HWY_ATTR { return hn::BitCast(pairs, hn::InterleaveLower(kInts, rows[i], rows[i + 1])); };
    const auto high = [&](int i)
                          HWY_ATTR { return hn::BitCast(pairs, hn::InterleaveUpper(kInts, rows[i], rows[i + 1])); };
    words[0] = hn::BitCast(kInts, hn::InterleaveLower(pairs, low(0), low(2)));
    words[1] = hn::BitCast(kInts, hn::InterleaveUpper(pairs, low(0), low(2)));
    words[2] = hn::BitCast(kInts, hn::InterleaveLower(pairs, high(0), high(2)));
    words[3] = hn::BitCast(kInts, hn::InterleaveUpper(pairs, high(0), high(2)));
#endif
  }

  HWY_INLINE Vec float16(int64_t offset) const {
    std::array<std::uint16_t, kLanes> halves;
    REDPOLL_UNROLL
    for (int i = 0; i < kLanes; ++i) halves[i] = element<std::uint16_t>(i, offset);
    return load_float16(halves.data());
  }

  HWY_INLINE const std::byte* address(int column, int64_t offset) const {
    return quads[column / 4] + steps[column % 4] + offset;
  }

  template <class T>
  HWY_INLINE T element(int column, int64_t offset) const {
    T value;
    std::memcpy(&value, address(column, offset), sizeof value);
    return value;
  }

#if HWY_TARGET != HWY_SCALAR
  /// Sixteen bytes from a column, and from each fourth after it.
  template <class D>
  HWY_INLINE hn::Vec<D> every_fourth(D d, int column, int64_t offset) const {
    constexpr int64_t kCount = hn::MaxLanes(D());
    if constexpr (kCount == 4) {
      return hn::BitCast(
          d, hn::LoadU(hn::Full128<std::uint8_t>(), reinterpret_cast<const std::uint8_t*>(address(column, offset))));
    } else {
      return hn::Combine(d, every_fourth(hn::Half<D>(), column + kCount / 2, offset),
                         every_fourth(hn::Half<D>(), column, offset));
    }
  }
#endif

  static constexpr int kQuads = (kLanes + 3) / 4;

  const std::byte* quads[kQuads];
  int64_t steps[4];
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
