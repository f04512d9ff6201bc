// What the microkernels of all compressed weight formats share. A Format has a function
//
//   visit(panel, layout, first, last, body)
//
// that calls `body(k, turn, weights)` for each row of a panel in [first, last), with the row as kTileVectors vectors of
// floats. `turn` is a constant once the loops are unrolled, and differs from one row to the next.
#pragma once

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

using PanelRow = Vec[kTileVectors];

/// Panels follow one another, so reading is one stream. The processor's own prefetcher stops at each page, and memory
/// delivers about this many bytes in the time that it takes to answer.
inline constexpr int64_t kStreamAhead = 2048;

/// The cache that a prefetch fills, as the builtin numbers them. What is asked for many kilobytes before its turn goes
/// to the second: in the first it would evict the lines in use, and be evicted itself.
enum CacheLevel : std::uint8_t { kSecondLevel = 2, kFirstLevel = 3 };

template <int64_t kBytes, CacheLevel kLevel = kFirstLevel>
HWY_INLINE void prefetch_stream(const std::byte* at) {
  REDPOLL_UNROLL
  for (int64_t i = 0; i < kBytes; i += 64) __builtin_prefetch(at + kStreamAhead + i, 0, kLevel);
}

/// Asks for the lines that `store_sums` will touch.
HWY_INLINE void prefetch_results(int64_t first_row, int64_t rows, const TileEpilogue& to) {
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    for (int64_t i = 0; i < kNR; i += 16) {
      __builtin_prefetch(to.c + row * to.stride + i, 1);
      if (to.residual != nullptr) __builtin_prefetch(to.residual + row * to.stride + i);
    }
  }
}

/// Stores rows of sums, which are kNR apart, from `first_row` on.
HWY_INLINE void store_sums(const float* sums, int64_t first_row, int64_t rows, int64_t n, const TileEpilogue to) {
  for_each_vector(n, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec bias = to.bias != nullptr ? load(to.bias + i, lanes) : splat(0);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t at = (first_row + row) * to.stride + i;
      Vec v = load(sums + row * kNR + i) + bias;
      if (to.residual != nullptr) v = v + load(to.residual + at, lanes);
      if (to.slopes != nullptr) v = unless_negative(v, v * load(to.slopes + i, lanes));
      store(clamp(v, to.bounds.low, to.bounds.high), to.c + at, lanes);
    }
  });
}

template <class Format>
HWY_FLATTEN void expand_panel(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t count,
                              int64_t n, float* rows) {
  // A narrow panel's spare vectors are overwritten by the next row, and `rows` has room for those of the last.
  const int64_t width = round_up(n, kLanes);
  Format::visit(panel, layout, first, first + count, [=](int64_t k, int /*turn*/, const PanelRow& weights) HWY_ATTR {
    REDPOLL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) store(weights[v], rows + (k - first) * width + v * kLanes);
  });
}

template <class Format, int kRows>
HWY_NOINLINE HWY_FLATTEN void gemv_rows(const Panel& p, const PanelLayout& layout, int64_t row,
                                        const TileEpilogue& to) {
  // A lone row keeps two sets of sums, or it would wait for its own additions.
  constexpr int kSets = 2 / kRows;
  Vec sums[2][kTileVectors];
  REDPOLL_UNROLL
  for (int i = 0; i < 2 * kTileVectors; ++i) sums[i / kTileVectors][i % kTileVectors] = splat(0);
  const float* x[kRows];
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r) x[r] = static_cast<const float*>(p.a) + p.row_offsets[row + r];
  Format::visit(static_cast<const std::byte*>(p.weights), layout, 0, layout.k,
                [&](int64_t k, int turn, const PanelRow& weights) HWY_ATTR {
                  REDPOLL_UNROLL
                  for (int r = 0; r < kRows; ++r) {
                    PanelRow& own = sums[r + turn % kSets];
                    REDPOLL_UNROLL
                    for (int v = 0; v < kTileVectors; ++v) own[v] = hn::MulAdd(splat(x[r][k]), weights[v], own[v]);
                  }
                });
  alignas(64) float totals[kRows * kNR];
  REDPOLL_UNROLL
  for (int i = 0; i < kRows * kTileVectors; ++i)
    store(kSets == 2 ? sums[0][i % kTileVectors] + sums[1][i % kTileVectors] : sums[i / kTileVectors][i % kTileVectors],
          totals + i * kLanes);
  store_sums(totals, row, kRows, p.n, to);
}

template <class Format>
void gemv_panel(const Panel& p, const PanelLayout& layout, const TileEpilogue& to) {
  int64_t row = 0;
  for (; row + 2 <= p.m; row += 2) gemv_rows<Format, 2>(p, layout, row, to);
  if (row < p.m) gemv_rows<Format, 1>(p, layout, row, to);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
