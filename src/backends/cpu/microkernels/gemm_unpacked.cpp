// Products with a right operand of floats that is read where it lies: a cache, or a file's weights.
#include "backends/cpu/microkernels/compressed_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Three rows of four vectors of sums leave AVX2 the registers for their operands.
constexpr int kFewRows = 3;
constexpr int kFewVectors = 4;

// With 32 registers, twice as many rows share the widening of float16.
constexpr int kWeightedRows = kTileVectors == 4 ? 6 : kFewRows;

template <DType kType>
using Element = std::conditional_t<kType == DType::kFloat32, float, std::uint16_t>;

template <DType kType>
HWY_INLINE Vec load_elements(const Element<kType>* from, int64_t count) {
  if constexpr (kType == DType::kFloat32) {
    return load(from, count);
  } else {
    const auto whole = [](const std::uint16_t* at)
                           HWY_ATTR { return kType == DType::kFloat16 ? load_float16(at) : load_bfloat16(at); };
    if (count >= kLanes) return whole(from);
    std::array<std::uint16_t, kLanes> lanes{};
    std::memcpy(lanes.data(), opaque(from), opaque(count) * sizeof *from);
    return whole(lanes.data());
  }
}

#if HWY_TARGET != HWY_SCALAR
template <class V>
HWY_INLINE auto add_blocks(V v) {
  const hn::DFromV<V> d;
  if constexpr (hn::MaxLanes(d) == 4) {
    return v;
  } else {
    return add_blocks(hn::LowerHalf(v) + hn::UpperHalf(hn::Half<decltype(d)>(), v));
  }
}
#endif

// Writes the sum of the lanes of each of the vectors.
HWY_INLINE void store_totals(const Vec (&v)[kFewVectors], float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < kFewVectors; ++i) to[i] = hn::GetLane(v[i]);
#else
  const auto zip = [](Vec a, Vec b)
                       HWY_ATTR { return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b); };
  hn::StoreU(add_blocks(zip(zip(v[0], v[2]), zip(v[1], v[3]))), hn::Full128<float>(), to);
#endif
}

// For a right operand whose columns are dense: each result is an inner product. Prefetching is for columns that
// follow one another.
template <DType kType, int kRows, bool kPrefetches>
HWY_NOINLINE void multiply_dense_columns(Rows<const float> a, const MatrixOf<Element<kType>>& b, Rows<float> c) {
  for (int64_t column = 0; column < b.n; column += kFewVectors) {
    const Element<kType>* columns[kFewVectors];
    const Element<kType>* const ahead = b.data + (column + 2 * kFewVectors) * b.n_stride;
    Vec sums[kRows][kFewVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kFewVectors; ++v) {
      columns[v] = b.data + std::min(column + v, b.n - 1) * b.n_stride;
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = splat(0);
    }
    for_each_vector(
        b.k, [&](int64_t k, auto n) HWY_ATTR __attribute__((always_inline)) {
          Vec x[kRows];
          REDPOLL_UNROLL
          for (int r = 0; r < kRows; ++r) x[r] = load(a.data + r * a.stride + k, n);
          REDPOLL_UNROLL
          for (int v = 0; v < kFewVectors; ++v) {
            if (kPrefetches && v * kLanes * sizeof *ahead % 64 == 0)
              __builtin_prefetch(ahead + kFewVectors * k + v * kLanes);
            const Vec y = load_elements<kType>(columns[v] + k, n);
            REDPOLL_UNROLL
            for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(x[r], y, sums[r][v]);
          }
        });
    const int64_t count = b.n - column;
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* const to = c.data + r * c.stride + column;
      std::array<float, kFewVectors> last;
      store_totals(sums[r], count >= kFewVectors ? to : last.data());
      if (count < kFewVectors) std::copy_n(last.data(), count, to);
    }
  }
}

