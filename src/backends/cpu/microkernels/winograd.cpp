// The transforms of Winograd's minimal filtering, F(2, 3) and F(4, 3), applied along both axes of a tile.
//
// The points come in the order 0, +near, -near, +far, -far, infinity. For each, the input is multiplied by the
// polynomial whose roots are all the other finite points.
#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Vectors of T, which is float or an unsigned integer that wraps.
template <class T>
struct Transforms {
  static constexpr hn::ScalableTag<T> kTag{};
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  using V = hn::Vec<hn::ScalableTag<T>>;
  using Factor = std::conditional_t<kIsFloat, float, int>;
  static constexpr auto kNear = static_cast<Factor>(kIsFloat ? kWinogradNear : 1);
  static constexpr auto kFar = static_cast<Factor>(kIsFloat ? kWinogradFar : 2);

  static HWY_INLINE V times(Factor factor, V y) { return hn::Set(kTag, static_cast<T>(factor)) * y; }
  static HWY_INLINE V plus_times(V x, Factor factor, V y) {
    if constexpr (kIsFloat) {
      return hn::MulAdd(splat(factor), y, x);
    } else {
      return factor < 0 ? x - times(-factor, y) : x + times(factor, y);
    }
  }

  static HWY_INLINE void forward(V (&d)[4]) {
    const V first = d[1];
    d[0] = d[2] - d[0];
    d[3] = d[3] - first;
    d[1] = d[2] + first;
    d[2] = d[2] - first;
  }

  static HWY_INLINE void forward(V (&d)[6]) {
    constexpr Factor kSum = kNear * kNear + kFar * kFar;
    constexpr Factor kProduct = kNear * kNear * kFar * kFar;
    const V near_even = plus_times(d[4], -kFar * kFar, d[2]);
    const V near_odd = plus_times(d[3], -kFar * kFar, d[1]);
    const V far_even = plus_times(d[4], -kNear * kNear, d[2]);
    const V far_odd = plus_times(d[3], -kNear * kNear, d[1]);
    d[0] = plus_times(plus_times(d[4], -kSum, d[2]), kProduct, d[0]);
    d[5] = plus_times(plus_times(d[5], -kSum, d[3]), kProduct, d[1]);
    d[1] = plus_times(near_even, kNear, near_odd);
    d[2] = plus_times(near_even, -kNear, near_odd);
    d[3] = plus_times(far_even, kFar, far_odd);
    d[4] = plus_times(far_even, -kFar, far_odd);
  }

  // These leave the results at the front. Integers first get what the filters' transform could not divide by, as
  // fractions of 2 or of 24.
  static HWY_INLINE void backward(V (&m)[4]) {
    if constexpr (!kIsFloat) {
      m[0] = times(-2, m[0]);
      m[3] = times(2, m[3]);
    }
    m[0] = m[0] + m[1] + m[2];
    m[1] = m[1] - m[2] + m[3];
  }

  static HWY_INLINE void backward(V (&m)[6]) {
    if constexpr (!kIsFloat) {
      m[0] = times(6, m[0]);
      m[1] = times(-4, m[1]);
      m[2] = times(-4, m[2]);
      m[5] = times(24, m[5]);
    }
    const V near_even = m[1] + m[2];
    const V near_odd = m[1] - m[2];
    const V far_even = m[3] + m[4];
    const V far_odd = m[3] - m[4];
    m[0] = m[0] + near_even + far_even;
    m[1] = plus_times(times(kNear, near_odd), kFar, far_odd);
    m[2] = plus_times(times(kNear * kNear, near_even), kFar * kFar, far_even);
    m[3] = plus_times(plus_times(m[5], kNear * kNear * kNear, near_odd), kFar * kFar * kFar, far_odd);
  }

  template <int kPoints>
  static void input(const Word* const* pixels, int64_t words, Word* rows, int64_t stride) {
    for_each_vector(words, [&](int64_t c, auto n) HWY_ATTR {
      V half[kPoints][kPoints];
      for (int y = 0; y < kPoints; ++y) {
        V line[kPoints];
        REDPOLL_UNROLL
        for (int x = 0; x < kPoints; ++x) line[x] = hn::BitCast(kTag, load_words(pixels[y * kPoints + x] + c, n));
        forward(line);
        REDPOLL_UNROLL
        for (int x = 0; x < kPoints; ++x) half[x][y] = line[x];
      }
      for (int x = 0; x < kPoints; ++x) {
        V line[kPoints];
        REDPOLL_UNROLL
        for (int y = 0; y < kPoints; ++y) line[y] = half[x][y];
        forward(line);
        REDPOLL_UNROLL
        for (int y = 0; y < kPoints; ++y)
          hn::StoreU(line[y], kTag, reinterpret_cast<T*>(rows + (y * kPoints + x) * stride + c));
      }
    });
  }

