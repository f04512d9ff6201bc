// Depthwise convolution and pooling: windows in which each channel, or each small group of them, stands alone.
//
// A Rule says what a window computes. `begin(channel)` gives the first total, and `step(total, x, weight(tap,
// channel))` the next. `writer(channel)` gives a function that stores n lanes of a total, at an offset from column 0.
#include "backends/cpu/microkernels/rounding.hpp"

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

// Calls `body(pixel, tap)` for those of one window.
template <class Body>
HWY_INLINE void for_each_tap(const WindowRow& row, const TapRange& taps, const Body& body) {
  for (int64_t z = 0; z < row.planes; ++z) {
    for (int64_t y = 0; y < row.rows; ++y) {
      const float* const line = row.input + z * row.plane_step + y * row.row_step;
      for (int64_t tap = taps.first; tap < taps.last; ++tap)
        body(line + (taps.start + tap * row.dilation) * row.channels, z * row.plane_taps + y * row.taps + tap);
    }
  }
}

// kVectors vectors of channels of one pixel, for any window. The last vector has `n` lanes.
template <int kVectors, class Rule>
HWY_INLINE void slide_vectors(const WindowRow& row, int64_t x, const TapRange& taps, int64_t channel, int64_t n,
                              const Rule& rule) {
  Vec totals[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) totals[v] = rule.begin(channel + v * kLanes);
  for_each_tap(row, taps, [&](const float* pixel, int64_t tap) HWY_ATTR {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v)
      totals[v] = rule.step(totals[v], load(pixel + channel + v * kLanes, n), rule.weight(tap, channel + v * kLanes));
  });
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) rule.writer(channel + v * kLanes)(totals[v], x * row.channels, n);
}

template <class Rule>
HWY_NOINLINE void slide(const WindowRow& row, const Rule rule) {
  WorkBatch work;
  for (int64_t x = row.first; x < row.last; ++x) {
    const TapRange taps(row, x);
    int64_t c = 0;
    for (; c + 8 * kLanes <= row.channels; c += 8 * kLanes) {
      slide_vectors<8>(row, x, taps, c, kLanes, rule);
      work.count(8 * row.planes * row.rows * row.taps);  // Callers cut up a row, but not a pixel.
    }
    for (; c + 4 * kLanes <= row.channels; c += 4 * kLanes) slide_vectors<4>(row, x, taps, c, kLanes, rule);
    for (; c + 2 * kLanes <= row.channels; c += 2 * kLanes) slide_vectors<2>(row, x, taps, c, kLanes, rule);
    for (; c < row.channels; c += kLanes) slide_vectors<1>(row, x, taps, c, row.channels - c, rule);
  }
}

// Seven totals and a row of seven weights fit sixteen registers, and seven divides the widths that 224 halves to.
constexpr int kBlockPixels = 7;

// Pixels [first, last), in blocks. Each input vector is loaded once for all the windows of a block that hold it, and a
// row of weights stays in registers. Only with `kAtEdge` can a block be short, or reach beyond the image.
template <int kTaps, int kStride, bool kAtEdge, class Rule>
HWY_NOINLINE void slide_blocks(const WindowRow row, int64_t first, int64_t last, const Rule rule) {
  for (int64_t x = first; x < last; x += kBlockPixels) {
    const int64_t start = x * kStride - row.pad;
    const int64_t pixels = std::min<int64_t>(kBlockPixels, last - x);
    const int64_t end = std::min(row.width - start, (pixels - 1) * kStride + kTaps);
    const float* input = row.input + std::max<int64_t>(start, 0) * row.channels;
    for_each_vector(row.channels, [&](int64_t c, auto n) HWY_ATTR {
      Vec totals[kBlockPixels];
      REDPOLL_UNROLL
      for (Vec& total : totals) total = rule.begin(c);
      for (int64_t y = 0; y < row.rows; ++y) {
        Vec weights[kTaps];
        REDPOLL_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) weights[tap] = rule.weight(y * kTaps + tap, c);
        const float* pixel = input + y * row.row_step + c;
        REDPOLL_UNROLL
        for (int column = 0; column < (kBlockPixels - 1) * kStride + kTaps; ++column) {
          if (kAtEdge && column >= end) break;
          if (kAtEdge && column < kTaps - 1 && start + column < 0) continue;
          const Vec value = load(pixel, n);
          pixel = opaque(pixel + row.channels);
          REDPOLL_UNROLL
          for (int i = 0; i < kBlockPixels; ++i) {
            const int tap = column - i * kStride;
            if (tap >= 0 && tap < kTaps) totals[i] = rule.step(totals[i], value, weights[tap]);
          }
        }
      }
      const auto write = rule.writer(c);
      int64_t at = x * row.channels;
      REDPOLL_UNROLL
      for (int i = 0; i < kBlockPixels; ++i, at = opaque(at + row.channels)) {
        if (kAtEdge && i == pixels) break;
        write(totals[i], at, n);
      }
    });
  }
}

