// The SIMD kernels: one source, compiled once for each instruction set, behind one table of functions.
// They allocate nothing, and touch no byte outside the arrays that they are given. Those whose callers cannot cut up a
// long piece of work count it themselves, and so throw when a run is stopped.
#pragma once

#include <redpoll/tensor.hpp>

#include <span>

#include "backends/cpu/microkernels/arguments.hpp"
#include "backends/cpu/microkernels/attention.hpp"
#include "backends/cpu/microkernels/prepared_rows.hpp"
#include "backends/cpu/microkernels/weight_format.hpp"
#include "base/os/machine.hpp"
#include "base/strided.hpp"
#include "ops/core/functions.hpp"

namespace redpoll::cpu {

struct Microkernels {
  int64_t lanes;
  int64_t mr;  ///< A GEMM microkernel keeps a tile of MR rows by NR columns of its result in registers.
  int64_t nr;

  /// Writes panels of `nr` columns one after another, each [K][width]. The last is only as wide as the
  /// whole vectors that it needs, and padded with zeros.
  void (*pack)(const Matrix& matrix, float* packed);
  void (*pack_words)(const MatrixOf<Word>& matrix, Word* packed);
  void (*gemm_f32)(const Panel& panel, const TileEpilogue& finish);
  /// The same of one row and kGemvVectors of whole panels, which are `panel_stride` floats apart.
  void (*gemv_f32)(const Panel& panel, int64_t panel_stride, const TileEpilogue& finish);

  /// Winograd's inner product, for whole panels and taps of whole vectors. Null in the portable kernels. The first
  /// scales the rows to about `size` and packs them, and returns false if one is not finite or is very large or small.
  /// The second takes those as `panel.a`, and a buffer for a run of scaled weights and the rows' sums.
  bool (*pack_paired_rows)(const Panel& panel, const float* row_scales, float size, float* packed);
  void (*gemm_paired)(const Panel& panel, const PanelScales& scales, float* buffer, const TileEpilogue& finish);
  /// Over `k` rows of a packed panel. The first raises a vector for each row to its magnitudes, or to NaN. The second
  /// adds to three rows of NR: the magnitudes of the scaled weights, their squares, and how many are zero.
  void (*survey_rows)(const float* panel, int64_t k, int64_t width, float* greatest);
  void (*survey_columns)(const float* panel, int64_t k, const float* inverse_rows, float* totals);

  /// Products that skip zeros, for taps of whole vectors. Null but on x86, where a multiply-add loads its own weights.
  /// The first samples the share of elements that are not zero. The second lists them, and the third takes that as
  /// `panel.a`, for whole panels that are `panel_stride` floats apart. `sums` has room for its results.
  float (*sample_density)(const Panel& panel);
  void (*pack_sparse_rows)(const Panel& panel, float* packed);
  void (*gemm_sparse)(const Panel& panel, int64_t panel_stride, float* sums, const TileEpilogue& finish);

  std::span<const WeightFormat> (*weight_formats)();
  ByteDot byte_dot;

  /// One row of `k` floats as the int8 activations of a WeightFormat. Each `span` of them share a scale, as in
  /// FakeQuantize. That is one group, or whole groups that divide `k`.
  void (*quantize_groups)(const float* x, int64_t k, int64_t group, int64_t span, std::byte* row);

  /// As gemm_f32, where each word is two bfloat16. Few processors have it: see `multiplies_bfloats`.
  void (*gemm_bf16)(const Panel& panel, const TileEpilogue& finish);

  /// Makes words of each two rows of a packed panel, as int16 or as bfloat16.
  void (*pair_rows)(DType dtype, const float* panel, int64_t pairs, int64_t width, void* words);

  /// Multiplies each row of a packed panel by its factor.
  void (*scale_rows)(const float* panel, const float* factors, int64_t rows, int64_t width, float* scaled);

  /// Sums of products of int16, which wrap.
  void (*gemm_s16)(const Panel& panel, const Requantization& requantization);

  /// The same of int8 weights and bytes of `quad_type`. Null where the processor has no instruction for it.
  void (*gemm_u8s8)(const Panel& panel, const Requantization& requantization);
  DType quad_type;