// Inner products of four rows at a time with each of the columns.
template <int kColumns>
HWY_NOINLINE void multiply_thin(const Panel& p, const TileEpilogue& to) {
  const int64_t depth = p.taps * p.k;
  for (int64_t row = 0; row < p.m; row += kFewVectors) {
    Vec sums[kColumns][kFewVectors];
    REDPOLL_UNROLL
    for (int i = 0; i < kColumns * kFewVectors; ++i) sums[i / kFewVectors][i % kFewVectors] = splat(0);
    for (int64_t tap = 0; tap < p.taps; ++tap) {
      const float* const weights = static_cast<const float*>(p.weights) + tap * p.k;
      const float* a[kFewVectors];
      REDPOLL_UNROLL
      for (int r = 0; r < kFewVectors; ++r)
        a[r] = static_cast<const float*>(p.a) + p.tap_offsets[tap] + p.row_offsets[std::min(row + r, p.m - 1)];
      for_each_vector(
          p.k, [&](int64_t k, auto n) HWY_ATTR __attribute__((always_inline)) {
            Vec w[kColumns];
            REDPOLL_UNROLL
            for (int c = 0; c < kColumns; ++c) w[c] = load(weights + c * depth + k, n);
            REDPOLL_UNROLL
            for (int r = 0; r < kFewVectors; ++r) {
              const Vec x = load(a[r] + k, n);
              REDPOLL_UNROLL
              for (int c = 0; c < kColumns; ++c) sums[c][r] = multiply_add(x, w[c], sums[c][r]);
            }
          });
    }
    std::array<std::array<float, kFewVectors>, kColumns> totals;
    REDPOLL_UNROLL
    for (int c = 0; c < kColumns; ++c) store_totals(sums[c], totals[c].data());
    for (int64_t r = 0; r < std::min<int64_t>(kFewVectors, p.m - row); ++r) {
      for (int c = 0; c < kColumns; ++c)
        to.c[(row + r) * to.stride + c] = totals[c][r] + (to.bias != nullptr ? to.bias[c] : 0);
    }
  }
}

// For one whose rows are dense: a weighted sum of those. A single vector may be a partial one.
template <DType kType, int kRows, int kVectors>
HWY_NOINLINE void multiply_dense_rows(Rows<const float> a, const CachedMatrix& b, Rows<float> c, int64_t column,
                                      bool accumulate) {
  using T = Element<kType>;
  const int64_t lanes = kVectors > 1 ? kLanes : b.n - column;
  const int64_t stride = b.stride;
  const T* row = static_cast<const T*>(b.data) + column;
  int64_t fetched = column * b.k;  // In the order of memory, which is faster than that of use.
  const auto upcoming = b.upcoming;
  Vec sums[kRows][kVectors];
  REDPOLL_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const float* before = c.data + i / kVectors * c.stride + column + i % kVectors * kLanes;
    sums[i / kVectors][i % kVectors] = accumulate ? load(before, lanes) : splat(0);
  }
  for (int64_t k = 0, depth = b.k; k < depth; ++k, row += stride, fetched += kVectors * kLanes) {
    Vec x[kRows];
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) x[r] = splat(a.data[r * a.stride + k]);
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      for (const void* matrix : upcoming) {
        if (v * kLanes * sizeof(T) % 64 == 0) __builtin_prefetch(static_cast<const T*>(matrix) + fetched + v * kLanes);
      }
      const Vec y = load_elements<kType>(row + v * kLanes, lanes);
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = multiply_add(x[r], y, sums[r][v]);
    }
  }
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums[r][v], c.data + r * c.stride + column + v * kLanes, lanes);
  }
}

template <DType kType, int kRows = kWeightedRows>
HWY_INLINE void weigh_rows(Rows<const float> a, int64_t m, const CachedMatrix& b, Rows<float> c, bool accumulate) {
  if constexpr (kRows > 1) {
    if (m < kRows) return weigh_rows<kType, kRows - 1>(a, m, b, c, accumulate);
  }
  int64_t column = 0;
  for (; column + kFewVectors * kLanes <= b.n; column += kFewVectors * kLanes)
    multiply_dense_rows<kType, kRows, kFewVectors>(a, b, c, column, accumulate);
  for (; column < b.n; column += kLanes) multiply_dense_rows<kType, kRows, 1>(a, b, c, column, accumulate);
}

// Calls `tile` for runs of at most `most` rows. They are shared evenly, since a single one is bound by its loads.
template <class Tile>
HWY_INLINE void for_tiles(Rows<const float> a, int64_t m, int most, Rows<float> c, const Tile& tile) {
  const int64_t rows = div_up(m, div_up(m, most));
  for (int64_t row = 0; row < m; row += rows)
    tile({a.data + row * a.stride, a.stride}, std::min(rows, m - row), {c.data + row * c.stride, c.stride});
}

}  // namespace

