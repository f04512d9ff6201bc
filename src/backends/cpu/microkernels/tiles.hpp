// The inner loop of every matrix product and dense convolution, for any kind of word.
//
// An Arithmetic says how words are loaded and multiplied, and how a tile of sums starts and where it goes.
#pragma once

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Walks through the next panel, a little in each round of the loop over K, so that it is in the cache when needed.
struct Prefetcher {
  const char* next;
  int64_t step;
  int64_t half;  ///< It goes through both halves at once.
};

template <class Arithmetic, int kRows, int kVectors>
HWY_INLINE void multiply_step(typename Arithmetic::Sum (*sums)[kVectors], const Word* const* a, int64_t k,
                              const Word* b) {
  decltype(Arithmetic::weights(b)) row[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) row[v] = Arithmetic::weights(b + v * kLanes);
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const auto x = Arithmetic::broadcast(a[r] + k);
    if constexpr (kVectors == 2 && requires { &Arithmetic::accumulate_two; }) {
      Arithmetic::accumulate_two(sums[r], x, row);
    } else {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Arithmetic::accumulate(sums[r][v], x, row[v]);
    }
  }
}

template <class Arithmetic, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const Panel& p, const typename Arithmetic::Target& target, int64_t first_row,
                                 int64_t tiles, Prefetcher& ahead) {
  // Two multiply-add units with a latency of four need eight sums in flight. Small tiles split K to get them.
  constexpr int kSets = !Arithmetic::kSplitsK || kRows * kVectors > 6 ? 1 : (kRows * kVectors > 2 ? 2 : 4);
  constexpr int kUnroll = Arithmetic::kUnroll;
  constexpr int64_t kWidth = kVectors * kLanes;
  // AVX-512 can broadcast within a multiply-add, which stays one micro-operation only if its address has no index.
  constexpr bool kMovesRows = kLanes == 16 && kVectors == 1 && Arithmetic::kSplitsK;
  const int64_t rest = p.k % kUnroll;
  const int64_t whole = p.k - rest;
  const int64_t* const last_tap = p.tap_offsets + p.taps;
  const char* prefetch = ahead.next;
  const int64_t prefetch_step = ahead.step;
  const int64_t half = ahead.half;

  for (int64_t row = first_row; row < first_row + tiles * kRows; row += kRows) {
    typename Arithmetic::Sum sums[kSets * kRows][kVectors];
    REDPOLL_UNROLL
    for (int i = 0; i < kSets * kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Arithmetic::zero();
    Arithmetic::template start<kRows>(sums, target, opaque(row), p);
    const auto* b = static_cast<const Word*>(p.weights);
    int64_t offsets[kRows];
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) offsets[r] = opaque(p.row_offsets[row + r]);
    const int64_t* tap = p.tap_offsets;
    do {
      const Word* x = static_cast<const Word*>(p.a) + *tap;
      const Word* a[kRows];
      const auto find_rows = [&]() HWY_ATTR {
        REDPOLL_UNROLL
        for (int r = 0; r < kRows; ++r) a[r] = kMovesRows ? opaque(x + offsets[r]) : x + offsets[r];
      };
      for (const Word* const end = x + whole; x != end; x = opaque(x + kUnroll), b += kUnroll * kWidth) {
        find_rows();
        REDPOLL_UNROLL
        for (int u = 0; u < kUnroll; ++u) {
          // Two runs of memory at once come faster than one.
          if (const int turn = u % (kUnroll / 2); turn == 0 || kWidth * sizeof(Word) > 64)
            __builtin_prefetch(prefetch + turn * prefetch_step + (u == turn ? 0 : half), 0, 2);
          multiply_step<Arithmetic, kRows>(sums + u % kSets * kRows, a, u, b + u * kWidth);
        }
        prefetch += kUnroll * prefetch_step;
      }
      find_rows();
      REDPOLL_UNROLL
      for (int u = 0; u < kUnroll - 1; ++u, b += kWidth) {
        if (u >= rest) break;
        multiply_step<Arithmetic, kRows>(sums, a, u, b);
      }
    } while (++tap != last_tap);
    REDPOLL_UNROLL
    for (int i = kRows * kVectors; i < kSets * kRows * kVectors; ++i) {
      auto& sum = sums[i / kVectors % kRows][i % kVectors];
      sum = sum + sums[i / kVectors][i % kVectors];
    }
    Arithmetic::template finish<kRows>(sums, target, opaque(row), p);
  }
  ahead.next = prefetch;
}

template <class Arithmetic, int kVectors, int kRows = kMR>
HWY_INLINE void multiply_rows(const Panel& p, const typename Arithmetic::Target& target, int64_t first_row,
                              int64_t rows, int64_t tiles, Prefetcher& ahead) {
  if (rows == kRows) return multiply_tiles<Arithmetic, kRows, kVectors>(p, target, first_row, tiles, ahead);
  if constexpr (kRows > 1) multiply_rows<Arithmetic, kVectors, kRows - 1>(p, target, first_row, rows, tiles, ahead);
}

template <class Arithmetic, int kVectors = kTileVectors, int kMinVectors = 1>
void multiply_panel(const Panel& p, const typename Arithmetic::Target& target) {
  if constexpr (kVectors > kMinVectors) {
    if (p.n <= (kVectors - 1) * kLanes) return multiply_panel<Arithmetic, kVectors - 1, kMinVectors>(p, target);
  }
  // The rows are shared evenly among the tiles: a last tile of one or two would run at a fraction of the speed.
  const auto all = static_cast<int>(p.m);
  const int tiles = (all + kMR - 1) / kMR;
  const int rows = all / tiles;
  const int taller = all % tiles;
  constexpr auto kStepBytes = static_cast<int>(kVectors * kLanes * sizeof(Word));
  const int upcoming_bytes = p.is_upcoming_compressed ? kStepBytes / 2 : kStepBytes;
  Prefetcher ahead{static_cast<const char*>(p.upcoming), (upcoming_bytes / 2 + tiles - 1) / tiles,
                   p.taps * p.k * upcoming_bytes / 2};
  if (taller > 0) multiply_rows<Arithmetic, kVectors>(p, target, 0, rows + 1, taller, ahead);
  multiply_rows<Arithmetic, kVectors>(p, target, taller * (rows + 1), rows, tiles - taller, ahead);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