  /// x86 multiplies pairs of bytes into int16, and two such sums cannot overflow while the four inputs are small.
  /// Nearly all are, and the few other words are listed as excess. Null on other processors. The first makes such rows,
  /// and returns false if the excess passes `limit`.
  bool (*clip_rows)(const Panel& panel, const ClippedRows& rows, int64_t limit);
  void (*gemm_u8s8_clipped)(const Panel& panel, const ClippedRows& rows, const Requantization& requantization);
  /// Otherwise gemm_s16 takes both operands with their even bytes first along K, and then their odd ones.
  void (*widen_rows)(const Panel& panel, const ClippedRows& rows);
  void (*widen_panel)(const Word* panel, int64_t words, std::uint8_t flip, Word* wide);
  /// y[i] = table[x[i]], for a table of 256 bytes.
  void (*look_up)(const std::uint8_t* table, const std::uint8_t* x, std::uint8_t* y, int64_t count);
  /// For sums that are whole numbers in floats, in dense rows.
  void (*requantize)(const float* sums, int64_t rows, int64_t columns, const Requantization& requantization);

  /// x - zero, from int8, uint8 or int16.
  void (*center_to_pairs)(DType dtype, const void* x, int zero, std::int16_t* y, int64_t count);
  void (*center_to_floats)(DType dtype, const void* x, int zero, float* y, int64_t count);

  /// To the nearest bfloat16.
  void (*to_bfloats)(const float* x, std::uint16_t* y, int64_t count);

  /// Adds 128 to each byte, which turns int8 into uint8 and back.
  void (*flip_signs)(const void* x, void* y, int64_t count);
  /// Makes a word of each three bytes, after an exclusive or with `flip`. Its last byte is the first again.
  void (*pad_triples)(const void* x, std::uint8_t flip, Word* y, int64_t count);

  /// numbers[i] = start + i * step, which wraps.
  void (*count_from)(int64_t start, int64_t step, int64_t count, int64_t* numbers);

  /// One tile of a 3 by 3 convolution, whose result is `size` by `size` pixels: 2 or 4. The transform of the
  /// (size + 2)^2 input pixels has as many rows, `stride` apart and padded to whole vectors.
  void (*winograd_input)(int size, const Word* const* pixels, int64_t words, Word* rows, int64_t stride);
  void (*winograd_output)(const WinogradTile& tile, const Word* rows, int64_t stride, const TileEpilogue& finish);

  /// The same from int16 and back from int32, exactly. It interpolates at 1 and 2, and the filters' transform leaves
  /// out its divisions. The sums must be within `exact_winograd_sum`. Null in the portable kernels.
  void (*winograd_pairs_input)(int size, const Word* const* pixels, int64_t words, Word* rows, int64_t stride);
  void (*winograd_pairs_output)(const WinogradTile& tile, const Word* rows, int64_t stride,
                                const Requantization& requantization);

  /// Scales, caps and masks the products that each row sees, and notes the highest.
  void (*finish_scores)(const Scores& scores, RowWeights* weights);

  /// Then turns each into exp(score - highest) and those that are not seen into 0, and notes each row's total.
  void (*weigh_scores)(const Scores& scores, RowWeights* weights);

  /// Multiplies each of `rows` rows by its share. A share of 0 gives zeros, whatever the row holds.
  void (*apply_shares)(Rows<const float> x, const float* shares, int64_t rows, int64_t length, Rows<float> y);

  /// c = a times b, for a few rows and a `b` that is read where it lies. One of its two strides must be 1.
  void (*gemm_unpacked)(Rows<const float> a, int64_t m, const Matrix& b, Rows<float> c);

  /// As gemm_f32 for at most kMaxThinColumns, with vectors along K. The weights are one column after another, and of
  /// the epilogue it does only the bias.
  void (*gemm_thin)(const Panel& panel, const TileEpilogue& finish);
  /// c = a times b, of float64, int32 or int64. `a` is dense, and `c` has the strides of `b`, whose rows are dense.
  void (*gemm_wide)(DType dtype, const void* a, int64_t m, const MatrixOf<void>& b, void* c);
  /// As gemm_unpacked, of any number of rows and a part of a cache. With `accumulate`, it adds to c.
  void (*gemm_cached)(Rows<const float> a, int64_t m, const CachedMatrix& b, Rows<float> c, bool accumulate);

  /// Joins the softmax over one more part of a row, and the sums under its weights, to those of the parts before.
  void (*join_weighted)(RowWeights part, const float* sums, int64_t length, RowWeights& whole, float* whole_sums);

  /// Turns the pairs at the start of one row.
  void (*rotary)(const Angles& angles, const float* x, float* y);

  /// `weights` is [rows][taps][channels] and `bias` is [channels], with the channels padded to whole vectors.
  void (*depthwise)(const WindowRow& row, const float* weights, const float* bias, Bounds bounds);

  /// The same for 3 by 3 taps with no stride or dilation and a pad below 3. Null but with AVX-512.
  void (*depthwise_stack)(const WindowRow& row, RowStack stack, const float* weights, const float* bias, Bounds bounds);

