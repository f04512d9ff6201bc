// Int8 activations times weights that are integer codes in groups. The products of a group add up exactly, and are then
// scaled in floats.
//
// A format supplies a Reader, which decodes the groups of a panel into registers:
//
//   Reader::visit(panel, layout, first_vector, first, last, body)
//
// calls `body(v, group)` for each group of the rows [first, last), in order, and for Reader::kVectors vectors of
// columns. One row of activations meets each group there and then. For more rows, groups are unpacked into a buffer.
// Both ways do the same arithmetic, so a row's result does not depend on the other rows.
#pragma once

#include "backends/cpu/microkernels/compressed_tiles.hpp"
#include "backends/cpu/microkernels/group_dots.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Of one vector of columns. A weight is scale * (code - Reader::kZero) - minimum.
template <int kGroupSize, bool kWithMinimum>
struct Group {
  static constexpr int kSize = kGroupSize;
  static constexpr int kWords = kSize / 4;
  static constexpr bool kHasMinimum = kWithMinimum;
  static constexpr int64_t kActivationBytes = int8_row_bytes(kSize, kSize);

  // NOLINTNEXTLINE(modernize-use-equals-default): g++ compiles an implicit one for the baseline instruction set.
  HWY_INLINE Group() {}

  /// `total` plus the group's part, given the sums of its codes times those of the activations at `x`.
  HWY_INLINE Vec add_to(Vec total, IntVec sums, const std::byte* x, float zero) const {
    const Vec sum = hn::BitCast(kFloats, broadcast_activations(x + kSize + offsetof(GroupFooter, sum)));
    const Vec step = hn::BitCast(kFloats, broadcast_activations(x + kSize + offsetof(GroupFooter, scale)));
    const Vec products = hn::ConvertTo(kFloats, sums);
    if constexpr (kHasMinimum) return hn::MulAdd(products * step, scale, hn::NegMulAdd(sum, minimum, total));
    return hn::MulAdd(hn::MulAdd(products, step, sum * splat(-zero)), scale, total);
  }

  IntVec codes[kWords];  ///< Each word has four neighbours along K.
  Vec scale;
  Vec minimum;  ///< If there is one, Reader::kZero must be 0.
};

/// So many rows of a panel are unpacked at a time. They stay in the first-level cache, and are whole blocks.
inline constexpr int64_t kUnpackedRows = kNR > 16 ? 256 : 512;

/// What `multiply_unpacked` needs of a Reader, so that formats with like groups share that function.
template <class G>
struct Unpacker {
  void (*unpack)(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t last,
                 G (*groups)[kTileVectors]);
  float zero;
  int64_t column_bytes;
};

template <class Reader>
HWY_FLATTEN void unpack_groups(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t last,
                               typename Reader::Group (*groups)[kTileVectors]) {
  for (int vector = 0; vector < kTileVectors; vector += Reader::kVectors) {
    auto* next = groups;
    Reader::visit(panel, layout, vector, first, last, [&](int v, const typename Reader::Group& group) HWY_ATTR {
      auto& target = (*next)[vector + v];
      REDPOLL_UNROLL
      for (int i = 0; i < group.kWords; ++i) target.codes[i] = group.codes[i];
      target.scale = group.scale;
      if (group.kHasMinimum) target.minimum = group.minimum;
      if (v == Reader::kVectors - 1) ++next;
    });
  }
}

/// Asks for the next panel while tiles are multiplied, since nothing else reads memory then. One tile is enough to
/// reach each line. More tiles take smaller steps, which gives memory the time, or else are done sooner.
struct PanelPrefetcher {
  static constexpr int kPerGroup = std::max<int>(kNR / 2, kBlockMR);
  static constexpr int64_t kLeastStep = 32;

  HWY_INLINE void advance(int count) {
    if (next >= end) return;
    REDPOLL_UNROLL
    for (int i = 0; i < count; ++i, next += step) __builtin_prefetch(next, 0, kSecondLevel);
  }

  const std::byte* next;
  const std::byte* end;
  int64_t step;
};

template <class Dot, class G, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const G (*groups)[kTileVectors], int64_t count, float zero, const Word* a,
                                            const int64_t* row_offsets, float* totals, PanelPrefetcher& ahead) {
  const std::byte* x[kRows];
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r) x[r] = reinterpret_cast<const std::byte*>(a + row_offsets[r]);
  PanelPrefetcher own = ahead;
  for (const auto* end = groups + count; groups < end; ++groups) {
    IntVec sums[kRows][kTileVectors];
    Dot::multiply(*groups, x, sums);
    float* const kept = opaque(totals);  // In memory, which leaves the registers to the integer sums.
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      Vec row[kTileVectors];
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v)
        row[v] = (*groups)[v].add_to(load(kept + r * kNR + v * kLanes), sums[r][v], x[r], zero);
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) store(row[v], kept + r * kNR + v * kLanes);
      own.advance(PanelPrefetcher::kPerGroup / kRows);
      x[r] += G::kActivationBytes;
    }
  }
  ahead.next = own.next;
}

