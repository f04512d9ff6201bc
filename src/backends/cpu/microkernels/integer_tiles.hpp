// How tiles of integer sums start, and where they go.
#pragma once

#include "backends/cpu/microkernels/dots.hpp"
#include "backends/cpu/microkernels/rounding.hpp"
#include "backends/cpu/microkernels/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

using std::int32_t;

/// The commonest results go straight from the registers. Any other goes through the first-level cache, so that one copy
/// of the long epilogue serves tiles of every size.
enum class Exit { kBytes, kAddedBytes, kWholeFloats, kShiftedFloats, kSums, kGeneral };

/// Whether a short vector of bytes costs no more than a whole one.
inline constexpr bool kMasksBytes = kLanes == 16;

struct Results : Requantization {
  Results(const Requantization& to, const Panel& panel) : Requantization(to) {
    const bool is_whole = panel.n % kLanes == 0;
    if (!is_whole && !kMasksBytes) return;
    if (addition != nullptr && shift == nullptr && residual == nullptr) exit = Exit::kAddedBytes;
    if (is_plain() && gives_bytes()) exit = Exit::kBytes;
    if (!is_whole) return;
    if (dtype == DType::kFloat32 && shift != nullptr && !rounds) exit = Exit::kShiftedFloats;
    if (is_plain() && rounds) exit = Exit::kWholeFloats;
    if (is_plain() && dtype == DType::kInt32) exit = Exit::kSums;
  }

  Exit exit = Exit::kGeneral;
};

/// Calls `put(sum, vector, address)` for each of a tile's vectors.
template <int kRows, int kVectors, class T, class Put>
HWY_INLINE void put_tile(IntVec (*sums)[kVectors], T* c, int64_t stride, const Put& put) {
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r, c += stride) {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) put(sums[r][v], v, c + v * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void put_sums(IntVec (*sums)[kVectors], int32_t* c, int64_t stride) {
  put_tile<kRows>(sums, c, stride, [](IntVec sum, int, int32_t* at) HWY_ATTR { hn::StoreU(sum, kInts, at); });
}

/// Writes `make(sum, vector, offset, lanes)` for each.
template <int kRows, int kVectors, class Make>
HWY_INLINE void put_bytes(IntVec (*sums)[kVectors], std::uint8_t* c, int64_t stride, int64_t columns,
                          const ByteWriter& write, const Make& make) {
  if (!kMasksBytes) columns = kVectors * kLanes;
  int64_t offset = 0;
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r, offset = opaque(offset + stride)) {
    Vec made[kVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v)
      made[v] = make(sums[r][v], v, offset + v * kLanes, v + 1 < kVectors ? kLanes : columns - v * kLanes);
    write(made, c + offset, columns);
  }
}

struct Integers {
  using Sum = IntVec;
  using Target = Results;
  static constexpr int kUnroll = 2;
  static constexpr bool kSplitsK = false;

  static HWY_INLINE IntVec zero() { return hn::Zero(kInts); }
  static HWY_INLINE IntVec weights(const Word* at) { return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(at)); }
  static HWY_INLINE IntVec broadcast(const Word* at) { return broadcast_word(at); }

  template <int kRows, int kVectors>
  static HWY_INLINE void start(IntVec (*sums)[kVectors], const Results& to, int64_t row, const Panel& /*panel*/) {
    // A row has only a part of a cache line here, and the processor does not foresee them.
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (to.exit == Exit::kAddedBytes) __builtin_prefetch(to.other + (row + r) * to.stride);
    }
    REDPOLL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = hn::LoadU(kInts, to.bias + i % kVectors * kLanes);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void finish(IntVec (*sums)[kVectors], const Results& to, int64_t row, const Panel& panel) {
    // Tiles of fewer rows are rare.
    const Exit exit = kRows >= 4 ? to.exit : Exit::kGeneral;
    constexpr bool kAddsInTile = kVectors == kTileVectors && kLanes > 1;
    const float* const multiplier = to.multiplier;
    const int64_t offset = row * to.stride;
    if (exit == Exit::kBytes) {
      put_bytes<kRows>(sums, static_cast<std::uint8_t*>(to.c) + offset, to.stride, panel.n, {to.bounds, to.zero},
                       [&](IntVec sum, int v, int64_t, int64_t)
                           HWY_ATTR { return hn::ConvertTo(kFloats, sum) * load(multiplier + v * kLanes); });
    } else if (exit == Exit::kAddedBytes && (kAddsInTile || (kMasksBytes && kVectors == 2))) {
      const Rounding rounding(to);
      const Adding adding(*to.addition);
      const std::uint8_t* const other = to.other + offset;
      put_bytes<kRows>(sums, static_cast<std::uint8_t*>(to.c) + offset, to.stride, panel.n,
                       {to.addition->bounds, to.zero}, [&](IntVec sum, int v, int64_t at, int64_t n) HWY_ATTR {
                         return adding(rounding.scaled(sum, load(multiplier + v * kLanes)), other + at, n);
                       });
    } else if (exit == Exit::kWholeFloats) {
      const Rounding rounding(to);
      put_tile<kRows>(sums, static_cast<float*>(to.c) + offset, to.stride, [&](IntVec sum, int v, float* at) HWY_ATTR {
        store(whole(rounding.scaled(sum, load(multiplier + v * kLanes))), at);
      });
    } else if (exit == Exit::kShiftedFloats && kAddsInTile) {
      const Rounding rounding(to);
      auto* const c = static_cast<float*>(to.c);
      const float* const shift = to.shift;
      const float* const residual = to.residual;
      put_tile<kRows>(sums, c + offset, to.stride, [&](IntVec sum, int v, float* at) HWY_ATTR {
        const Vec shifted = hn::ConvertTo(kFloats, sum) * load(multiplier + v * kLanes) + load(shift + v * kLanes);
        store(rounding.clamped(residual != nullptr ? shifted + load(residual + (at - c)) : shifted), at);
      });
    } else if (exit == Exit::kSums) {
      put_sums<kRows>(sums, static_cast<int32_t*>(to.c) + offset, to.stride);
    } else {
      alignas(64) int32_t block[kRows * kVectors * kLanes];
      put_sums<kRows>(sums, block, kVectors * kLanes);
      requantize_totals(block, kVectors * kLanes, row, kRows, panel.n, to);
    }
  }
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
