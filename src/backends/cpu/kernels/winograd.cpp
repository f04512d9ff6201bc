// The transforms of Winograd's minimal filtering, F(2, 3) and F(4, 3), applied along both axes of a tile.
//
// The points come in the order 0, +near, -near, +far, -far, infinity. For each, the input is multiplied by the
// polynomial whose roots are all the other finite points.
#include "backends/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

constexpr float kNear = kWinogradNear;
constexpr float kFar = kWinogradFar;

HWY_INLINE Vec plus_times(Vec x, float factor, Vec y) { return hn::MulAdd(splat(factor), y, x); }

HWY_INLINE void forward(Vec (&d)[4]) {
  const Vec first = d[1];
  d[0] = d[2] - d[0];
  d[3] = d[3] - first;
  d[1] = d[2] + first;
  d[2] = d[2] - first;
}

HWY_INLINE void forward(Vec (&d)[6]) {
  constexpr float kSum = kNear * kNear + kFar * kFar;
  constexpr float kProduct = kNear * kNear * kFar * kFar;
  const Vec near_even = plus_times(d[4], -kFar * kFar, d[2]);
  const Vec near_odd = plus_times(d[3], -kFar * kFar, d[1]);
  const Vec far_even = plus_times(d[4], -kNear * kNear, d[2]);
  const Vec far_odd = plus_times(d[3], -kNear * kNear, d[1]);
  d[0] = plus_times(plus_times(d[4], -kSum, d[2]), kProduct, d[0]);
  d[5] = plus_times(plus_times(d[5], -kSum, d[3]), kProduct, d[1]);
  d[1] = plus_times(near_even, kNear, near_odd);
  d[2] = plus_times(near_even, -kNear, near_odd);
  d[3] = plus_times(far_even, kFar, far_odd);
  d[4] = plus_times(far_even, -kFar, far_odd);
}

// These leave the results at the front.
HWY_INLINE void backward(Vec (&m)[4]) {
  m[0] = m[0] + m[1] + m[2];
  m[1] = m[1] - m[2] + m[3];
}

HWY_INLINE void backward(Vec (&m)[6]) {
  const Vec near_even = m[1] + m[2];
  const Vec near_odd = m[1] - m[2];
  const Vec far_even = m[3] + m[4];
  const Vec far_odd = m[3] - m[4];
  m[0] = m[0] + near_even + far_even;
  m[1] = plus_times(near_odd * splat(kNear), kFar, far_odd);
  m[2] = plus_times(near_even * splat(kNear * kNear), kFar * kFar, far_even);
  m[3] = plus_times(plus_times(m[5], kNear * kNear * kNear, near_odd), kFar * kFar * kFar, far_odd);
}

template <int kPoints>
void transform_input(const float* const* pixels, int64_t channels, float* rows, int64_t stride) {
  for_each_vector(channels, [&](int64_t c, auto n) HWY_ATTR {
    Vec half[kPoints][kPoints];
    for (int y = 0; y < kPoints; ++y) {
      Vec line[kPoints];
      REDPOLL_UNROLL
      for (int x = 0; x < kPoints; ++x) line[x] = load(pixels[y * kPoints + x] + c, n);
      forward(line);
      REDPOLL_UNROLL
      for (int x = 0; x < kPoints; ++x) half[x][y] = line[x];
    }
    for (int x = 0; x < kPoints; ++x) {
      Vec line[kPoints];
      REDPOLL_UNROLL
      for (int y = 0; y < kPoints; ++y) line[y] = half[x][y];
      forward(line);
      REDPOLL_UNROLL
      for (int y = 0; y < kPoints; ++y) store(line[y], rows + (y * kPoints + x) * stride + c);
    }
  });
}

template <int kPoints>
void transform_output(const float* rows, int64_t stride, const int64_t* offsets, int64_t channels, const Finish to) {
  constexpr int kSize = kPoints - 2;
  for_each_vector(channels, [&](int64_t c, auto n) HWY_ATTR {
    Vec half[kSize][kPoints];
    for (int x = 0; x < kPoints; ++x) {
      Vec line[kPoints];
      REDPOLL_UNROLL
      for (int y = 0; y < kPoints; ++y) line[y] = load(rows + (y * kPoints + x) * stride + c, n);
      backward(line);
      REDPOLL_UNROLL
      for (int y = 0; y < kSize; ++y) half[y][x] = line[y];
    }
    const Vec bias = to.bias != nullptr ? load(to.bias + c, n) : splat(0);
    for (int y = 0; y < kSize; ++y) {
      Vec line[kPoints];
      REDPOLL_UNROLL
      for (int x = 0; x < kPoints; ++x) line[x] = half[y][x];
      backward(line);
      REDPOLL_UNROLL
      for (int x = 0; x < kSize; ++x) {
        const int64_t offset = offsets[y * kSize + x];
        if (offset < 0) continue;
        const Vec v = to.residual != nullptr ? line[x] + bias + load(to.residual + offset + c, n) : line[x] + bias;
        store(clamp(v, to.bounds.low, to.bounds.high), to.c + offset + c, n);
      }
    }
  });
}

}  // namespace

void winograd_input(int size, const float* const* pixels, int64_t channels, float* rows, int64_t stride) {
  (size == 4 ? transform_input<6> : transform_input<4>)(pixels, channels, rows, stride);
}

void winograd_output(int size, const float* rows, int64_t stride, const int64_t* offsets, int64_t channels,
                     const Finish& finish) {
  (size == 4 ? transform_output<6> : transform_output<4>)(rows, stride, offsets, channels, finish);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
