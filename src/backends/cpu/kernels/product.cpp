// The inner loop of every matrix product and dense convolution.
#include "backends/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Steps of the depth between two prefetches and two loop branches.
constexpr int kUnroll = 4;

// Walks through the next panel, a little in each round of the depth loop, so that it is in the cache when needed.
struct Prefetcher {
  const char* next;
  int64_t step;
};

template <int kRows, int kVectors>
struct Tile {
  // Two multiply-add units with a latency of four need eight sums in flight. Small tiles split the depth to get them.
  static constexpr int kSets = kRows * kVectors <= 2 ? 4 : (kRows * kVectors <= 4 ? 2 : 1);

  // `lanes_in_last` is how many columns the last vector holds.
  static HWY_INLINE int64_t lanes(int vector, int64_t lanes_in_last) {
    return vector == kVectors - 1 ? lanes_in_last : kLanes;
  }

  HWY_INLINE void start(const PanelProduct& p, const float* c, int64_t last) {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = p.bias != nullptr ? load(p.bias + v * kLanes, lanes(v, last)) : splat(0);
      REDPOLL_UNROLL
      for (int i = 0; i < kSets * kRows; ++i) sums[i][v] = i < kRows ? bias : splat(0);
    }
    if (p.accumulate) add(c, p.c_stride, last);
  }

  HWY_INLINE void add(const float* rows, int64_t stride, int64_t last) {
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = sums[r][v] + load(rows + r * stride + v * kLanes, lanes(v, last));
    }
  }

  HWY_INLINE void step(int set, const float* const* a, int64_t k, const float* b) {
    Vec row[kVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) row[v] = load(b + v * kLanes);
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec x = splat(a[r][k]);
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[set * kRows + r][v] = hn::MulAdd(x, row[v], sums[set * kRows + r][v]);
    }
  }

  HWY_INLINE void finish(const PanelProduct& p, int64_t offset, int64_t last) {
    REDPOLL_UNROLL
    for (int i = kRows; i < kSets * kRows; ++i) {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[i % kRows][v] = sums[i % kRows][v] + sums[i][v];
    }
    const int64_t stride = p.c_stride;
    if (p.residual != nullptr) add(p.residual + offset, stride, last);
    const Vec low = splat(p.bounds.low);
    const Vec high = splat(p.bounds.high);
    float* c = p.c + offset;
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        store(clamp(sums[r][v], low, high), c + r * stride + v * kLanes, lanes(v, last));
    }
  }

  Vec sums[kSets * kRows][kVectors];
};

// `kWhole` says that the last vector is full, which takes the masks out of the common case.
template <int kRows, int kVectors, bool kWhole>
HWY_NOINLINE void multiply_tiles(const PanelProduct& p, int64_t first_row, int64_t tiles, Prefetcher& ahead) {
  using Sums = Tile<kRows, kVectors>;
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t last = kWhole ? kLanes : p.columns - (kWidth - kLanes);
  const int64_t depth = p.depth;
  const char* prefetch = ahead.next;
  const int64_t prefetch_step = ahead.step;

  for (int64_t row = first_row; row < first_row + tiles * kRows; row += kRows) {
    const int64_t offset = row * p.c_stride;
    Sums tile;
    tile.start(p, p.c + offset, last);
    const float* b = p.panel;
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const float* a[kRows];
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) a[r] = p.a + p.segment_offsets[segment] + p.row_offsets[row + r];
      int64_t k = 0;
      for (; k + kUnroll <= depth; k += kUnroll, b += kUnroll * kWidth, prefetch += prefetch_step) {
        __builtin_prefetch(prefetch, 0, 2);
        REDPOLL_UNROLL
        for (int u = 0; u < kUnroll; ++u) tile.step(u % Sums::kSets, a, k + u, b + u * kWidth);
      }
      for (; k < depth; ++k, b += kWidth) tile.step(0, a, k, b);
    }
    tile.finish(p, offset, last);
  }
  ahead.next = prefetch;
}

template <int kVectors, bool kWhole, int kRows = kTileRows>
HWY_INLINE void multiply_rows(const PanelProduct& p, int64_t first_row, int64_t rows, int64_t tiles,
                              Prefetcher& ahead) {
  if (rows == kRows) return multiply_tiles<kRows, kVectors, kWhole>(p, first_row, tiles, ahead);
  if constexpr (kRows > 1) multiply_rows<kVectors, kWhole, kRows - 1>(p, first_row, rows, tiles, ahead);
}

template <int kVectors, bool kWhole>
void multiply_panel(const PanelProduct& p) {
  // The rows are shared evenly among the tiles: a last tile of one or two would run at a fraction of the speed.
  const int64_t tiles = div_up(p.rows, kTileRows);
  const int64_t rows = p.rows / tiles;
  const int64_t taller = p.rows % tiles;
  constexpr int64_t kRoundBytes = int64_t{kUnroll} * kVectors * kLanes * sizeof(float);
  Prefetcher ahead{reinterpret_cast<const char*>(p.upcoming != nullptr ? p.upcoming : p.panel),
                   p.upcoming != nullptr ? div_up(kRoundBytes, tiles) : 0};
  if (taller > 0) multiply_rows<kVectors, kWhole>(p, 0, rows + 1, taller, ahead);
  multiply_rows<kVectors, kWhole>(p, taller * (rows + 1), rows, tiles - taller, ahead);
}

template <int kVectors = kTileVectors>
HWY_INLINE void multiply_vectors(const PanelProduct& p) {
  if (p.columns == kVectors * kLanes) return multiply_panel<kVectors, true>(p);
  if (p.columns > (kVectors - 1) * kLanes) return multiply_panel<kVectors, kLanes == 1>(p);
  if constexpr (kVectors > 1) multiply_vectors<kVectors - 1>(p);
}

}  // namespace

void multiply(const PanelProduct& product) { multiply_vectors(product); }

void pack(const Matrix& matrix, float* packed) {
  for (int64_t first = 0; first < matrix.columns; first += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, matrix.columns - first);
    const int64_t width = round_up(columns, kLanes);
    const float* source = matrix.data + first * matrix.column_stride;
    float* panel = packed + first * matrix.depth;
    if (matrix.column_stride == 1) {
      for (int64_t k = 0; k < matrix.depth; ++k) {
        const float* row = source + k * matrix.depth_stride;
        for_each_vector(columns, [&](int64_t i, auto n) HWY_ATTR { store(load(row + i, n), panel + k * width + i); });
      }
      continue;
    }
    if (columns < width) std::fill_n(panel, matrix.depth * width, 0.0F);
    if (matrix.depth_stride == 1) {
      transpose(source, matrix.column_stride, panel, width, matrix.depth, columns);
      continue;
    }
    for (int64_t k = 0; k < matrix.depth; ++k) {
      for (int64_t i = 0; i < columns; ++i)
        panel[k * width + i] = source[k * matrix.depth_stride + i * matrix.column_stride];
    }
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
