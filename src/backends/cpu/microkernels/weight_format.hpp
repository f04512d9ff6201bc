// The forms in which a GEMM's constant right operand, K by N, is kept. Each is a row of Microkernels::weight_formats,
// and nothing outside that table knows them apart.
//
// The matrix is cut into panels of NR columns. A vector holds weights of several columns, so no microkernel adds across
// lanes. In a packed panel, K runs slowest. A stored one is the file's own bytes, with one column after another.
#pragma once

#include <redpoll/tensor.hpp>

#include <array>
#include <optional>
#include <string_view>

#include "base/arithmetic.hpp"

namespace redpoll::cpu {

struct Panel;
struct TileEpilogue;

/// Some columns of a matrix as the graph holds them: see Decompress.
struct StoredColumns {
  const void* codes;
  int64_t n;
  int64_t k_stride;  ///< This and the next count floats, or the bytes of integer codes, which are dense along K.
  int64_t n_stride;
  const float* scales;  ///< [n][blocks]
  const float* zero_points;
};

/// What differs between two matrices of one format. Float formats need only `k`.
struct PanelLayout {
  int64_t k;
  int64_t block;             ///< Weights of a column that share a scale: whole groups.
  int64_t group;             ///< Int8 activations that are multiplied at a time: 16 or 32.
  int64_t scale_bytes;       ///< 2 for float16, or 4.
  int64_t zero_point_bytes;  ///< The same, or 0 if every zero point is the middle of the codes' range.
};

/// A row of int8 activations is a run of groups. Each is its codes, padded with zeros, and then this.
struct GroupFooter {
  float scale;
  float sum;  ///< Of the codes, times the scale.
};

/// The rows of int8 activations that are multiplied together. Their sums and a row of codes fill sixteen registers.
inline constexpr int kBlockMR = 4;

constexpr int64_t int8_row_bytes(int64_t k, int64_t group) {
  return div_up(k, group) * (group + static_cast<int64_t>(sizeof(GroupFooter)));
}

/// What a processor has for multiplying bytes into int32, beyond its plain vectors.
enum class ByteDot {
  kNone,
  kDot,     ///< VNNI, or Arm's dot product.
  kMatrix,  ///< Arm's i8mm.
};

struct WeightFormat {
  /// For a few rows of floats, or for any number of int8 rows. They take the whole of K.
  using Multiply = void (*)(const Panel& panel, const PanelLayout& layout, const TileEpilogue& epilogue);

  std::string_view name;
  std::optional<DType> code;  ///< As in Decompress. A stored format has none, and is named as its BlockType is.

  /// The bytes that one column takes before row `k`, which is the start of a group or the end of the column.
  int64_t (*column_bytes)(const PanelLayout& layout, int64_t k);

  /// Writes one panel. Columns beyond `stored.n` become zeros. Null for a stored format.
  void (*pack)(const StoredColumns& stored, const PanelLayout& layout, std::byte* panel);

  /// Rows [first, first + count) of a panel of `n` columns, as Microkernels::gemm_f32 takes them. `first` is a multiple
  /// of 16, and `rows` has room for NR floats more. Null if the activations must be int8.
  void (*expand)(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t count, int64_t n,
                 float* rows);

  /// Null if the activations must be int8, or if gemm_f32 reads the panels as they are.
  Multiply gemv;

  /// By ByteDot. Null unless the activations may be int8.
  std::array<Multiply, 3> gemm_s8;

  bool is_stored() const { return pack == nullptr; }

  /// Whether the last panel is only as wide as the vectors that it needs.
  bool is_plain() const { return code == DType::kFloat32; }
};

}  // namespace redpoll::cpu
