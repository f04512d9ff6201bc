// Winograd's inner product: a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1.
//
// The last two terms belong to a row and a column, so a pair takes one multiply-add and two additions. Half of each
// panel's columns are done so and half in the usual way, which keeps the adders and the multipliers busy together. The
// sums lose the smaller operand's low bits, so powers of two first bring all operands to about one size.
#include <bit>

#include "backends/cpu/microkernels/float_tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
#if HWY_TARGET != HWY_SCALAR
namespace {

constexpr int kPlainVectors = kTileVectors / 2;
constexpr int64_t kChunkFloats = kPairedMR * kLanes;  // A vector of each row.

using Tiles = Floats<true>;

// Calls `body(rows, k, place)` for each vector of a tile's rows, which is at `k` in its tap and at `place` in all of K.
template <class Body>
HWY_INLINE void for_each_chunk(const Panel& p, int64_t first_row, const Body& body) {
  for (int64_t tap = 0; tap < p.taps; ++tap) {
    const float* rows[kPairedMR];
    REDPOLL_UNROLL
    for (int r = 0; r < kPairedMR; ++r)
      rows[r] = static_cast<const float*>(p.a) + p.tap_offsets[tap] + p.row_offsets[std::min(first_row + r, p.m - 1)];
    for (int64_t k = 0, length = p.k; k < length; k += kLanes) body(rows, k, tap * length + k);
  }
}

HWY_NOINLINE bool is_all_zeros(const Panel& p, int64_t row) {
  for (int64_t tap = 0; tap < p.taps; ++tap) {
    const float* const x = static_cast<const float*>(p.a) + p.tap_offsets[tap] + p.row_offsets[std::min(row, p.m - 1)];
    if (std::any_of(x, x + p.k, [](float element) { return element != 0; })) return false;
  }
  return true;
}

const float* scale_panel(const float* panel, int64_t k, const float* rows, const float* columns,
                         float* HWY_RESTRICT scaled) {
  for (int64_t i = 0; i < k; ++i) {
    REDPOLL_UNROLL
    for (int64_t j = 0; j < kNR; j += kLanes)
      store(load(panel + i * kNR + j) * splat(rows[i]) * load(columns + j), scaled + i * kNR + j);
  }
  return scaled;
}

// For each of the columns that are paired, the sum of the products of its pairs.
HWY_NOINLINE void sum_pairs(const float* panel, int64_t k, float* totals) {
  constexpr int kChains = kLanes / 2;
  for (int64_t j = kPlainVectors * kLanes; j < kNR; j += kLanes) {
    Vec sums[kChains];
    REDPOLL_UNROLL
    for (Vec& sum : sums) sum = splat(0);
    for (const float* b = panel + j; b < panel + k * kNR; b += kLanes * kNR) {
      REDPOLL_UNROLL
      for (int i = 0; i < kChains; ++i)
        sums[i] = hn::MulAdd(load(b + 2 * i * kNR), load(b + (2 * i + 1) * kNR), sums[i]);
    }
    REDPOLL_UNROLL
    for (int i = 1; i < kChains; ++i) sums[0] = sums[0] + sums[i];
    store(sums[0], totals + j);
  }
}

HWY_INLINE void multiply_pair(Vec (*sums)[kTileVectors], const float* a, const float* b) {
  Vec first[kTileVectors];
  Vec second[kTileVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kTileVectors; ++v) {
    first[v] = load(b + v * kLanes);
    second[v] = load(b + kNR + v * kLanes);
  }
  REDPOLL_UNROLL
  for (int r = 0; r < kPairedMR; ++r) {
#if HWY_TARGET == HWY_AVX2
    // The sums, two rows of weights and two elements fill the registers exactly, which g++ 12 does not manage.
    Vec plain = sums[r][0];
    Vec paired = sums[r][1];
    asm volatile(
        "vbroadcastss %2, %%ymm14\n\tvbroadcastss %3, %%ymm15\n\t"
        "vfmadd231ps %4, %%ymm14, %0\n\tvfmadd231ps %5, %%ymm15, %0\n\t"
        "vaddps %7, %%ymm14, %%ymm14\n\tvaddps %6, %%ymm15, %%ymm15\n\tvfmadd231ps %%ymm14, %%ymm15, %1"
        : "+x"(plain.raw), "+x"(paired.raw)
        : "m"(a[r * kLanes]), "m"(a[r * kLanes + 1]), "x"(first[0].raw), "x"(second[0].raw), "x"(first[1].raw),
          "x"(second[1].raw)
        : "xmm14", "xmm15");
    sums[r][0] = plain;
    sums[r][1] = paired;
#elif HWY_TARGET == HWY_AVX3
    // Here g++ 12 would move the sums from register to register.
    Vec s0 = sums[r][0], s1 = sums[r][1], s2 = sums[r][2], s3 = sums[r][3];
    asm volatile(
        "vbroadcastss %4, %%zmm28\n\tvbroadcastss %5, %%zmm29\n\t"
        "vfmadd231ps %6, %%zmm28, %0\n\tvfmadd231ps %7, %%zmm28, %1\n\t"
        "vaddps %12, %%zmm28, %%zmm30\n\tvaddps %8, %%zmm29, %%zmm31\n\tvfmadd231ps %%zmm30, %%zmm31, %2\n\t"
        "vfmadd231ps %10, %%zmm29, %0\n\tvfmadd231ps %11, %%zmm29, %1\n\t"
        "vaddps %13, %%zmm28, %%zmm30\n\tvaddps %9, %%zmm29, %%zmm31\n\tvfmadd231ps %%zmm30, %%zmm31, %3"
        : "+v"(s0.raw), "+v"(s1.raw), "+v"(s2.raw), "+v"(s3.raw)
        : "m"(a[r * kLanes]), "m"(a[r * kLanes + 1]), "v"(first[0].raw), "v"(first[1].raw), "v"(first[2].raw),
          "v"(first[3].raw), "v"(second[0].raw), "v"(second[1].raw), "v"(second[2].raw), "v"(second[3].raw)
        : "xmm28", "xmm29", "xmm30", "xmm31");
    sums[r][0] = s0;
    sums[r][1] = s1;
    sums[r][2] = s2;
    sums[r][3] = s3;
#else
    const Vec x = splat(a[r * kLanes]);
    const Vec y = splat(a[r * kLanes + 1]);
    REDPOLL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      sums[r][v] = v < kPlainVectors ? multiply_add(y, second[v], multiply_add(x, first[v], sums[r][v]))
                                     : multiply_add(x + second[v], y + first[v], sums[r][v]);
    }
#endif
  }
}

