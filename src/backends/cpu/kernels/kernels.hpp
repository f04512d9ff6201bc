// The SIMD kernels: one source, compiled once for each instruction set, behind one table of functions.
// They work on float32, allocate nothing, and touch no byte outside the arrays that they are given.
#pragma once

#include <redpoll/tensor.hpp>

#include <array>
#include <cmath>

#include "base/machine.hpp"
#include "base/strided.hpp"
#include "ops/functions.hpp"

namespace redpoll::cpu {

/// The range that a kernel clamps its results to while they are still in registers. NaN stays NaN.
struct Bounds {
  float low = -INFINITY;
  float high = INFINITY;
};

/// The right operand of a matrix product, with strides in elements.
struct Matrix {
  const float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;
};

/// Some rows of the left operand times one packed panel of the right.
///
/// A row is a list of segments, each `depth` long, at a + row_offsets[row] + segment_offsets[segment]. A plain matrix
/// has one segment; a convolution reads its input in place, with a segment for each run of taps.
struct PanelProduct {
  const float* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segments;
  int64_t depth;
  const float* panel;
  int64_t columns;  ///< At most Kernels::panel_width.
  float* c;
  int64_t c_stride;
  bool accumulate;        ///< Start from what c holds, rather than from the bias.
  const float* bias;      ///< May be null.
  const float* residual;  ///< May be null. It is laid out as c, and added before clamping.
  Bounds bounds;
  const float* upcoming;  ///< The next panel, to prefetch; may be null.
};

/// Output pixels [first, last) of one row of a two-dimensional sliding window. Images are channels-last.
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
};

/// One operand of an elementwise function.
struct Operand {
  const float* data;
  bool is_scalar;
};

enum class TernaryKind {
  kSelect,           ///< x != 0 ? y : z
  kScaleDifference,  ///< (x - y) * z
  kQuantize,         ///< x / y to the nearest even integer, plus z
};

/// The elements that one position along a resized axis is made of.
struct ResizeTaps {
  static constexpr int kMax = 5;

  int64_t count;
  std::array<int64_t, kMax> offsets;
  std::array<float, kMax> weights;
  float base;  ///< What the sum starts from.
};

struct NormRow {
  int64_t length;
  float epsilon;
  bool centered;
  const float* scale;  ///< May be null.
  const float* bias;   ///< May be null.
};

struct Kernels {
  int64_t lanes;
  int64_t tile_rows;    ///< The rows of a product that are computed together.
  int64_t panel_width;  ///< The columns.

  /// Writes panels of `panel_width` columns one after another, each [depth][width]. The last is only as wide as the
  /// whole vectors that it needs, and padded with zeros.
  void (*pack)(const Matrix& matrix, float* packed);
  void (*multiply)(const PanelProduct& product);

  /// `weights` is [rows][taps][channels] and `bias` is [channels], with the channels padded to whole vectors.
  void (*depthwise)(const WindowRow& row, const float* weights, const float* bias, Bounds bounds);

  /// The maximum or the sum of the taps inside the image.
  void (*pool)(const WindowRow& row, ReduceKind kind);

  /// Elementwise functions, of the kinds that `has_kernel` accepts. The output may be an input.
  void (*unary)(const UnaryFunction& function, const float* x, float* y, int64_t count);
  void (*binary)(BinaryKind kind, Operand x, Operand y, float* z, int64_t count);
  void (*ternary)(TernaryKind kind, Operand x, Operand y, Operand z, float* result, int64_t count);

  /// For the types that `has_kernel` accepts, and from int32 and int64. Floats that become integers must be whole, and
  /// saturate; NaN is the lowest.
  void (*to_floats)(DType dtype, const void* x, float* y, int64_t count);
  void (*from_floats)(DType dtype, const float* x, void* y, int64_t count);

  /// Writes `inner` adjacent floats for each of `positions` entries of `taps`.
  void (*resize)(const float* x, const ResizeTaps* taps, int64_t positions, int64_t inner, float* y);

  /// y[i] combines x[j * stride + i] over all j below `length`, for each i below `count`.
  void (*reduce_columns)(ReduceKind kind, const float* x, int64_t length, int64_t stride, float* y, int64_t count);

  /// These take `rows` dense rows.
  void (*reduce_rows)(ReduceKind kind, const float* x, int64_t length, float* y, int64_t rows);
  void (*softmax)(const float* x, int64_t length, bool logarithmic, float* y, int64_t rows);
  void (*norm)(const NormRow& row, const float* x, float* y, int64_t rows);

  TransposeFunction transpose;
};

/// The processor must be able to run `isa`.
const Kernels& kernels_for(Isa isa);

bool has_kernel(UnaryKind kind);
bool has_kernel(BinaryKind kind);  ///< Comparisons give 0 and 1.
bool has_kernel(DType dtype);      ///< The types whose every value is a float32 too.

}  // namespace redpoll::cpu
