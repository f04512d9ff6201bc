// What the microkernels are given: their operands, and what to do with their results.
#pragma once

#include <redpoll/tensor.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <span>

namespace redpoll::cpu {

/// The range that a kernel clamps its results to while they are still in registers. NaN stays NaN.
struct Bounds {
  float low = -INFINITY;
  float high = INFINITY;
};

/// The unit of a GEMM's operands: a float, two int16 or bfloat16, or four bytes.
struct alignas(4) Word {
  std::array<std::byte, 4> bytes;
};
inline constexpr int64_t kWordBytes = sizeof(Word);

/// The widest Microkernels::nr.
inline constexpr int64_t kMaxNR = 64;

/// One row waits for its weights, and those of several panels at once come faster.
inline constexpr int kGemvVectors = 8;

/// Up to this many columns, a vector along N would be mostly empty.
inline constexpr int64_t kMaxThinColumns = 3;

/// The right operand of a GEMM, K by N, with strides in elements.
template <class T>
struct MatrixOf {
  const T* data;
  int64_t k;
  int64_t n;
  int64_t k_stride;
  int64_t n_stride;
};
using Matrix = MatrixOf<float>;

/// Some rows of the left operand, and one packed panel of the right.
///
/// Both are made of words. This is an indirect GEMM: a row is a list of taps, each `k` words long, at
/// a + row_offsets[row] + tap_offsets[tap]. A plain matrix has one tap, and a convolution reads its image in place.
struct Panel {
  const void* a;
  const int64_t* row_offsets;
  int64_t m;
  const int64_t* tap_offsets;
  int64_t taps;
  int64_t k;
  const void* weights;
  int64_t n;                    ///< At most Microkernels::nr.
  const void* upcoming;         ///< The next panel, to prefetch.
  bool is_upcoming_compressed;  ///< It then has at most half the bytes of this panel.
};

/// Where the product of floats goes, and what is done to it on the way.
struct TileEpilogue {
  float* c;
  int64_t stride;
  bool accumulate;        ///< Start from what c holds, rather than from the bias.
  const float* bias;      ///< May be null.
  const float* residual;  ///< May be null. It is laid out as c, and added before clamping.
  Bounds bounds;
  const float* slopes;  ///< May be null. Before clamping, negative results are multiplied by their column's.
};

/// A second rounding, for a quantized addition: clamp(whole result * scale + (other - other_zero) * other_scale).
struct Addition {
  float scale;
  DType other_dtype;  ///< int8 or uint8.
  std::int32_t other_zero;
  float other_scale;
  Bounds bounds;
};

/// Where integer sums go: clamp(float(sum + bias) * multiplier + shift + residual), each step rounded by itself.
/// A result of 8 or 16 bits then rounds to even and gains `zero`; the bounds must keep it in range. An int32 result is
/// sum + bias alone. The three arrays by column are padded to whole vectors.
struct Requantization {
  /// Whether each sum is only multiplied and clamped.
  bool is_plain() const { return shift == nullptr && residual == nullptr && addition == nullptr; }
  bool gives_bytes() const { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

  void* c;
  int64_t stride;
  DType dtype;
  const std::int32_t* bias;
  const float* multiplier;
  const float* shift;     ///< May be null.
  const float* residual;  ///< May be null.
  Bounds bounds;
  std::int32_t zero;
  const Addition* addition;  ///< May be null. It comes before the result gains `zero`.
  const std::uint8_t* other;
  bool rounds;  ///< A float32 result, to whole numbers.
};

/// Winograd's method interpolates at 0, at plus and minus these, and at infinity. Its tiles of 2 by 2 use 1 alone.
/// These round about a fifth as much as 1 and 2 do.
inline constexpr float kWinogradNear = 0.625F;
inline constexpr float kWinogradFar = 1.5F;

/// In integers the results come out 576 or 4 times too large, and wrap. The factor 9 has an inverse modulo 2^32, but
/// each factor 2 costs a bit.
constexpr int64_t exact_winograd_sum(int size) { return INT32_MAX / (size == 4 ? 64 : 4); }

/// The results of one such tile that lie inside the image.
struct WinogradTile {
  int size;  ///< Of a whole tile: 2 or 4.
  int64_t height;
  int64_t width;
  int64_t image_width;
  int64_t channels;
};

/// Output pixels [first, last) of one row of a sliding window. Images are channels-last.
struct WindowRow {
  const float* input;  ///< Column 0 of the first of the window's rows that lies inside the image.
  int64_t row_step;    ///< From one of the window's rows to the next.
  int64_t rows;        ///< How many of them lie inside.
  int64_t width;       ///< Of the input.
  int64_t channels;
  int64_t taps;  ///< This and the next three are along the width.
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  float* output;  ///< Column 0.
  int64_t first;
  int64_t last;
  /// A window of three axes has such rows in several planes.
  int64_t planes = 1;
  int64_t plane_step = 0;
  int64_t plane_taps = 0;
};

inline constexpr int kStackRows = 3;

/// Whole rows of output, one after another. Their WindowRow has all the rows of input that they read.
struct RowStack {
  int64_t height;  ///< At most kStackRows.
  int64_t above;   ///< The rows of the first window that lie above the image.
};

/// The rest of a depthwise window over bytes, whose WindowRow counts four channels as one float.
struct DotWindow {
  /// Of the input, with its border, under so many windows.
  static int64_t columns(const WindowRow& row, int64_t pixels) {
    return (pixels - 1) * row.stride + (row.taps - 1) * row.dilation + 1;
  }

  const Word* weights;  ///< [rows / 4][taps][channels], with the rows and the channels padded. A word has four rows.
  int64_t rows;         ///< Of the whole window.
  int64_t first_row;    ///< The one that WindowRow::input belongs to.
  std::uint8_t zero;    ///< What lies beyond the image.
  std::uint8_t flip;    ///< An exclusive or with this makes the input Microkernels::quad_type.
  Word* buffer;         ///< [rows / 4][columns][channels], and a vector more.
};

/// One operand of an elementwise function.
struct Operand {
  const float* data;
  bool is_scalar;
};

enum class TernaryKind {
  kScaleDifference,  ///< (x - y) * z
  kQuantize,         ///< x / y to the nearest even integer, plus z
};

/// An elementwise function of up to three arrays, whose types it implies. The result may be an operand of its own type.
using Map = void (*)(const void* const* operands, void* result, int64_t count);

/// One of the terms of a Blend.
struct BlendTap {
  int64_t offset;
  float weight;
};

/// A weighted sum of runs of floats.
struct Blend {
  std::span<const BlendTap> taps;
  float base = -0.0F;  ///< What the sum starts from.
};

/// Which element of a line is wanted. NaN beats all numbers.
struct Extreme {
  bool is_greatest;
  bool is_last_of_ties;
};

struct NormRow {
  int64_t length;
  float epsilon;
  bool centered;
  const float* scale;  ///< May be null.
  const float* bias;   ///< May be null.
};

}  // namespace redpoll::cpu
