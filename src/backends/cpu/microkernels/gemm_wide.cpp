// Products of float64, int32 and int64. Highway cannot multiply all of those, so these are the compiler's own vectors.
#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

template <class T>
HWY_NOINLINE void multiply_wide(const T* a, int64_t m, const MatrixOf<void> b, T* c) {
  constexpr int64_t kBytes = std::max<int64_t>(4 * kLanes, 16);
  constexpr auto kWidth = 2 * kBytes / static_cast<int64_t>(sizeof(T));
  constexpr int kRows = 6;
  constexpr int64_t kDepth = 256;
  using Vector [[gnu::vector_size(kBytes)]] = T;
  Vector panel[kDepth][2];
  for (int64_t row = 0; row < m; ++row) fill_bytes(c + row * b.k_stride, 0, b.n * int64_t{sizeof(T)});
  for (int64_t done = 0; done < b.k; done += kDepth) {
    const int64_t depth = std::min(kDepth, b.k - done);
    for (int64_t column = 0; column < b.n; column += kWidth) {
      const int64_t width = std::min(kWidth, b.n - column);
      count_work((m + kRows) * depth);
      if (width < kWidth) std::memset(panel, 0, sizeof panel);
      copy_tile({sizeof(T), {depth, b.k_stride, kWidth}, {width, 1, 1}},
                static_cast<const T*>(b.data) + done * b.k_stride + column, panel);
      for (int64_t row = 0; row < m; row += kRows) {
        const T* rows[kRows];
        REDPOLL_UNROLL
        for (int r = 0; r < kRows; ++r) rows[r] = a + std::min(row + r, m - 1) * b.k + done;
        Vector sums[kRows][2]{};
        for (int64_t k = 0; k < depth; ++k) {
          REDPOLL_UNROLL
          for (int i = 0; i < 2 * kRows; ++i) {
            sums[i / 2][i % 2] += panel[k][i % 2] * rows[i / 2][k];
          }
        }
        REDPOLL_UNROLL
        for (int r = 0; r < kRows; ++r) {
          if (row + r == m) break;
          T* const line = c + (row + r) * b.k_stride + column;
          const Vector own[2]{sums[r][0], sums[r][1]};
          T totals[kWidth];
          std::memcpy(totals, own, sizeof totals);
          for (int64_t i = 0; i < width; ++i) line[i] += totals[i];
        }
      }
    }
  }
}

}  // namespace

void gemm_wide(DType dtype, const void* a, int64_t m, const MatrixOf<void>& b, void* c) {
  // Signed integers wrap as the unsigned ones of their width do.
  if (dtype == DType::kInt32)
    return multiply_wide(static_cast<const std::uint32_t*>(a), m, b, static_cast<std::uint32_t*>(c));
  if (dtype == DType::kInt64) return multiply_wide(static_cast<const uint64_t*>(a), m, b, static_cast<uint64_t*>(c));
  multiply_wide(static_cast<const double*>(a), m, b, static_cast<double*>(c));
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