void gemm_unpacked(Rows<const float> a, int64_t m, const Matrix& b, Rows<float> c) {
  if (b.k_stride != 1)
    return gemm_cached(a, m, {DType::kFloat32, b.data, b.k, b.n, b.k_stride, {b.data, b.data}}, c, false);
  for_tiles(a, m, kFewRows, c, [&](Rows<const float> left, int64_t rows, Rows<float> result) HWY_ATTR {
    constexpr std::array kByRows{multiply_dense_columns<DType::kFloat32, 1, false>,
                                 multiply_dense_columns<DType::kFloat32, 2, false>,
                                 multiply_dense_columns<DType::kFloat32, kFewRows, false>};
    kByRows[rows - 1](left, b, result);
  });
}

void gemm_thin(const Panel& panel, const TileEpilogue& finish) {
  constexpr std::array kByColumns{multiply_thin<1>, multiply_thin<2>, multiply_thin<kMaxThinColumns>};
  kByColumns[panel.n - 1](panel, finish);
}

void gemm_cached(Rows<const float> a, int64_t m, const CachedMatrix& b, Rows<float> c, bool accumulate) {
  for_tiles(a, m, kWeightedRows, c, [&](Rows<const float> left, int64_t rows, Rows<float> result) HWY_ATTR {
    if (b.dtype == DType::kFloat16) return weigh_rows<DType::kFloat16>(left, rows, b, result, accumulate);
    weigh_rows<DType::kFloat32>(left, rows, b, result, accumulate);
  });
}

template <DType kType>
void gemv_stored(const Panel& p, const PanelLayout& layout, const TileEpilogue& to) {
  const MatrixOf<Element<kType>> columns{static_cast<const Element<kType>*>(p.weights), layout.k, p.n, 1, layout.k};
  for (int64_t row = 0; row < p.m; row += 2) {
    const int64_t rows = std::min<int64_t>(p.m - row, 2);
    const int64_t* const offsets = p.row_offsets + row;
    std::array<float, 2 * kNR> totals{};
    const auto multiply = rows == 2 ? multiply_dense_columns<kType, 2, true> : multiply_dense_columns<kType, 1, true>;
    multiply({static_cast<const float*>(p.a) + offsets[0], offsets[rows - 1] - offsets[0]}, columns,
             {totals.data(), kNR});
    store_sums(totals.data(), row, rows, p.n, to);
  }
}

template <DType kType>
void expand_stored(const std::byte* panel, const PanelLayout& layout, int64_t first, int64_t count, int64_t n,
                   float* rows) {
  constexpr int64_t kRun = 64;
  const int64_t width = round_up(n, kLanes);
  std::array<float, kNR * kRun> columns;
  for (int64_t done = 0; done < count; done += kRun) {
    const int64_t run = std::min(kRun, count - done);
    for (int64_t column = 0; column < width; ++column) {
      const auto* source = reinterpret_cast<const Element<kType>*>(panel) + column * layout.k + first + done;
      for_each_vector(run, [&](int64_t i, auto lanes) HWY_ATTR {
        __builtin_prefetch(source + kNR * layout.k + i, 0, kSecondLevel);  // The next panel comes before more of K.
        store(load_elements<kType>(source + i, lanes), &columns[column * kRun + i]);
      });
    }
    transpose(columns.data(), kRun, rows + done * width, width, run, width);
  }
}

template void gemv_stored<DType::kFloat32>(const Panel&, const PanelLayout&, const TileEpilogue&);
template void gemv_stored<DType::kFloat16>(const Panel&, const PanelLayout&, const TileEpilogue&);
template void gemv_stored<DType::kBFloat16>(const Panel&, const PanelLayout&, const TileEpilogue&);
template void expand_stored<DType::kFloat32>(const std::byte*, const PanelLayout&, int64_t, int64_t, int64_t, float*);
template void expand_stored<DType::kFloat16>(const std::byte*, const PanelLayout&, int64_t, int64_t, int64_t, float*);
template void expand_stored<DType::kBFloat16>(const std::byte*, const PanelLayout&, int64_t, int64_t, int64_t, float*);

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
