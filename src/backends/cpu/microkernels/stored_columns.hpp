// Reading weights where the file has them: each column of the right operand is one run of bytes along K.
//
// Loads transpose, so a vector still holds one word of each of several columns, as it does from a packed panel.
#pragma once

#include "backends/cpu/microkernels/compressed_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Sixteen bytes of each column.
using FourWords = IntVec[4];

/// kLanes columns, `stride` bytes apart. Offsets count bytes from `at`, and nothing need be aligned.
struct ColumnsAt {
  HWY_INLINE void read(int64_t offset, IntVec* words) const {
#if HWY_TARGET == HWY_SCALAR
    for (int i = 0; i < 4; ++i) words[i] = hn::Set(kInts, element<std::int32_t>(0, offset + i * kWordBytes));
#else
    const hn::RepartitionToWide<decltype(kInts)> pairs;
    FourWords rows;
    REDPOLL_UNROLL
    for (int i = 0; i < 4; ++i) rows[i] = every_fourth(kInts, at + offset + i * stride);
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

  /// One number of each column.
  template <class T>
  HWY_INLINE auto gather(int64_t offset) const {
    std::array<T, kLanes> lanes;
    REDPOLL_UNROLL
    for (int i = 0; i < kLanes; ++i) lanes[i] = element<T>(i, offset);
    return lanes;
  }

  HWY_INLINE Vec float16(int64_t offset) const { return load_float16(gather<std::uint16_t>(offset).data()); }

  template <class T>
  HWY_INLINE T element(int column, int64_t offset) const {
    T value;
    std::memcpy(&value, at + column * stride + offset, sizeof value);
    return value;
  }

#if HWY_TARGET != HWY_SCALAR
  /// Sixteen bytes from `first`, and from each fourth column after it.
  template <class D>
  HWY_INLINE hn::Vec<D> every_fourth(D d, const std::byte* first) const {
    constexpr int64_t kCount = hn::MaxLanes(D());
    if constexpr (kCount == 4) {
      return hn::BitCast(d, hn::LoadU(hn::Full128<std::uint8_t>(), reinterpret_cast<const std::uint8_t*>(first)));
    } else {
      return hn::Combine(d, every_fourth(hn::Half<D>(), first + kCount / 2 * stride),
                         every_fourth(hn::Half<D>(), first));
    }
  }
#endif

  const std::byte* at;
  int64_t stride;
};

/// A Format of compressed_tiles.hpp, for columns of floats.
template <DType kType>
struct StoredFloats {
  static constexpr int kPerWord = kType == DType::kFloat32 ? 1 : 2;
  static constexpr int64_t kBytes = kWordBytes / kPerWord;

  static int64_t column_bytes(const PanelLayout& /*layout*/, int64_t k) { return k * kBytes; }

  static HWY_INLINE Vec decode(IntVec word, int half) {
    if (kType == DType::kFloat32) return hn::BitCast(kFloats, word);
    const IntVec low = half == 0 ? word : hn::ShiftRight<16>(word);
    if (kType == DType::kBFloat16) return hn::BitCast(kFloats, hn::ShiftLeft<16>(low));
    std::array<std::uint16_t, kLanes> halves;
    hn::StoreU(hn::TruncateTo(Narrow<std::uint16_t>(), hn::BitCast(Narrow<std::uint32_t>(), low)),
               Narrow<std::uint16_t>(), halves.data());
    return load_float16(halves.data());
  }

  template <class Body>
  static HWY_INLINE void visit(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t last,
                               const Body& body) {
    const int64_t stride = layout.k * kBytes;
    const auto columns = [&](int v) { return ColumnsAt{panel + v * kLanes * stride, stride}; };
    int64_t k = first;
    for (; k + 4 * kPerWord <= last; k += 4 * kPerWord) {
      prefetch_stream<16 * kNR>(panel + (stride + k * kBytes) * kNR);
      FourWords words[kTileVectors];
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) columns(v).read(k * kBytes, words[v]);
      REDPOLL_UNROLL
      for (int i = 0; i < 4 * kPerWord; ++i) {
        PanelRow weights;
        REDPOLL_UNROLL
        for (int v = 0; v < kTileVectors; ++v) weights[v] = decode(words[v][i / kPerWord], i % kPerWord);
        body(k + i, i, weights);
      }
    }
    for (; k < last; ++k) {
      std::array<std::int32_t, kNR> words{};
      for (int i = 0; i < kNR; ++i) std::memcpy(&words[i], opaque(panel + i * stride + k * kBytes), kBytes);
      PanelRow weights;
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) weights[v] = decode(hn::LoadU(kInts, words.data() + v * kLanes), 0);
      body(k, 0, weights);
    }
  }
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