  // Calls `put(result, y, x)` for each pixel of the tile, with `n` channels from the start of `rows`.
  template <int kPoints, class Put>
  static HWY_INLINE void output(const WinogradTile& tile, const Word* rows, int64_t stride, int64_t n, const Put& put) {
    constexpr int kSize = kPoints - 2;
    V half[kSize][kPoints];
    for (int x = 0; x < kPoints; ++x) {
      V line[kPoints];
      REDPOLL_UNROLL
      for (int y = 0; y < kPoints; ++y) line[y] = hn::BitCast(kTag, load_words(rows + (y * kPoints + x) * stride, n));
      backward(line);
      REDPOLL_UNROLL
      for (int y = 0; y < kSize; ++y) half[y][x] = line[y];
    }
    for (int y = 0; y < kSize && y < tile.height; ++y) {
      V line[kPoints];
      REDPOLL_UNROLL
      for (int x = 0; x < kPoints; ++x) line[x] = half[y][x];
      backward(line);
      REDPOLL_UNROLL
      for (int x = 0; x < kSize; ++x) {
        if (x < tile.width) put(line[x], y, x);
      }
    }
  }
};

template <int kPoints>
HWY_FLATTEN void float_output(const WinogradTile tile, const Word* rows, int64_t stride, const TileEpilogue to) {
  for_each_vector(tile.channels, [&](int64_t c, auto n) HWY_ATTR {
    const Vec bias = to.bias != nullptr ? load(to.bias + c, n) : splat(0);
    Transforms<float>::output<kPoints>(tile, rows + c, stride, n, [&](Vec v, int y, int x) HWY_ATTR {
      const int64_t at = (y * tile.image_width + x) * to.stride + c;
      v = to.residual != nullptr ? v + bias + load(to.residual + at, n) : v + bias;
      if (to.slopes != nullptr) v = unless_negative(v, v * load(to.slopes + c, n));
      store(clamp(v, to.bounds.low, to.bounds.high), to.c + at, n);
    });
  });
}

#if HWY_TARGET != HWY_SCALAR
template <int kPoints>
HWY_FLATTEN void integer_output(const WinogradTile tile, const Word* rows, int64_t stride, const Requantization& to) {
  using Sums = Transforms<std::uint32_t>;
  constexpr int kSize = kPoints - 2;
  constexpr int kInverseOfNine = 0x38E38E39;
  alignas(64) std::int32_t totals[kSize][kSize * kNR];
  for_each_vector(tile.channels, [&](int64_t c, auto n) HWY_ATTR {
    const IntVec bias = hn::LoadU(kInts, to.bias + c);
    Sums::output<kPoints>(tile, rows + c, stride, n, [&](Sums::V v, int y, int x) HWY_ATTR {
      const IntVec sum = kSize == 4 ? hn::ShiftRight<6>(hn::BitCast(kInts, Sums::times(kInverseOfNine, v)))
                                    : hn::ShiftRight<2>(hn::BitCast(kInts, v));
      hn::Store(sum + bias, kInts, totals[y] + x * kNR + c);
    });
  });
  for (int y = 0; y < tile.height; ++y)
    requantize_totals(totals[y], kNR, y * tile.image_width, tile.width, tile.channels, to);
}
#endif

}  // namespace

void winograd_input(int size, const Word* const* pixels, int64_t words, Word* rows, int64_t stride) {
  (size == 4 ? Transforms<float>::input<6> : Transforms<float>::input<4>)(pixels, words, rows, stride);
}

void winograd_output(const WinogradTile& tile, const Word* rows, int64_t stride, const TileEpilogue& finish) {
  (tile.size == 4 ? float_output<6> : float_output<4>)(tile, rows, stride, finish);
}

#if HWY_TARGET != HWY_SCALAR
void winograd_pairs_input(int size, const Word* const* pixels, int64_t words, Word* rows, int64_t stride) {
  using Pairs = Transforms<std::uint16_t>;
  (size == 4 ? Pairs::input<6> : Pairs::input<4>)(pixels, words, rows, stride);
}

void winograd_pairs_output(const WinogradTile& tile, const Word* rows, int64_t stride,
                           const Requantization& requantization) {
  (tile.size == 4 ? integer_output<6> : integer_output<4>)(tile, rows, stride, requantization);
}
#endif

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
