// The vector vocabulary of the kernels, over Highway.
//
// The build defines REDPOLL_TARGET, which names the namespace, and makes that instruction set Highway's only target.
// No compiler flag enables it: only the code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE uses it, so the
// linker can never pick an AVX-512 copy of a standard library function for the whole program.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "backends/cpu/microkernels/microkernels.hpp"
#include "backends/cpu/microkernels/relaxed_wasm.hpp"
#include "base/pieces.hpp"
#include "base/small_float.hpp"

// Loops over registers must be unrolled, or the arrays that name them end up in memory.
#define REDPOLL_UNROLL _Pragma("GCC unroll 32")

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#define REDPOLL_X86_VECTORS 1
#else
#define REDPOLL_X86_VECTORS 0
#endif

#if HWY_ARCH_WASM && HWY_TARGET != HWY_SCALAR
#define REDPOLL_WASM_VECTORS 1
#else
#define REDPOLL_WASM_VECTORS 0
#endif

// Whether the target has, or can be extended by, dot products of four bytes and of two bfloat16. The fallback does
// them lane by lane.
#define REDPOLL_HAS_DOTS (HWY_TARGET != HWY_AVX2 && !REDPOLL_WASM_VECTORS)

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::RebindToSigned<hn::ScalableTag<float>> kInts;
inline constexpr hn::ScalableTag<std::uint8_t> kOctets;
using Vec = hn::Vec<hn::ScalableTag<float>>;
using IntVec = hn::Vec<decltype(kInts)>;

/// As many lanes as a Vec has, of another type.
template <class T>
using Narrow = hn::Rebind<T, hn::ScalableTag<float>>;

inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

/// A tile's accumulators, a row of the panel and one broadcast value fill the registers: 16 on AVX2 and on plain
/// x86-64, 32 on AVX-512 and NEON. Six rows are as many as there are integer registers to address. WebAssembly must
/// suit the processors with 16.
inline constexpr int kMR = 6;
inline constexpr int kTileVectors = (kLanes == 4 && !REDPOLL_WASM_VECTORS) || kLanes == 16 ? 4 : 2;
inline constexpr int64_t kNR = kTileVectors * kLanes;
static_assert(kNR <= kMaxNR);

/// The same value, but the compiler no longer knows where it came from. That keeps it from working out addresses
/// before a loop, which it would then have no registers to hold.
template <class T>
HWY_INLINE T opaque(T value) {
#if !HWY_ARCH_WASM  // Its registers are chosen later, by the browser.
  asm volatile("" : "+r"(value));
#endif
  return value;
}

HWY_INLINE Vec splat(float x) { return hn::Set(kFloats, x); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec v, float* to) { hn::StoreU(v, kFloats, to); }

/// The first `count` lanes, with zeros in the rest. A count of kLanes or more means them all.
HWY_INLINE Vec load(const float* from, int64_t count) {
  if (count >= kLanes) return load(from);
#if REDPOLL_X86_VECTORS
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
  std::array<float, kLanes> lanes{};
  for (int64_t i = 0; i < count; ++i) lanes[i] = from[i];
  return load(lanes.data());
#endif
}

HWY_INLINE void store(Vec v, float* to, int64_t count) {
  if (count >= kLanes) return store(v, to);
#if REDPOLL_X86_VECTORS
  hn::BlendedStore(v, hn::FirstN(kFloats, count), kFloats, to);
#else
  // Highway's masked store would rewrite the whole vector here, and race with the thread that owns the rest.
  std::array<float, kLanes> lanes;
  store(v, lanes.data());
  for (int64_t i = 0; i < count; ++i) to[i] = lanes[i];
#endif
}

/// A masked load of floats moves the same bits, whatever they stand for.
HWY_INLINE IntVec load_words(const Word* from, int64_t count) {
  return hn::BitCast(kInts, load(reinterpret_cast<const float*>(from), count));
}