template <int kRows>
HWY_INLINE void finish_rows(Vec (*sums)[kTileVectors], const TileEpilogue& to, int64_t row, const Panel& p) {
  if (to.accumulate) Tiles::add<kRows>(sums, to.c + row * to.stride, to.stride, kNR);
  if (to.bias != nullptr) Tiles::add<kRows>(sums, to.bias, 0, kNR);
  Tiles::finish<kRows>(sums, to, row, p);
}

HWY_INLINE void finish_tile(Vec (*sums)[kTileVectors], const float* header, const float* column_scales,
                            const TileEpilogue& to, int64_t row, const Panel& p) {
  REDPOLL_UNROLL
  for (int i = 0; i < kPairedMR * kTileVectors; ++i) {
    Vec& sum = sums[i / kTileVectors][i % kTileVectors];
    sum = sum * splat(opaque(header)[kPairedMR + i / kTileVectors]) *
          load(opaque(column_scales) + i % kTileVectors * kLanes);
  }
  if (row + kPairedMR <= p.m) return finish_rows<kPairedMR>(sums, to, opaque(row), p);
  REDPOLL_UNROLL
  for (int r = 0; r < kPairedMR - 1; ++r) {
    if (row + r < p.m) finish_rows<1>(sums + r, to, opaque(row + r), p);
  }
}

}  // namespace

bool pack_paired_rows(const Panel& p, const float* row_scales, float size, float* packed) {
  const int64_t depth = p.taps * p.k;
  for (int64_t row = 0; row < p.m; row += kPairedMR, packed += paired_rows_floats(1, depth)) {
    Vec squares[kPairedMR];
    Vec pairs[kPairedMR];
    REDPOLL_UNROLL
    for (int r = 0; r < kPairedMR; ++r) squares[r] = pairs[r] = splat(0);
    float* const chunks = packed + kPairedHeaderFloats;
    for_each_chunk(p, row, [&](const float* const* rows, int64_t k, int64_t place) HWY_ATTR {
      const Vec scale = load(row_scales + place);
      REDPOLL_UNROLL
      for (int r = 0; r < kPairedMR; ++r) {
        const Vec v = load(rows[r] + k) * scale;
        store(v, chunks + place * kPairedMR + r * kLanes);
        squares[r] = multiply_add(v, v, squares[r]);
        pairs[r] = multiply_add(v, hn::Reverse2(kFloats, v), pairs[r]);
      }
    });
    Vec factors[kPairedMR];
    REDPOLL_UNROLL
    for (int r = 0; r < kPairedMR; ++r) {
      const float mean = sum_of_lanes(squares[r]) * (1 / static_cast<float>(depth));
      const bool is_moderate = mean > 1e-24F && mean < 1e24F;
      if (!is_moderate && !is_all_zeros(p, row + r)) return false;
      const std::uint32_t exponent = (std::bit_cast<std::uint32_t>(mean) >> 23) / 2 + 64;  // Of the root, rounded.
      const float factor = std::bit_cast<float>((254 - exponent) << 23) * size;
      factors[r] = splat(factor);
      packed[r] = sum_of_lanes(pairs[r]) * factor * (factor * -0.5F);
      packed[kPairedMR + r] = is_moderate ? std::bit_cast<float>(exponent << 23) * (1 / size) : 0;
    }
    for (float* chunk = chunks; chunk < chunks + depth * kPairedMR; chunk += kChunkFloats) {
      REDPOLL_UNROLL
      for (int r = 0; r < kPairedMR; ++r) store(load(chunk + r * kLanes) * factors[r], chunk + r * kLanes);
    }
  }
  return true;
}

