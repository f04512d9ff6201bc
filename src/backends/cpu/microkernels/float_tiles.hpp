// The Arithmetic of float32, with the epilogue that all products of floats share.
#pragma once

#include <bit>

#include "backends/cpu/microkernels/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// `kWhole` says that the last vector is full, which takes the masks out of the common case. `kIsNarrow` says that
/// there is only one, which leaves registers to spare.
template <bool kWhole, bool kIsNarrow = false>
struct Floats {
  using Sum = Vec;
  using Target = TileEpilogue;
  static constexpr int kUnroll = 4;
  static constexpr bool kSplitsK = true;

  static HWY_INLINE Vec zero() { return splat(0); }
  static HWY_INLINE Vec weights(const Word* at) { return load(reinterpret_cast<const float*>(at)); }
  static HWY_INLINE Vec broadcast(const Word* at) { return splat(*reinterpret_cast<const float*>(at)); }
  static HWY_INLINE Vec accumulate(Vec sum, Vec x, Vec w) {
    return kIsNarrow ? hn::MulAdd(x, w, sum) : multiply_add(x, w, sum);
  }

  template <int kVectors>
  static HWY_INLINE int64_t lanes(int vector, int64_t columns) {
    return kWhole || vector < kVectors - 1 ? kLanes : columns - vector * kLanes;
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add(Vec (*sums)[kVectors], const float* rows, int64_t stride, int64_t columns) {
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r, rows = opaque(rows + stride)) {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = sums[r][v] + load(rows + v * kLanes, lanes<kVectors>(v, columns));
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void prefetch(const float* rows, int64_t stride) {
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r, rows = opaque(rows + stride)) {
      REDPOLL_UNROLL
      for (int64_t i = 0; i < kVectors * kLanes; i += 16) __builtin_prefetch(rows + i, 0, 3);
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void start(Vec (*sums)[kVectors], const TileEpilogue& to, int64_t row, const Panel& panel) {
    const int64_t columns = panel.n;
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = to.bias != nullptr ? load(to.bias + v * kLanes, lanes<kVectors>(v, columns)) : splat(0);
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    if (to.accumulate) return add<kRows>(sums, to.c + row * to.stride, to.stride, columns);
    // The lines that `finish` touches arrive while the sums are made.
    prefetch<kRows, kVectors>(to.c + row * to.stride, to.stride);
    if (to.residual != nullptr) prefetch<kRows, kVectors>(to.residual + row * to.stride, to.stride);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void finish(Vec (*sums)[kVectors], const TileEpilogue& to, int64_t row, const Panel& panel) {
    const int64_t columns = panel.n;
    const int64_t stride = to.stride;
    if (to.residual != nullptr) add<kRows>(sums, to.residual + row * stride, stride, columns);
    if (to.slopes != nullptr) {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec slope = load(to.slopes + v * kLanes, lanes<kVectors>(v, columns));
        REDPOLL_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][v] = unless_negative(sums[r][v], sums[r][v] * slope);
      }
    }
    float* c = to.c + row * stride;
    // Clamping takes the units that multiply, which shows where K is short.
    if (std::bit_cast<uint64_t>(to.bounds) == std::bit_cast<uint64_t>(Bounds())) {
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r, c = opaque(c + stride)) {
        REDPOLL_UNROLL
        for (int v = 0; v < kVectors; ++v) store(sums[r][v], c + v * kLanes, lanes<kVectors>(v, columns));
      }
      return;
    }
    const Vec low = splat(to.bounds.low);
    const Vec high = splat(to.bounds.high);
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r, c = opaque(c + stride)) {
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        store(clamp(sums[r][v], low, high), c + v * kLanes, lanes<kVectors>(v, columns));
    }
  }
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