template <class Dot, class G>
HWY_NOINLINE void multiply_unpacked(const Unpacker<G>& format, const Panel& p, const PanelLayout& layout,
                                    const TileEpilogue& to) {
  constexpr int64_t kMaxRows = 128;
  G groups[kUnpackedRows / G::kSize][kTileVectors];
  alignas(64) float totals[kMaxRows * kNR];
  const auto* panel = static_cast<const std::byte*>(p.weights);
  const int64_t bytes = format.column_bytes * kNR;
  const int64_t steps = div_up(p.m, kBlockMR) * std::max<int64_t>(div_up(layout.k, G::kSize), 1);
  PanelPrefetcher ahead{panel + bytes, panel + 2 * bytes,
                        std::max(div_up(bytes, PanelPrefetcher::kPerGroup * steps), PanelPrefetcher::kLeastStep)};
  for (int64_t first_row = 0; first_row < p.m; first_row += kMaxRows) {
    const int64_t rows = std::min(kMaxRows, p.m - first_row);
    std::fill_n(totals, rows * kNR, 0.0F);
    for (int64_t k = 0; k < layout.k; k += kUnpackedRows) {
      const int64_t last = std::min(k + kUnpackedRows, layout.k);
      const int64_t count = div_up(last - k, G::kSize);
      if (last == layout.k) prefetch_results(first_row, std::min<int64_t>(rows, 4 * kBlockMR), to);
      format.unpack(panel, layout, k, last, groups);
      for (int64_t i = 0; i < count; ++i) Dot::arrange(groups[i]);
      const Word* a = static_cast<const Word*>(p.a) + k / G::kSize * G::kActivationBytes / kWordBytes;
      for (int64_t row = 0; row < rows;) {
        const int64_t height = rows - row >= kBlockMR ? kBlockMR : std::min<int64_t>(rows - row, 2);
        const auto tile = height == kBlockMR ? multiply_tile<Dot, G, kBlockMR>
                                             : (height == 2 ? multiply_tile<Dot, G, 2> : multiply_tile<Dot, G, 1>);
        tile(groups, count, format.zero, a, p.row_offsets + first_row + row, totals + row * kNR, ahead);
        row += height;
      }
    }
    store_sums(totals, first_row, rows, p.n, to);
  }
}

template <class Reader, class Dot>
HWY_NOINLINE HWY_FLATTEN void multiply_one_row(const Panel& p, const PanelLayout& layout, const TileEpilogue& to) {
  using G = typename Reader::Group;
  const auto* panel = static_cast<const std::byte*>(p.weights);
  const int64_t vector_bytes = Reader::column_bytes(layout, layout.k) * kLanes;
  const int64_t step = vector_bytes / std::max<int64_t>(div_up(layout.k, G::kSize), 1);
  alignas(64) float totals[kNR];
  for (int vector = 0; vector < kTileVectors; vector += Reader::kVectors) {
    // Columns that lie one after another are read side by side, so all of the next ones must be on their way.
    const std::byte* ahead = panel + (Reader::kVectors == 1 ? (vector + 1) * vector_bytes : 0);
    const auto* x = reinterpret_cast<const std::byte*>(static_cast<const Word*>(p.a) + p.row_offsets[0]);
    Vec sums[Reader::kVectors];
    REDPOLL_UNROLL
    for (Vec& sum : sums) sum = splat(0);
    Reader::visit(panel, layout, vector, 0, layout.k, [&](int v, const G& group) HWY_ATTR {
      prefetch_stream<Reader::kGroupBytes * kLanes, Reader::kVectors == 1 ? kSecondLevel : kFirstLevel>(ahead);
      ahead += step;
      IntVec products[1][1];
      Dot::template multiply<1, 1>(&group, &x, products);
      sums[v] = group.add_to(sums[v], products[0][0], x, Reader::kZero);
      if (v == Reader::kVectors - 1) x += G::kActivationBytes;
    });
    REDPOLL_UNROLL
    for (int v = 0; v < Reader::kVectors; ++v) store(sums[v], totals + (vector + v) * kLanes);
  }
  store_sums(totals, 0, 1, p.n, to);
}

/// A WeightFormat::Multiply.
template <class Reader, ByteDot kDot>
void gemm_groups(const Panel& p, const PanelLayout& layout, const TileEpilogue& to) {
  using G = typename Reader::Group;
  if constexpr (kLanes > 1) {  // Without vectors, the buffer costs too little to be worth the code.
    if (p.m == 1)
      return multiply_one_row<Reader, GroupDot<std::min(kDot, ByteDot::kDot), Reader::kBits>>(p, layout, to);
  }
  multiply_unpacked<GroupDot<kDot, Reader::kBits>, G>(
      {unpack_groups<Reader>, Reader::kZero, Reader::column_bytes(layout, layout.k)}, p, layout, to);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