/// Where no instruction does it, Highway's conversion is wrong for infinities and NaN.
HWY_INLINE Vec load_float16(const std::uint16_t* from) {
#if HWY_TARGET == HWY_SCALAR
  return splat(decode_float16(*from));
#elif REDPOLL_WASM_VECTORS
  const IntVec bits = hn::PromoteTo(kInts, hn::LoadU(Narrow<std::uint16_t>(), from));
  const IntVec size = hn::And(bits, hn::Set(kInts, 0x7FFF));
  const IntVec rebias = hn::Set(kInts, (127 - 15) << 23);
  // Adding the bias again takes the greatest exponent to float32's.
  const IntVec normal = hn::ShiftLeft<13>(size) + rebias + hn::IfThenElseZero(size > hn::Set(kInts, 0x7BFF), rebias);
  const IntVec subnormal = hn::BitCast(kInts, hn::ConvertTo(kFloats, size) * splat(0x1p-24F));
  const IntVec sign = hn::ShiftLeft<16>(hn::Xor(bits, size));
  return hn::BitCast(kFloats, hn::Or(hn::IfThenElse(size < hn::Set(kInts, 0x400), subnormal, normal), sign));
#else
  return hn::PromoteTo(kFloats, hn::BitCast(Narrow<hwy::float16_t>(), hn::LoadU(Narrow<std::uint16_t>(), from)));
#endif
}

HWY_INLINE Vec load_bfloat16(const std::uint16_t* from) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kInts, hn::LoadU(Narrow<std::uint16_t>(), from))));
}

/// `v` in the first `count` lanes, and `filler` in the rest.
HWY_INLINE Vec keep_first(Vec v, int64_t count, Vec filler) {
  return count >= kLanes ? v : hn::IfThenElse(hn::FirstN(kFloats, count), v, filler);
}

/// These two keep a NaN in `v`. The bound is never NaN.
HWY_INLINE Vec at_least(Vec v, Vec low) {
#if REDPOLL_X86_VECTORS
  return hn::Max(low, v);  // x86 gives the second operand when either is NaN.
#elif REDPOLL_WASM_VECTORS
  return {wasm_f32x4_pmax(v.raw, low.raw)};
#else
  return hn::IfThenElse(hn::Lt(v, low), low, v);
#endif
}

HWY_INLINE Vec at_most(Vec v, Vec high) {
#if REDPOLL_X86_VECTORS
  return hn::Min(high, v);
#elif REDPOLL_WASM_VECTORS
  return {wasm_f32x4_pmin(v.raw, high.raw)};
#else
  return hn::IfThenElse(hn::Gt(v, high), high, v);
#endif
}

HWY_INLINE Vec clamp(Vec v, Vec low, Vec high) { return at_most(at_least(v, low), high); }
HWY_INLINE Vec clamp(Vec v, float low, float high) { return clamp(v, splat(low), splat(high)); }

/// NaN if either operand is.
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b); }
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b); }

HWY_INLINE Vec unless_negative(Vec v, Vec otherwise) { return hn::IfThenElse(hn::Lt(v, splat(0)), otherwise, v); }

/// MulAdd for the sums of a tile. Left to choose among x86's forms of it, g++ 12 moves them about until some spill.
HWY_INLINE Vec multiply_add(Vec x, Vec y, Vec sum) {
#if REDPOLL_X86_VECTORS
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
  return sum;
#else
  return hn::MulAdd(x, y, sum);
#endif
}

/// Lane i gets what lane i ^ `bits` has.
HWY_INLINE Vec exchange_lanes(Vec v, int bits) {
  return hn::TableLookupLanes(v, hn::IndicesFromVec(kFloats, hn::Xor(hn::Iota(kInts, 0), hn::Set(kInts, bits))));
}

