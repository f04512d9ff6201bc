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

struct Results : Requantization {
  Results(const Requantization& to, const Panel& panel) : Requantization(to) {
    if (panel.n % kLanes != 0) return;
    if (addition != nullptr && shift == nullptr && residual == nullptr) exit = Exit::kAddedBytes;
    if (dtype == DType::kFloat32 && shift != nullptr && !rounds) exit = Exit::kShiftedFloats;
    if (!is_plain()) return;
    if (gives_bytes()) exit = Exit::kBytes;
    if (rounds) exit = Exit::kWholeFloats;
    if (dtype == DType::kInt32) exit = Exit::kSums;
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

/// Stores the low bytes of `make(sum, vector, offset)`.
template <int kRows, int kVectors, class Make>
HWY_INLINE void put_bytes(IntVec (*sums)[kVectors], std::uint8_t* c, int64_t stride, const Make& make) {
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    IntVec made[kVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) made[v] = make(sums[r][v], v, r * stride + v * kLanes);
    REDPOLL_UNROLL
    for (int v = 0; v + 1 < kVectors; v += 2) store_bytes(made[v], made[v + 1], c + r * stride + v * kLanes);
    if (kVectors % 2 != 0) store_low_bits(made[kVectors - 1], c + r * stride + (kVectors - 1) * kLanes, kLanes);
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
    const auto as_they_are = [](IntVec sum, int, int32_t* at) HWY_ATTR { hn::StoreU(sum, kInts, at); };
    // Tiles of fewer rows are rare.
    const Exit exit = kRows >= 4 ? to.exit : Exit::kGeneral;
    constexpr bool kAddsInTile = kVectors == kTileVectors && kLanes > 1;
    const float* const multiplier = to.multiplier;
    const int64_t offset = row * to.stride;
    if (exit == Exit::kBytes) {
      const Rounding rounding(to);
      put_bytes<kRows>(sums, static_cast<std::uint8_t*>(to.c) + offset, to.stride,
                       [&](IntVec sum, int v, int64_t)
                           HWY_ATTR { return rounding.stored(rounding.scaled(sum, load(multiplier + v * kLanes))); });
    } else if (exit == Exit::kAddedBytes && kAddsInTile) {
      const Rounding rounding(to);
      const Adding adding(*to.addition);
      const std::uint8_t* const other = to.other + offset;
      put_bytes<kRows>(
          sums, static_cast<std::uint8_t*>(to.c) + offset, to.stride, [&](IntVec sum, int v, int64_t at) HWY_ATTR {
            return rounding.stored(adding(rounding.scaled(sum, load(multiplier + v * kLanes)), other + at, kLanes));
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
      put_tile<kRows>(sums, static_cast<int32_t*>(to.c) + offset, to.stride, as_they_are);
    } else {
      alignas(64) int32_t block[kRows * kVectors * kLanes];
      put_tile<kRows>(sums, block, kVectors * kLanes, as_they_are);
      requantize_totals(block, kVectors * kLanes, row, kRows, panel.n, to);
    }
  }
};

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
