// Products that first rewrite a block of their left operand's rows, and then need less arithmetic for each panel.
// See Microkernels for the functions, and docs/performance.md for the methods.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"

namespace redpoll::cpu {

/// The rows of a tile of paired products.
inline constexpr int kPairedMR = 5;
/// Each tile starts with two floats for each row.
inline constexpr int64_t kPairedHeaderFloats = 16;

/// K is cut into runs of at most so many weights. Paired products would wait for any cache but the first.
inline constexpr int64_t kPairedRunFloats = 8192;

constexpr int64_t paired_rows_floats(int64_t m, int64_t k) {
  return div_up(m, kPairedMR) * (kPairedHeaderFloats + kPairedMR * k);
}

/// Powers of two that bring the weights of a panel to about one size. Those of a row or a column of zeros are 0.
struct PanelScales {
  const float* inverse_rows;  ///< Null if the weights have one size already.
  const float* columns;
  const float* inverse_columns;
};

/// The vectors of one row's sums, in a product that skips zeros. Fewer would wait for each other.
inline constexpr int kMinSparseVectors = 8;
inline constexpr int kMaxSparseVectors = 12;

/// K is cut into runs of this length, whose weights stay in the first-level cache.
constexpr int64_t sparse_run(int64_t lanes) { return 512 / lanes; }

/// A run has an end for each row, and a float and a byte for each element that is not zero.
constexpr int64_t sparse_run_floats(int64_t m, int64_t lanes) {
  return round_up(m + m * sparse_run(lanes) * 5 / 4 + 16, 16);
}

/// The rows of a tile of clipped bytes.
inline constexpr int kClippedMR = 4;

/// A word that was taken out of a clipped row. A tile's rows take turns in the list, and zeros fill up the shorter
/// ones.
struct Excess {
  std::uint32_t word;
  std::uint32_t place;  ///< Its number in the row.
};

/// A word becomes at most so many.
inline constexpr int64_t kMaxExcessParts = 4;

struct ClippedTile {
  std::int32_t excess_end;
  std::int32_t offsets[kClippedMR];  ///< What the sums of centered rows start from.
};

/// Rows of bytes, `k` words long and dense.
struct ClippedRows {
  void* words;
  int64_t k;
  Excess* excess;
  ClippedTile* tiles;
  std::uint8_t flip;  ///< An exclusive or with this makes the input uint8.
  /// Unless this is 0, it is taken from each input, which makes the rows int8. The weights are then uint8, 128 too
  /// large.
  std::uint8_t center;
};

}  // namespace redpoll::cpu