void gemm_paired(const Panel& p, const PanelScales& scales, float* buffer, const TileEpilogue& to) {
  const int64_t depth = p.taps * p.k;
  const int64_t tiles = div_up(p.m, kPairedMR);
  const int64_t run = round_up(div_up(depth, div_up(depth, kPairedRunFloats / kNR)), kLanes);
  float* const held = buffer + kPairedRunFloats;
  // The tiles share out the prefetching of the next panel, as in Prefetcher.
  constexpr int kTurns = kLanes == 16 ? 4 : 1;
  const auto* ahead = static_cast<const char*>(p.upcoming);
  const int64_t row_bytes = kNR * kWordBytes / (p.is_upcoming_compressed ? 2 : 1);
  const int64_t half = depth * row_bytes / 2;
  const int64_t step = div_up(kLanes * row_bytes / 2 / kTurns, tiles);
  for (int64_t first = 0; first < depth; first += run) {
    const int64_t count = std::min(run, depth - first);
    const float* weights = static_cast<const float*>(p.weights) + first * kNR;
    if (scales.inverse_rows != nullptr)
      weights = scale_panel(weights, count, scales.inverse_rows + first, scales.inverse_columns, buffer);
    const float* const end = weights + count * kNR;
    std::array<float, kNR> pairs;
    sum_pairs(weights, count, pairs.data());
    const bool is_last = first + count == depth;
    const auto* header = static_cast<const float*>(p.a);
    for (int64_t row = 0; row < p.m; row += kPairedMR, header += paired_rows_floats(1, depth)) {
      // The rows' own products are taken out once, in the first run.
      static constexpr std::array<float, kPairedMR> kNone{};
      const float* const of_rows = first == 0 ? header : kNone.data();
      Vec sums[kPairedMR][kTileVectors];
      REDPOLL_UNROLL
      for (int i = 0; i < kPairedMR * kTileVectors; ++i) {
        const int v = i % kTileVectors;
        sums[i / kTileVectors][v] =
            v < kPlainVectors ? splat(0) : splat(of_rows[i / kTileVectors]) - load(opaque(pairs.data()) + v * kLanes);
      }
      if (is_last) Tiles::prefetch<kPairedMR, kTileVectors>(to.c + row * to.stride, to.stride);
      if (is_last && to.residual != nullptr)
        Tiles::prefetch<kPairedMR, kTileVectors>(to.residual + row * to.stride, to.stride);
      const float* a = header + kPairedHeaderFloats + first * kPairedMR;
      // The next tile's rows start far from where these end.
      if (run < depth) Tiles::prefetch<1, kPairedMR>(a + paired_rows_floats(1, depth), 0);
      for (const float* b = weights; b < end; b += kLanes * kNR, a += kChunkFloats) {
        REDPOLL_UNROLL
        for (int k = 0; k < kLanes; k += 2) {
          constexpr int kEvery = kLanes / 2 / kTurns;
          if (k % kEvery == 0) __builtin_prefetch(ahead + k / kEvery % 2 * half, 0, 2);
          if (k % (2 * kEvery) == kEvery) ahead += step;
          multiply_pair(sums, a + k, b + k * kNR);
        }
      }
      if (first > 0) Tiles::add<kPairedMR>(sums, held + opaque(row) * kNR, kNR, kNR);
      if (!is_last) {
        REDPOLL_UNROLL
        for (int i = 0; i < kPairedMR * kTileVectors; ++i)
          store(sums[i / kTileVectors][i % kTileVectors], held + row * kNR + i * kLanes);
        continue;
      }
      finish_tile(sums, header, scales.columns, to, row, p);
    }
  }
}

void survey_rows(const float* panel, int64_t k, int64_t width, float* greatest) {
  // As integers, the magnitudes are in order, and NaN is the greatest.
  for (int64_t i = 0; i < k; ++i, panel += width, greatest += kLanes) {
    IntVec highest = hn::BitCast(kInts, load(greatest));
    for (int64_t j = 0; j < width; j += kLanes)
      highest = hn::Max(highest, hn::BitCast(kInts, hn::Abs(load(panel + j))));
    store(hn::BitCast(kFloats, highest), greatest);
  }
}

void survey_columns(const float* panel, int64_t k, const float* inverse_rows, float* totals) {
  Vec sums[3][kTileVectors];
  REDPOLL_UNROLL
  for (int i = 0; i < 3 * kTileVectors; ++i) sums[i / kTileVectors][i % kTileVectors] = load(totals + i * kLanes);
  for (int64_t i = 0; i < k; ++i, panel += kNR) {
    REDPOLL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      const Vec weight = hn::Abs(load(panel + v * kLanes) * splat(inverse_rows[i]));
      sums[0][v] = sums[0][v] + weight;
      sums[1][v] = hn::MulAdd(weight, weight, sums[1][v]);
      sums[2][v] = sums[2][v] + hn::IfThenElseZero(hn::Eq(weight, splat(0)), splat(1));
    }
  }
  REDPOLL_UNROLL
  for (int i = 0; i < 3 * kTileVectors; ++i) store(sums[i / kTileVectors][i % kTileVectors], totals + i * kLanes);
}
#endif
}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
