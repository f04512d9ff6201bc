// Products that skip the zeros of their left operand. A rectifier makes half of it zeros, or more.
//
// One row at a time, each element that is not zero scales a row of weights from the first-level cache. The sums are
// those of the dense product, in the same order.
#include "backends/cpu/microkernels/float_tiles.hpp"

#if REDPOLL_X86_VECTORS
HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

constexpr int64_t kRun = sparse_run(kLanes);

// Eight elements are listed at a time, with a table that has the places of the bits of each byte.
constexpr hn::FixedTag<float, 8> kEight;

constexpr std::array<uint64_t, 256> kPlacesOfBits = [] {
  std::array<uint64_t, 256> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (int bit = 7; bit >= 0; --bit) table[bits] = (bits >> bit & 1) != 0 ? table[bits] << 8 | bit : table[bits];
  }
  return table;
}();

HWY_INLINE unsigned nonzero_bits(hn::Vec<decltype(kEight)> v) {
  return _mm256_movemask_ps(_mm256_cmp_ps(v.raw, _mm256_setzero_ps(), _CMP_NEQ_UQ));
}

// One run of all the rows.
template <class Float>
struct Lists {
  using Byte = std::conditional_t<std::is_const_v<Float>, const std::uint8_t, std::uint8_t>;
  using End = std::conditional_t<std::is_const_v<Float>, const std::int32_t, std::int32_t>;

  HWY_INLINE Lists(Float* packed, int64_t m, int64_t k)
      : ends(reinterpret_cast<End*>(packed + k / kRun * sparse_run_floats(m, kLanes))),
        values(reinterpret_cast<Float*>(ends + m)),
        places(reinterpret_cast<Byte*>(values + m * kRun + 8)) {}

  End* ends;
  Float* values;
  Byte* places;
};

template <int kVectors>
HWY_NOINLINE void multiply_run(const Panel& p, int64_t k, int64_t panel_stride, float* held, const TileEpilogue& to) {
  using Tiles = Floats<true>;
  constexpr int kPanels = kVectors / kTileVectors;
  const int64_t m = p.m;
  const Lists<const float> lists(static_cast<const float*>(p.a), m, k);
  const bool is_last = k + kRun >= p.taps * p.k;
  const float* panels[kPanels];
  REDPOLL_UNROLL
  for (int i = 0; i < kPanels; ++i)
    panels[i] = opaque(static_cast<const float*>(p.weights) + i * panel_stride + k * kNR);
  // The rows share out the prefetching of the next run's weights.
  constexpr int64_t kLines = kRun * kNR / 16;
  const float* const upcoming = is_last ? static_cast<const float*>(p.upcoming) : panels[0] + kRun * kNR;
  const int64_t lines_per_row = div_up(kLines, m);
  for (int64_t row = 0, i = 0; row < m; ++row, held += kVectors * kLanes) {
    for (int64_t line = row * lines_per_row; line < std::min(kLines, (row + 1) * lines_per_row); ++line) {
      REDPOLL_UNROLL
      for (int j = 0; j < kPanels; ++j) __builtin_prefetch(upcoming + j * panel_stride + 16 * line, 0, 2);
    }
    if (is_last) Tiles::prefetch<1, kVectors>(to.c + (row + 1) * to.stride, 0);
    if (is_last && to.residual != nullptr) Tiles::prefetch<1, kVectors>(to.residual + (row + 1) * to.stride, 0);
    const float* const start = k > 0 ? held : (to.accumulate ? to.c + row * to.stride : to.bias);
    Vec sums[1][kVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[0][v] = start != nullptr ? load(start + v * kLanes) : splat(0);
    Tiles::prefetch<1, kVectors>(held + kVectors * kLanes, 0);
    for (const int64_t end = lists.ends[row]; i < end; ++i) {
      const Vec x = splat(lists.values[i]);
      const int64_t offset = opaque(lists.places[i] * kNR);
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[0][v] = hn::MulAdd(x, load(panels[v / kTileVectors] + offset + v % kTileVectors * kLanes), sums[0][v]);
    }
    if (is_last) {
      Tiles::finish<1>(sums, to, row, p);
      continue;
    }
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums[0][v], held + v * kLanes);
  }
}

template <int kVectors = kMaxSparseVectors>
HWY_INLINE auto run_multiplier(int64_t n) {
  if constexpr (kVectors > kMinSparseVectors) {
    if (n < kVectors * kLanes) return run_multiplier<kVectors - kTileVectors>(n);
  }
  return &multiply_run<kVectors>;
}

}  // namespace

float sample_density(const Panel& p) {
  constexpr int64_t kSamples = 4;
  int64_t count = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    for (int64_t tap = 0; tap < p.taps; ++tap) {
      const float* const x =
          static_cast<const float*>(p.a) + p.tap_offsets[tap] + p.row_offsets[(2 * sample + 1) * p.m / (2 * kSamples)];
      for (int64_t k = 0; k < p.k; k += 8) count += __builtin_popcount(nonzero_bits(hn::LoadU(kEight, x + k)));
    }
  }
  return static_cast<float>(count) / static_cast<float>(kSamples * p.taps * p.k);
}

void pack_sparse_rows(const Panel& p, float* packed) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  const int64_t m = p.m;
  const int64_t length = p.k;
  const int64_t depth = p.taps * length;
  for (int64_t row = 0; row < m; ++row) {
    const float* const start = static_cast<const float*>(p.a) + p.row_offsets[row];
    const int64_t* tap = p.tap_offsets;
    for (int64_t first = 0, k = 0; first < depth; first += kRun) {
      const Lists<float> lists(packed, m, first);
      int64_t count = row > 0 ? lists.ends[row - 1] : 0;
      for (int64_t place = 0, run = std::min(kRun, depth - first); place < run; place += 8, k += 8) {
        if (k == length) {
          k = 0;
          ++tap;
        }
        const auto v = hn::LoadU(kEight, start + *tap + k);
        const unsigned bits = nonzero_bits(v);
        const __m256i order =
            _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(&kPlacesOfBits[bits])));
        _mm256_storeu_ps(lists.values + count, _mm256_permutevar8x32_ps(v.raw, order));
        const uint64_t places = kPlacesOfBits[bits] + place * kEachByte;
        std::memcpy(lists.places + count, &places, sizeof places);
        count += __builtin_popcount(bits);
      }
      lists.ends[row] = static_cast<std::int32_t>(count);
    }
  }
}

void gemm_sparse(const Panel& panel, int64_t panel_stride, float* sums, const TileEpilogue& finish) {
  const auto multiply = run_multiplier(panel.n);
  for (int64_t k = 0; k < panel.taps * panel.k; k += kRun) multiply(panel, k, panel_stride, sums, finish);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
#endif
