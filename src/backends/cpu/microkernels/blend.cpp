// Weighted sums of pixels, for resizing and sampling.
#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

template <int kVectors>
HWY_INLINE void blend_vectors(const float* x, const Blend& blend, float* y, int64_t n) {
  Vec sums[kVectors];
  REDPOLL_UNROLL
  for (Vec& sum : sums) sum = splat(blend.base);
  for (const BlendTap& tap : blend.taps) {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[v] = hn::MulAdd(splat(tap.weight), load(x + tap.offset + v * kLanes, n), sums[v]);
  }
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) store(sums[v], y + v * kLanes, n);
}

}  // namespace

void blend(const float* x, std::span<const Blend> blends, int64_t inner, float* y) {
  WorkBatch work;
  for (const Blend one : blends) {
    const int64_t cycles = 4 * std::ssize(one.taps) + 16;
    int64_t i = 0;
    for (; i + 4 * kLanes <= inner; i += 4 * kLanes) {
      blend_vectors<4>(x + i, one, y + i, kLanes);
      work.count(cycles);
    }
    work.count(cycles);
    for (; i < inner; i += kLanes) blend_vectors<1>(x + i, one, y + i, inner - i);
    y += inner;
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