// Returns false if the window has another shape.
template <int kTaps, int kStride, class Rule>
bool slide_as(const WindowRow& row, const Rule& rule) {
  if (row.planes != 1 || row.taps != kTaps || row.stride != kStride || row.dilation != 1 || row.pad < 0 ||
      row.pad >= kTaps)
    return false;
  const int64_t first = std::min(row.last, row.first + (row.first * kStride < row.pad ? kBlockPixels : 0));
  const int64_t inside = std::clamp(div_down(row.width + row.pad - kTaps, kStride) + 1, first, row.last);
  const int64_t last = inside - (inside - first) % kBlockPixels;
  if (row.first < first) slide_blocks<kTaps, kStride, true>(row, row.first, first, rule);
  if (first < last) slide_blocks<kTaps, kStride, false>(row, first, last, rule);
  if (last < row.last) slide_blocks<kTaps, kStride, true>(row, last, row.last, rule);
  return true;
}

// One element for each lane, `stride` apart. Nothing after the last is read.
HWY_INLINE Vec load_spaced(const float* from, [[maybe_unused]] int64_t stride) {
#if HWY_TARGET == HWY_AVX3
  // The second vector is loaded one element early.
  const __m512i evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31);
  if (stride == 2) return {_mm512_permutex2var_ps(load(from).raw, evens, load(from + kLanes - 1).raw)};
#endif
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2) return hn::ConcatEven(kFloats, hn::Reverse2(kFloats, load(from + kLanes - 1)), load(from));
  if (stride > 2) return hn::GatherIndex(kFloats, from, hn::Iota(kInts, 0) * hn::Set(kInts, static_cast<int>(stride)));
#endif
  return load(from);
}

// Vectors of pixels from `x` on. Any that would start beyond `last` starts there instead.
template <int kVectors, class Rule>
HWY_INLINE void slide_pixels(const WindowRow& row, int64_t x, int64_t last, const Rule& rule) {
  Vec totals[kVectors];
  int64_t starts[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    totals[v] = splat(hn::GetLane(rule.begin(0)));
    starts[v] = std::min(x + v * kLanes, last);
  }
  for_each_tap(row, TapRange(row, starts[0]), [&](const float* pixel, int64_t tap) HWY_ATTR {
    const Vec weight = splat(hn::GetLane(rule.weight(tap, 0)));
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v)
      totals[v] = rule.step(totals[v], load_spaced(pixel + (starts[v] - starts[0]) * row.stride, row.stride), weight);
  });
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) rule.writer(0)(totals[v], starts[v], kLanes);
}