  /// As `depthwise`, of whole numbers, whose sums go to requantization.c in place of row.output. It must be plain, and
  /// give bytes.
  void (*depthwise_to_bytes)(const WindowRow& row, const float* weights, const Requantization& requantization);

  /// The same from bytes, by their dot products. Null where gemm_u8s8 is, and in the portable kernels.
  void (*depthwise_u8s8)(const WindowRow& row, const DotWindow& window, const Requantization& requantization);

  /// A convolution whose groups have 2, 4 or 8 channels and as many filters, and fewer than a vector has lanes. Each
  /// tap has `size` rows of weights, where row j is what channel c gives to filter c ^ j.
  void (*grouped)(const WindowRow& row, int64_t size, const float* weights, const float* bias, Bounds bounds);
  /// The maximum of the taps inside the image, or their sum over `divisor`.
  void (*pool)(const WindowRow& row, ReduceKind kind, float divisor);
  /// The maximum of int8 or uint8, where the row counts four channels as one float. Null in the portable kernels.
  void (*pool_bytes)(const WindowRow& row, DType dtype);

  /// One step of one row of an LSTM, and of a GRU that resets its product, with the usual functions. `inputs` and
  /// `sums` hold the gates in Cell's order. `kept` is the LSTM's memory, or the GRU's inner bias, which may be null.
  void (*advance_lstm)(const float* inputs, const float* sums, int64_t width, float* kept, float* state, float* result);
  void (*advance_gru)(const float* inputs, const float* sums, int64_t width, const float* kept, float* state,
                      float* result);

  /// Elementwise functions of floats that give floats. The output may be an input.
  void (*unary)(const UnaryFunction& function, const float* x, float* y, int64_t count);
  void (*binary)(BinaryKind kind, Operand x, Operand y, float* z, int64_t count);
  void (*ternary)(TernaryKind kind, Operand x, Operand y, Operand z, float* result, int64_t count);

  /// The others, as the plain evaluation has them. Each is null where the type has no vector form of the function.
  /// Integer division throws InputError for a divisor of zero.
  Map (*find_unary)(UnaryKind kind, DType dtype);
  Map (*find_binary)(BinaryKind kind, DType dtype);
  Map (*find_select)(int64_t element_size);
  Map (*find_cast)(DType from, DType to);
  /// For the types that `fits_float32`. Floats that become integers must be whole, and saturate; NaN is the lowest.
  void (*to_floats)(DType dtype, const void* x, float* y, int64_t count);
  void (*from_floats)(DType dtype, const float* x, void* y, int64_t count);

  /// Writes `inner` adjacent floats for each of the blends.
  void (*blend)(const float* x, std::span<const Blend> blends, int64_t inner, float* y);

  /// y[i] combines x[j * stride + i] over all j below `length`, for each i below `count`. For a mean, it gives the sum.
  void (*reduce_columns)(ReduceKind kind, const float* x, int64_t length, int64_t stride, float* y, int64_t count);

  /// Over the same elements: the j of the greatest or the least, as in ArgReduce; the softmax, where y is laid out as
  /// x.
  void (*find_in_columns)(Extreme extreme, const float* x, int64_t length, int64_t stride, int64_t* y, int64_t count);
  void (*softmax_columns)(const float* x, int64_t length, int64_t stride, float* y, int64_t count);
  /// Over the same elements, adds up x - origins[i] and its square.
  void (*sum_moments)(const float* x, int64_t length, int64_t stride, const float* origins, float* sums, float* squares,
                      int64_t count);
  /// y = (x - origins[i]) * scales[i] + shifts[i], in `rows` dense rows.
  void (*standardize)(const float* x, int64_t length, const float* origins, const float* scales, const float* shifts,
                      float* y, int64_t rows);
  /// These take `rows` dense rows.
  void (*find_in_rows)(Extreme extreme, const float* x, int64_t length, int64_t* y, int64_t rows);
  void (*reduce_rows)(ReduceKind kind, const float* x, int64_t length, float* y, int64_t rows);
  void (*softmax)(const float* x, int64_t length, bool logarithmic, float* y, int64_t rows);
  void (*norm)(const NormRow& row, const float* x, float* y, int64_t rows);

  /// target[r * target_stride + c] = source[c * source_stride + r]
  void (*transpose)(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
                    int64_t columns);
  FastCopy fast_copy;
};

/// The processor must be able to run `isa`.
const Microkernels& microkernels_for(Isa isa);

/// Whether each value of the type is a float32 too, and `to_floats` and `from_floats` take it.
bool fits_float32(DType dtype);

}  // namespace redpoll::cpu
