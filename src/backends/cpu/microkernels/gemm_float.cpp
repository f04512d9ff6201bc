// Products of floats.
#include "backends/cpu/microkernels/float_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

#if REDPOLL_HAS_DOTS
struct BFloats : Floats<kLanes == 1> {
  static constexpr int kUnroll = 2;

  // The instructions are spelt out because g++ 12 spills the sums around their intrinsics.
  static HWY_INLINE Vec accumulate(Vec sum, Vec x, Vec w) {
#if REDPOLL_X86_VECTORS
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#elif HWY_TARGET == HWY_SCALAR
    const auto high = [](Vec v) { return hn::And(v, hn::BitCast(kFloats, hn::Set(kInts, -0x10000))); };
    const auto low = [](Vec v) { return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kInts, v))); };
    sum = sum + high(x) * high(w) + low(x) * low(w);
#else
    asm(".arch armv8.2-a+bf16\n\tbfdot %0.4s, %1.8h, %2.8h" : "+w"(sum.raw) : "w"(x.raw), "w"(w.raw));
#endif
    return sum;
  }
};
#endif

HWY_INLINE void pack_panel(const Matrix matrix, float* panel) {
  const int64_t width = round_up(matrix.n, kLanes);
  if (matrix.n_stride == 1) {
    for (int64_t k = 0; k < matrix.k; ++k) {
      const float* row = matrix.data + k * matrix.k_stride;
      // The processor does not foresee such short runs so far apart.
      const float* ahead = matrix.data + std::min(k + 8, matrix.k - 1) * matrix.k_stride;
      for_each_vector(matrix.n, [&](int64_t i, auto n) HWY_ATTR {
        __builtin_prefetch(ahead + i);
        store(load(row + i, n), panel + k * width + i);
      });
    }
    return;
  }
  if (matrix.n < width) std::fill_n(panel, matrix.k * width, 0.0F);
  if (matrix.k_stride == 1) return transpose(matrix.data, matrix.n_stride, panel, width, matrix.k, matrix.n);
  for (int64_t k = 0; k < matrix.k; ++k) {
    for (int64_t i = 0; i < matrix.n; ++i)
      panel[k * width + i] = matrix.data[k * matrix.k_stride + i * matrix.n_stride];
  }
}

}  // namespace

#if REDPOLL_HAS_DOTS
void gemm_bf16(const Panel& panel, const TileEpilogue& finish) { multiply_panel<BFloats>(panel, finish); }
#endif

void gemm_f32(const Panel& panel, const TileEpilogue& finish) {
  if (panel.n == kLanes) return multiply_panel<Floats<true, true>, 1>(panel, finish);
  if (panel.n < kLanes) return multiply_panel<Floats<kLanes == 1, true>, 1>(panel, finish);
  if (panel.n % kLanes == 0) return multiply_panel<Floats<true>, kTileVectors, 2>(panel, finish);
  multiply_panel<Floats<kLanes == 1>, kTileVectors, 2>(panel, finish);
}

void gemv_f32(const Panel& panel, int64_t panel_stride, const TileEpilogue& finish) {
  using Tiles = Floats<true>;
  Vec sums[1][kGemvVectors];
  Tiles::start<1>(sums, finish, 0, panel);
  const auto* b = static_cast<const float*>(panel.weights);
  for (int64_t tap = 0; tap < panel.taps; ++tap) {
    const float* const a = static_cast<const float*>(panel.a) + panel.tap_offsets[tap] + panel.row_offsets[0];
    for (int64_t k = 0, length = panel.k; k < length; ++k, b += kNR) {
      REDPOLL_UNROLL
      for (int v = 0; v < kGemvVectors; ++v)
        sums[0][v] =
            hn::MulAdd(splat(a[k]), load(b + v / kTileVectors * panel_stride + v % kTileVectors * kLanes), sums[0][v]);
    }
  }
  Tiles::finish<1>(sums, finish, 0, panel);
}

void scale_rows(const float* panel, const float* factors, int64_t rows, int64_t width, float* scaled) {
  for (int64_t row = 0; row < rows; ++row, panel += width, scaled += width) {
    const Vec factor = splat(factors[row]);
    for (int64_t i = 0; i < width; i += kLanes) store(load(panel + i) * factor, scaled + i);
  }
}

// The loads, shuffles and stores of floats keep their bits, whatever those stand for.
void pack_words(const MatrixOf<Word>& matrix, Word* packed) {
  pack({reinterpret_cast<const float*>(matrix.data), matrix.k, matrix.n, matrix.k_stride, matrix.n_stride},
       reinterpret_cast<float*>(packed));
}

void pack(const Matrix& matrix, float* packed) {
  constexpr int64_t kRowsAtOnce = 4096;
  for (int64_t first = 0; first < matrix.n; first += kNR) {
    const int64_t columns = std::min(kNR, matrix.n - first);
    const int64_t width = round_up(columns, kLanes);
    for (int64_t k = 0; k < matrix.k; k += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, matrix.k - k);
      pack_panel({matrix.data + first * matrix.n_stride + k * matrix.k_stride, rows, columns, matrix.k_stride,
                  matrix.n_stride},
                 packed + first * matrix.k + k * width);
      count_work(rows * width);
    }
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
