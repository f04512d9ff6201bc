// Panels of integer codes with a scale for each block.
//
// A block is its NR scales, its NR zero points if it has any, and then its codes as rows of NR words. A word holds four
// neighbours along K as its bytes, which is what a dot product takes. With four bits, the high halves of those bytes
// hold the next four. The last block ends with the group in which K does.
#pragma once

#include "backends/cpu/microkernels/compressed_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

template <int kBits>
struct BlockCodes {
  static constexpr int kPerWord = 32 / kBits;
  static constexpr int kMask = (1 << kBits) - 1;
  static constexpr float kMiddle = 1 << (kBits - 1);
  static constexpr int64_t kRowBytes = kNR * sizeof(Word);

  static HWY_INLINE int64_t header_bytes(const PanelLayout& layout) {
    return layout.scale_bytes + layout.zero_point_bytes;
  }

  static int64_t column_bytes(const PanelLayout& layout, int64_t k) {
    return div_up(k, layout.block) * header_bytes(layout) + round_up(k, layout.group) * kBits / 8;
  }

  static HWY_INLINE Vec parameters(const std::byte* row, int64_t bytes, int v) {
    if (bytes == 2) return load_float16(reinterpret_cast<const std::uint16_t*>(row) + v * kLanes);
    return load(reinterpret_cast<const float*>(row) + v * kLanes);
  }
  static HWY_INLINE Vec scales(const std::byte* block, const PanelLayout& layout, int v) {
    return parameters(block, layout.scale_bytes, v);
  }
  static HWY_INLINE Vec zero_points(const std::byte* block, const PanelLayout& layout, int v) {
    if (layout.zero_point_bytes == 0) return splat(kMiddle);
    return parameters(block + layout.scale_bytes * kNR, layout.zero_point_bytes, v);
  }
  static HWY_INLINE IntVec words(const std::byte* row, int v) {
    return hn::LoadU(kInts, reinterpret_cast<const std::int32_t*>(row) + v * kLanes);
  }

  template <class Body>
  static HWY_INLINE void visit(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t last,
                               const Body& body) {
    const int64_t header = header_bytes(layout) * kNR;
    const int64_t block_bytes = header + layout.block / kPerWord * kRowBytes;
    const std::byte* block = panel + first / layout.block * block_bytes;
    for (int64_t start = first - first % layout.block, k = first; k < last;
         start += layout.block, block += block_bytes) {
      PanelRow scale;
      PanelRow offset;
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        scale[v] = scales(block, layout, v);
        offset[v] = hn::Neg(zero_points(block, layout, v)) * scale[v];
      }
      const std::byte* row = block + header + (k - start) / kPerWord * kRowBytes;
      const auto offer = [&](int i, int turn) HWY_ATTR {
        PanelRow weights;
        REDPOLL_UNROLL
        for (int v = 0; v < kTileVectors; ++v) {
          const IntVec code = hn::And(hn::ShiftRightSame(words(row, v), i % 4 * 8 + i / 4 * 4), hn::Set(kInts, kMask));
          weights[v] = hn::MulAdd(hn::ConvertTo(kFloats, code), scale[v], offset[v]);
        }
        body(k + i, turn, weights);
      };
      const int64_t end = std::min(last, start + layout.block);
      for (; k + kPerWord <= end; k += kPerWord, row += kRowBytes) {
        prefetch_stream<kRowBytes>(row);
        REDPOLL_UNROLL
        for (int i = 0; i < kPerWord; ++i) offer(i, i);
      }
      for (int i = 0; k + i < end; ++i) offer(i, 0);
      k = end;
    }
  }
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
