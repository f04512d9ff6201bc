// Depthwise convolution, pooling and resizing: windows in which each channel stands alone.
#include "backends/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// The taps of one window that lie inside the image, along the width.
struct TapRange {
  TapRange(const WindowRow& row, int64_t x) : start(x * row.stride - row.pad), last(row.taps) {
    if (start < 0) first = div_up(-start, row.dilation);
    if (start + (row.taps - 1) * row.dilation >= row.width) last = div_up(row.width - start, row.dilation);
  }

  int64_t start;  // The column of tap 0.
  int64_t first = 0;
  int64_t last;
};

// kVectors vectors of channels of one pixel, for any window. The last vector has `n` lanes.
// `begin(channel)` gives the first total, `step(total, x, tap, channel)` the next, and `end(total)` the result.
template <int kVectors, class Rule>
HWY_INLINE void slide_vectors(const WindowRow& row, int64_t x, const TapRange& taps, int64_t channel, int64_t n,
                              const Rule& rule) {
  Vec totals[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) totals[v] = rule.begin(channel + v * kLanes);
  for (int64_t y = 0; y < row.rows; ++y) {
    for (int64_t tap = taps.first; tap < taps.last; ++tap) {
      const float* pixel = row.input + y * row.row_step + (taps.start + tap * row.dilation) * row.channels + channel;
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        totals[v] = rule.step(totals[v], load(pixel + v * kLanes, n), y * row.taps + tap, channel + v * kLanes);
      }
    }
  }
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v)
    store(rule.end(totals[v]), row.output + x * row.channels + channel + v * kLanes, n);
}

template <class Rule>
HWY_NOINLINE void slide(const WindowRow row, int64_t first, int64_t last, const Rule rule) {
  for (int64_t x = first; x < last; ++x) {
    const TapRange taps(row, x);
    int64_t c = 0;
    for (; c + 8 * kLanes <= row.channels; c += 8 * kLanes) slide_vectors<8>(row, x, taps, c, kLanes, rule);
    for (; c + 4 * kLanes <= row.channels; c += 4 * kLanes) slide_vectors<4>(row, x, taps, c, kLanes, rule);
    for (; c + 2 * kLanes <= row.channels; c += 2 * kLanes) slide_vectors<2>(row, x, taps, c, kLanes, rule);
    for (; c < row.channels; c += kLanes) slide_vectors<1>(row, x, taps, c, row.channels - c, rule);
  }
}

struct Weighted {
  HWY_INLINE Vec begin(int64_t channel) const { return load(bias + channel); }
  HWY_INLINE Vec step(Vec total, Vec x, int64_t tap, int64_t channel) const {
    return hn::MulAdd(x, load(weights + tap * tap_stride + channel), total);
  }
  HWY_INLINE Vec end(Vec total) const { return clamp(total, bounds.low, bounds.high); }

  const float* weights;
  int64_t tap_stride;
  const float* bias;
  Bounds bounds;
};

template <bool kMaximum>
struct Pooled {
  static HWY_INLINE Vec begin(int64_t /*channel*/) { return splat(kMaximum ? -INFINITY : 0); }
  static HWY_INLINE Vec step(Vec total, Vec x, int64_t /*tap*/, int64_t /*channel*/) {
    return kMaximum ? maximum(total, x) : total + x;
  }
  static HWY_INLINE Vec end(Vec total) { return total; }
};

// kPixels neighbouring pixels whose windows lie inside the width. Each input vector is loaded once for all the
// windows that hold it, and a row of weights stays in registers.
template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void convolve_pixels(const WindowRow& row, int64_t x, const Weighted rule) {
  const int64_t channels = row.channels;
  const int64_t rows = row.rows;
  const int64_t row_step = row.row_step;
  const float* input = row.input + (x * kStride - row.pad) * channels;
  float* output = row.output + x * channels;
  for_each_vector(channels, [&](int64_t c, auto n) HWY_ATTR {
    Vec totals[kPixels];
    REDPOLL_UNROLL
    for (Vec& total : totals) total = rule.begin(c);
    for (int64_t y = 0; y < rows; ++y) {
      Vec weights[kTaps];
      REDPOLL_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) weights[tap] = load(rule.weights + (y * kTaps + tap) * rule.tap_stride + c);
      const float* pixel = input + y * row_step + c;
      REDPOLL_UNROLL
      for (int column = 0; column < (kPixels - 1) * kStride + kTaps; ++column, pixel += channels) {
        const Vec value = load(pixel, n);
        REDPOLL_UNROLL
        for (int i = 0; i < kPixels; ++i) {
          const int tap = column - i * kStride;
          if (tap >= 0 && tap < kTaps) totals[i] = hn::MulAdd(value, weights[tap], totals[i]);
        }
      }
    }
    REDPOLL_UNROLL
    for (int i = 0; i < kPixels; ++i) store(rule.end(totals[i]), output + i * channels + c, n);
  });
}

template <int kTaps, int kStride>
void convolve_row(const WindowRow& row, const Weighted& rule) {
  const int64_t inner_first = std::clamp(div_up(row.pad, kStride), row.first, row.last);
  const int64_t inner_last = std::clamp(div_down(row.width + row.pad - kTaps, kStride) + 1, inner_first, row.last);
  slide(row, row.first, inner_first, rule);
  int64_t x = inner_first;
  for (; x + 6 <= inner_last; x += 6) convolve_pixels<kTaps, kStride, 6>(row, x, rule);
  for (; x + 3 <= inner_last; x += 3) convolve_pixels<kTaps, kStride, 3>(row, x, rule);
  slide(row, x, row.last, rule);
}

}  // namespace

void depthwise(const WindowRow& row, const float* weights, const float* bias, Bounds bounds) {
  const Weighted rule{weights, round_up(row.channels, kLanes), bias, bounds};
  const auto is = [&](int64_t taps, int64_t stride) {
    return row.taps == taps && row.stride == stride && row.dilation == 1;
  };
  if (is(3, 1)) return convolve_row<3, 1>(row, rule);
  if (is(3, 2)) return convolve_row<3, 2>(row, rule);
  if (is(5, 1)) return convolve_row<5, 1>(row, rule);
  if (is(5, 2)) return convolve_row<5, 2>(row, rule);
  if (is(7, 1)) return convolve_row<7, 1>(row, rule);
  slide(row, row.first, row.last, rule);
}

void pool(const WindowRow& row, ReduceKind kind) {
  if (kind == ReduceKind::kMax) return slide(row, row.first, row.last, Pooled<true>());
  slide(row, row.first, row.last, Pooled<false>());
}

void resize(const float* x, const ResizeTaps* taps, int64_t positions, int64_t inner, float* y) {
  for (const ResizeTaps* tap = taps; tap < taps + positions; ++tap, y += inner) {
    if (inner == 1) {
      float sum = tap->base;
      for (int64_t k = 0; k < tap->count; ++k) sum += tap->weights[k] * x[tap->offsets[k]];
      *y = sum;
      continue;
    }
    for_each_vector(inner, [&](int64_t i, auto n) HWY_ATTR {
      Vec sum = splat(tap->base);
      for (int64_t k = 0; k < tap->count; ++k)
        sum = hn::MulAdd(splat(tap->weights[k]), load(x + tap->offsets[k] + i, n), sum);
      store(sum, y + i, n);
    });
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