HWY_INLINE float sum_of_lanes(Vec v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

/// Calls `body(i, n)` for each vector of [0, count), where n lanes are in range. Whole vectors get a constant n, so
/// that their loop has no masks.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, std::integral_constant<int64_t, kLanes>());
  if (i < count) body(i, count - i);
}

/// The same over a row that may be long enough for a run to be stopped within it.
template <class Body>
HWY_INLINE void for_each_vector_of_long_row(int64_t count, const Body& body) {
  constexpr int64_t kPiece = 1 << 18;
  for (int64_t start = 0; start < count; start += kPiece) {
    if (start > 0) count_work(kPiece);
    for_each_vector(std::min(kPiece, count - start), [&](int64_t i, auto n) HWY_ATTR { body(start + i, n); });
  }
}

/// Applies a Requantization to a block of sums that already hold their bias, and whose rows are padded to whole
/// vectors.
void requantize_totals(const std::int32_t* block, int64_t stride, int64_t first_row, int64_t rows, int64_t columns,
                       const Requantization& to);

/// The functions of float32 and float64 that the C library has too, and null for any other.
Map find_library_function(UnaryKind kind, DType dtype);
/// Those of two floats that are worked out in double precision: powers and remainders.
void binary_in_doubles(BinaryKind kind, Operand x, Operand y, float* z, int64_t count);

// The entries of the table.
void pack(const Matrix& matrix, float* packed);
void pack_words(const MatrixOf<Word>& matrix, Word* packed);
std::span<const WeightFormat> weight_formats();
void quantize_groups(const float* x, int64_t k, int64_t group, int64_t span, std::byte* row);
template <DType kType>
void gemv_stored(const Panel& panel, const PanelLayout& layout, const TileEpilogue& epilogue);
template <DType kType>
void expand_stored(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t count, int64_t n,
                   float* rows);
void gemm_f32(const Panel& panel, const TileEpilogue& finish);
bool pack_paired_rows(const Panel& panel, const float* row_scales, float size, float* packed);
void gemm_paired(const Panel& panel, const PanelScales& scales, float* buffer, const TileEpilogue& finish);
void survey_rows(const float* panel, int64_t k, int64_t width, float* greatest);
void survey_columns(const float* panel, int64_t k, const float* inverse_rows, float* totals);
float sample_density(const Panel& panel);
void pack_sparse_rows(const Panel& panel, float* packed);
void gemm_sparse(const Panel& panel, int64_t panel_stride, float* sums, const TileEpilogue& finish);
void gemv_f32(const Panel& panel, int64_t panel_stride, const TileEpilogue& finish);
void gemm_bf16(const Panel& panel, const TileEpilogue& finish);
void pair_rows(DType dtype, const float* panel, int64_t pairs, int64_t width, void* words);
void scale_rows(const float* panel, const float* factors, int64_t rows, int64_t width, float* scaled);
void gemm_s16(const Panel& panel, const Requantization& requantization);
void gemm_u8s8(const Panel& panel, const Requantization& requantization);
bool clip_rows(const Panel& panel, const ClippedRows& rows, int64_t limit);
void gemm_u8s8_clipped(const Panel& panel, const ClippedRows& rows, const Requantization& requantization);
void widen_rows(const Panel& panel, const ClippedRows& rows);
void widen_panel(const Word* panel, int64_t words, std::uint8_t flip, Word* wide);
void look_up(const std::uint8_t* table, const std::uint8_t* x, std::uint8_t* y, int64_t count);
void requantize(const float* sums, int64_t rows, int64_t columns, const Requantization& requantization);
void center_to_pairs(DType dtype, const void* x, int zero, std::int16_t* y, int64_t count);
void center_to_floats(DType dtype, const void* x, int zero, float* y, int64_t count);
void to_bfloats(const float* x, std::uint16_t* y, int64_t count);
void flip_signs(const void* x, void* y, int64_t count);
void count_from(int64_t start, int64_t step, int64_t count, int64_t* numbers);
void pad_triples(const void* x, std::uint8_t flip, Word* y, int64_t count);
void winograd_input(int size, const Word* const* pixels, int64_t words, Word* rows, int64_t stride);
void winograd_output(const WinogradTile& tile, const Word* rows, int64_t stride, const TileEpilogue& finish);
void winograd_pairs_input(int size, const Word* const* pixels, int64_t words, Word* rows, int64_t stride);
void winograd_pairs_output(const WinogradTile& tile, const Word* rows, int64_t stride,
                           const Requantization& requantization);