// With one channel, a vector holds neighbouring pixels, as far as their windows lie inside the image. Returns false if
// too few do.
template <class Rule>
HWY_NOINLINE bool slide_along(const WindowRow& row, const Rule& rule) {
  if (kLanes == 1 || row.channels != 1) return false;
  const int64_t first = std::max(row.first, row.pad > 0 ? div_up(row.pad, row.stride) : 0);
  const int64_t room = row.width + row.pad - (row.taps - 1) * row.dilation - 1;
  const int64_t last = (row.last - 1) * row.stride <= room ? row.last : div_down(room, row.stride) + 1;
  if (last - first < kLanes) return false;
  int64_t x = first;
  for (; x + 2 * kLanes < last; x += 4 * kLanes) slide_pixels<4>(row, x, last - kLanes, rule);
  for (; x < last; x += kLanes) slide_pixels<1>(row, x, last - kLanes, rule);
  for (const auto& [begin, end] : {std::pair(row.first, first), std::pair(last, row.last)}) {
    for (x = begin; x < end; ++x) slide_vectors<1>(row, x, TapRange(row, x), 0, 1, rule);
  }
  return true;
}

struct Weighted {
  HWY_INLINE Vec weight(int64_t tap, int64_t channel) const { return load(weights + tap * tap_stride + channel); }
  static HWY_INLINE Vec step(Vec total, Vec x, Vec weight) { return hn::MulAdd(x, weight, total); }

  const float* weights;
  int64_t tap_stride;
};

struct WeightedFloats : Weighted {
  HWY_INLINE Vec begin(int64_t channel) const { return load(bias + channel); }
  HWY_INLINE auto writer(int64_t channel) const {
    return [this, channel](Vec total, int64_t at, int64_t n)
               HWY_ATTR { store(clamp(total, bounds.low, bounds.high), output + at + channel, n); };
  }

  const float* bias;
  Bounds bounds;
  float* output;
};

struct WeightedBytes : Weighted {
  struct Writer {
    HWY_INLINE void operator()(Vec total, int64_t at, int64_t n) const {
      store_low_bits(rounding.stored(rounding.scaled(hn::ConvertTo(kInts, total) + bias, multiplier)), c + at, n);
    }

    Rounding rounding;
    IntVec bias;
    Vec multiplier;
    std::uint8_t* c;
  };

  static HWY_INLINE Vec begin(int64_t /*channel*/) { return splat(0); }
  HWY_INLINE Writer writer(int64_t channel) const {
    return {Rounding(to), hn::LoadU(kInts, to.bias + channel), load(to.multiplier + channel),
            static_cast<std::uint8_t*>(to.c) + channel};
  }

  Requantization to;
};

template <bool kMaximum>
struct Pooled {
  static HWY_INLINE Vec begin(int64_t /*channel*/) { return splat(kMaximum ? -INFINITY : 0); }
  static HWY_INLINE Vec weight(int64_t /*tap*/, int64_t /*channel*/) { return splat(1); }
  static HWY_INLINE Vec step(Vec total, Vec x, Vec /*weight*/) { return kMaximum ? maximum(total, x) : total + x; }
  HWY_INLINE auto writer(int64_t channel) const {
    return [this, channel](Vec total, int64_t at, int64_t n)
               HWY_ATTR { store(kMaximum ? total : total / splat(divisor), output + at + channel, n); };
  }

  float* output;
  float divisor;
};

#if HWY_TARGET != HWY_SCALAR
// Each lane has four bytes, which are compared as uint8.
struct HighestBytes {
  static HWY_INLINE Vec begin(int64_t /*channel*/) { return splat(0); }
  HWY_INLINE Vec weight(int64_t /*tap*/, int64_t /*channel*/) const {
    return hn::BitCast(kFloats, hn::Set(kOctets, flip));
  }
  static HWY_INLINE Vec step(Vec total, Vec x, Vec flips) {
    return hn::BitCast(kFloats, hn::Max(hn::BitCast(kOctets, total), hn::BitCast(kOctets, hn::Xor(x, flips))));
  }
  HWY_INLINE auto writer(int64_t channel) const {
    return [this, channel](Vec total, int64_t at, int64_t n)
               HWY_ATTR { store(hn::Xor(total, weight(0, 0)), output + at + channel, n); };
  }

