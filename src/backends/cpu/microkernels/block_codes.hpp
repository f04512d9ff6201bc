// Panels of integer codes with a scale for each block.
//
// A block is its NR scales, its NR zero points if it has any, and then its codes as rows of NR words. A word holds four
// neighbours along K as its bytes, which is what a dot product takes. With four bits, the high halves of those bytes
// hold the next four. The last block ends with the group in which K does.
#pragma once

#include <utility>

#include "backends/cpu/microkernels/groups.hpp"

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

/// The Reader of groups.hpp for such panels. Without kHasMinimum, the layout must have no zero points.
template <int kCodeBits, int kGroupSize, bool kHasMinimum>
struct PackedGroups : BlockCodes<kCodeBits> {
  using Codes = BlockCodes<kCodeBits>;
  using Group = REDPOLL_TARGET::Group<kGroupSize, kHasMinimum>;
  static constexpr int kBits = kCodeBits;
  static constexpr int kVectors = kTileVectors;
  static constexpr int64_t kGroupBytes = kGroupSize * kBits / 8 + sizeof(float);

  /// What `visit` takes from each code, so that eight bits are as the instructions want them.
  static constexpr int kTaken = kBits == 8 ? 128 - kByteZero : 0;
  static constexpr int kZero = kHasMinimum ? 0 : (1 << (kBits - 1)) - kTaken;

  template <class Body>
  static HWY_INLINE void visit(const std::byte* panel, const PanelLayout layout, int /*vector*/, int64_t first,
                               int64_t last, const Body& body) {
    const int64_t header = Codes::header_bytes(layout) * kNR;
    int64_t done = first % layout.block;
    const std::byte* block = panel + Codes::column_bytes(layout, first - done) * kNR;
    const std::byte* row = block + header + done / Codes::kPerWord * Codes::kRowBytes;
    for (int64_t k = first; k < last; k += kGroupSize, done += kGroupSize) {
      if (done == layout.block) {
        block = std::exchange(row, row + header);
        done = 0;
      }
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        Group group;
        group.scale = Codes::scales(block, layout, v);
        if (kHasMinimum) group.minimum = (Codes::zero_points(block, layout, v) - splat(kTaken)) * group.scale;
        REDPOLL_UNROLL
        for (int i = 0; i < Group::kWords; ++i) {
          const IntVec words = Codes::words(row + i * kBits / 8 * Codes::kRowBytes, v);
          const IntVec nibbles = hn::And(i % 2 == 0 ? words : hn::ShiftRight<4>(words), hn::Set(kInts, 0x0F0F0F0F));
          group.codes[i] = kBits == 4 ? nibbles : (kTaken != 0 ? flip_bytes(words) : words);
        }
        body(v, group);
      }
      row += kGroupSize / Codes::kPerWord * Codes::kRowBytes;
    }
  }
};

/// A WeightFormat::Multiply. Groups of 16 are rare, and do without a way of their own for no zero points.
template <int kBits, ByteDot kDot>
void gemm_packed_groups(const Panel& p, const PanelLayout& layout, const TileEpilogue& to) {
  if (layout.group == 16) return gemm_groups<PackedGroups<kBits, 16, true>, kDot>(p, layout, to);
  if (layout.zero_point_bytes > 0) return gemm_groups<PackedGroups<kBits, 32, true>, kDot>(p, layout, to);
  gemm_groups<PackedGroups<kBits, 32, false>, kDot>(p, layout, to);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