void finish_scores(const Scores& scores, RowWeights* weights);
void weigh_scores(const Scores& scores, RowWeights* weights);
void apply_shares(Rows<const float> x, const float* shares, int64_t rows, int64_t length, Rows<float> y);
void gemm_unpacked(Rows<const float> a, int64_t m, const Matrix& b, Rows<float> c);
void gemm_thin(const Panel& panel, const TileEpilogue& finish);
void gemm_wide(DType dtype, const void* a, int64_t m, const MatrixOf<void>& b, void* c);
void gemm_cached(Rows<const float> a, int64_t m, const CachedMatrix& b, Rows<float> c, bool accumulate);
void join_weighted(RowWeights part, const float* sums, int64_t length, RowWeights& whole, float* whole_sums);
void rotary(const Angles& angles, const float* x, float* y);
void depthwise(const WindowRow& row, const float* weights, const float* bias, Bounds bounds);
void depthwise_stack(const WindowRow& row, RowStack stack, const float* weights, const float* bias, Bounds bounds);
void depthwise_to_bytes(const WindowRow& row, const float* weights, const Requantization& requantization);
void depthwise_u8s8(const WindowRow& row, const DotWindow& window, const Requantization& requantization);
void pool_bytes(const WindowRow& row, DType dtype);
void grouped(const WindowRow& row, int64_t size, const float* weights, const float* bias, Bounds bounds);
void pool(const WindowRow& row, ReduceKind kind, float divisor);
void advance_lstm(const float* inputs, const float* sums, int64_t width, float* kept, float* state, float* result);
void advance_gru(const float* inputs, const float* sums, int64_t width, const float* kept, float* state, float* result);
void unary(const UnaryFunction& function, const float* x, float* y, int64_t count);
void binary(BinaryKind kind, Operand x, Operand y, float* z, int64_t count);
void ternary(TernaryKind kind, Operand x, Operand y, Operand z, float* result, int64_t count);
void to_floats(DType dtype, const void* x, float* y, int64_t count);
void from_floats(DType dtype, const float* x, void* y, int64_t count);
Map find_unary(UnaryKind kind, DType dtype);
Map find_binary(BinaryKind kind, DType dtype);
Map find_select(int64_t element_size);
Map find_cast(DType from, DType to);
void blend(const float* x, std::span<const Blend> blends, int64_t inner, float* y);
void find_in_columns(Extreme extreme, const float* x, int64_t length, int64_t stride, int64_t* y, int64_t count);
void softmax_columns(const float* x, int64_t length, int64_t stride, float* y, int64_t count);
void sum_moments(const float* x, int64_t length, int64_t stride, const float* origins, float* sums, float* squares,
                 int64_t count);
void standardize(const float* x, int64_t length, const float* origins, const float* scales, const float* shifts,
                 float* y, int64_t rows);
void find_in_rows(Extreme extreme, const float* x, int64_t length, int64_t* y, int64_t rows);
bool fast_copy(const Tile& tile, const std::byte* source, std::byte* target);
void reduce_columns(ReduceKind kind, const float* x, int64_t length, int64_t stride, float* y, int64_t count);
void reduce_rows(ReduceKind kind, const float* x, int64_t length, float* y, int64_t rows);
void softmax(const float* x, int64_t length, bool logarithmic, float* y, int64_t rows);
void norm(const NormRow& row, const float* x, float* y, int64_t rows);
void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns);

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