  float* output;
  std::uint8_t flip;
};
#endif

// Each row of a tap's weights has totals of its own, so the lanes are exchanged only once, at the end.
template <int kSize, int kVectors>
HWY_INLINE void slide_groups(const WindowRow& row, int64_t x, int64_t channel, int64_t n, const WeightedFloats& rule) {
  Vec totals[kVectors][kSize];
  REDPOLL_UNROLL
  for (int i = 0; i < kVectors * kSize; ++i) totals[i / kSize][i % kSize] = splat(0);
  for_each_tap(row, TapRange(row, x), [&](const float* pixel, int64_t tap) HWY_ATTR {
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec value = load(pixel + channel + v * kLanes, n);
      REDPOLL_UNROLL
      for (int j = 0; j < kSize; ++j)
        totals[v][j] = hn::MulAdd(value, rule.weight(tap * kSize + j, channel + v * kLanes), totals[v][j]);
    }
  });
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Vec total = rule.begin(channel + v * kLanes) + totals[v][0];
    REDPOLL_UNROLL
    for (int j = 1; j < kSize; ++j) total = total + exchange_lanes(totals[v][j], j);
    rule.writer(channel + v * kLanes)(total, x * row.channels, n);
  }
}

template <int kSize>
HWY_NOINLINE void slide_groups(const WindowRow row, const WeightedFloats rule) {
  constexpr int kVectors = 8 / kSize;
  for (int64_t x = row.first; x < row.last; ++x) {
    int64_t c = 0;
    for (; c + kVectors * kLanes <= row.channels; c += kVectors * kLanes)
      slide_groups<kSize, kVectors>(row, x, c, kLanes, rule);
    for (; c < row.channels; c += kLanes) slide_groups<kSize, 1>(row, x, c, row.channels - c, rule);
  }
}

template <class Rule>
bool slide_as_usual_filter(const WindowRow& row, const Rule& rule) {
  return slide_as<3, 1>(row, rule) || slide_as<3, 2>(row, rule) || slide_as<5, 1>(row, rule) ||
         slide_as<5, 2>(row, rule);
}

}  // namespace

void depthwise(const WindowRow& row, const float* weights, const float* bias, Bounds bounds) {
  const WeightedFloats rule{{weights, round_up(row.channels, kLanes)}, bias, bounds, row.output};
  if (!slide_along(row, rule) && !slide_as_usual_filter(row, rule) && !slide_as<7, 1>(row, rule)) slide(row, rule);
}

void depthwise_to_bytes(const WindowRow& row, const float* weights, const Requantization& requantization) {
  const WeightedBytes rule{{weights, round_up(row.channels, kLanes)}, requantization};
  if (!slide_as_usual_filter(row, rule)) slide(row, rule);
}

void grouped(const WindowRow& row, int64_t size, const float* weights, const float* bias, Bounds bounds) {
  const WeightedFloats rule{{weights, round_up(row.channels, kLanes)}, bias, bounds, row.output};
  if (kLanes > 2 && size == 2) slide_groups<2>(row, rule);
  if (kLanes > 4 && size == 4) slide_groups<4>(row, rule);
  if (kLanes > 8 && size == 8) slide_groups<8>(row, rule);
}

#if HWY_TARGET != HWY_SCALAR
void pool_bytes(const WindowRow& row, DType dtype) {
  slide(row, HighestBytes{row.output, static_cast<std::uint8_t>(dtype == DType::kInt8 ? 0x80 : 0)});
}
#endif

void pool(const WindowRow& row, ReduceKind kind, float divisor) {
  if (const Pooled<false> sum{row.output, divisor}; kind != ReduceKind::kMax) {
    if (!slide_along(row, sum)) slide(row, sum);
    return;
  }
  const Pooled<true> rule{row.output};
  if (slide_along(row, rule)) return;
  if (row.rows == 1 || (!slide_as<2, 2>(row, rule) && !slide_as<3, 2>(row, rule))) slide(row, rule);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
