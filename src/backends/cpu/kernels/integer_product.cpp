// Products of integers. They are exact, and their one rounding is the same on every instruction set.
#include <bit>

#include "backends/cpu/kernels/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

using std::int32_t;

// Adding this rounds a small float to an integer, which is then in the low bits.
constexpr float kRounder = 0x1.8p23F;

template <class T>
HWY_INLINE void store_low_bits(IntVec v, T* to, int64_t count) {
  const auto bits = hn::BitCast(Narrow<std::uint32_t>(), v);
  std::array<T, kLanes> lanes;
  T* const whole = count >= kLanes ? to : lanes.data();
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(bits, Narrow<T>(), whole);
  } else {
    hn::StoreU(hn::TruncateTo(Narrow<T>(), bits), Narrow<T>(), whole);
  }
  if (count < kLanes) std::copy_n(lanes.data(), count, to);
}

HWY_INLINE IntVec whole_numbers(const int32_t* sums, int64_t /*count*/) { return hn::LoadU(kInts, sums); }
HWY_INLINE IntVec whole_numbers(const float* sums, int64_t count) { return hn::ConvertTo(kInts, load(sums, count)); }

// T is float, or an unsigned type of the result's width.
template <class T, class Sum>
HWY_NOINLINE void rescale_as(const Sum* sums, int64_t sums_stride, int64_t first_row, int64_t rows, int64_t columns,
                             const Rescale to) {
  const Vec low = splat(to.bounds.low);
  const Vec high = splat(to.bounds.high);
  const IntVec zero = hn::Set(kInts, to.zero - std::bit_cast<int32_t>(kRounder));
  for (int64_t row = first_row; row < first_row + rows; ++row, sums += sums_stride) {
    T* const c = static_cast<T*>(to.c) + row * to.stride;
    for_each_vector(columns, [&](int64_t i, auto n) HWY_ATTR {
      const IntVec total = whole_numbers(sums + i, n) + hn::LoadU(kInts, to.bias + i);
      if constexpr (std::is_same_v<T, std::uint32_t>) {
        store_low_bits(total, c + i, n);
      } else {
        Vec v = hn::ConvertTo(kFloats, total) * load(to.multiplier + i);
        if (to.shift != nullptr) v = v + load(to.shift + i);
        if (to.residual != nullptr) v = v + load(to.residual + row * to.stride + i, n);
        if constexpr (std::is_same_v<T, float>) {
          store(clamp(v, low, high), c + i, n);
        } else {
          store_low_bits(hn::BitCast(kInts, clamp(v, low, high) + splat(kRounder)) + zero, c + i, n);
        }
      }
    });
  }
}

template <class Sum>
HWY_INLINE void rescale_rows(const Sum* sums, int64_t sums_stride, int64_t first_row, int64_t rows, int64_t columns,
                             const Rescale& to) {
  if (to.dtype == DType::kInt8 || to.dtype == DType::kUInt8)
    return rescale_as<std::uint8_t>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kFloat32) return rescale_as<float>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kInt32) return rescale_as<std::uint32_t>(sums, sums_stride, first_row, rows, columns, to);
  rescale_as<std::uint16_t>(sums, sums_stride, first_row, rows, columns, to);
}

struct Integers {
  using Sum = IntVec;
  using Target = Rescale;
  static constexpr int kUnroll = 2;
  static constexpr bool kSplitsDepth = false;

  static HWY_INLINE IntVec zero() { return hn::Zero(kInts); }
  static HWY_INLINE IntVec weights(const Word* at) { return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(at)); }
  static HWY_INLINE IntVec broadcast(const Word* at) {
    int32_t word = 0;
    std::memcpy(&word, at, sizeof word);
    return hn::Set(kInts, word);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void start(IntVec (* /*sums*/)[kVectors], const Rescale& /*to*/, int64_t /*row*/,
                               int64_t /*columns*/) {}

  // The tile goes through the first-level cache, so that one copy of the long epilogue serves tiles of every size.
  template <int kRows, int kVectors>
  static HWY_INLINE void finish(IntVec (*sums)[kVectors], const Rescale& to, int64_t row, int64_t columns) {
    alignas(64) int32_t block[kRows * kVectors * kLanes];
    REDPOLL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i / kVectors][i % kVectors], kInts, block + i * kLanes);
    rescale_rows(block, kVectors * kLanes, row, kRows, columns, to);
  }
};

#if HWY_TARGET == HWY_SCALAR
template <class X, class W>
IntVec dot_word(IntVec sum, IntVec x, IntVec w) {
  const auto xs = std::bit_cast<std::array<X, 4 / sizeof(X)>>(hn::GetLane(x));
  const auto ws = std::bit_cast<std::array<W, 4 / sizeof(W)>>(hn::GetLane(w));
  for (size_t i = 0; i < xs.size(); ++i) sum = sum + hn::Set(kInts, xs[i] * ws[i]);
  return sum;
}
#endif

// The instructions are spelt out because g++ 12 copies or spills the sums around their intrinsics.
struct Pairs : Integers {
#if REDPOLL_X86_VECTORS
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    IntVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
#elif HWY_TARGET == HWY_SCALAR
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    return dot_word<std::int16_t, std::int16_t>(sum, x, w);
  }
#else
  // The first of each pair in the low half, and the second in the high one.
  static HWY_INLINE int16x8_t weights(const Word* at) {
    const int16x8_t pairs = vld1q_s16(reinterpret_cast<const std::int16_t*>(at));
    return vcombine_s16(vget_low_s16(vuzp1q_s16(pairs, pairs)), vget_low_s16(vuzp2q_s16(pairs, pairs)));
  }
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, int16x8_t w) {
    const int16x8_t pair = vreinterpretq_s16_s32(x.raw);
    return IntVec(vmlal_high_laneq_s16(vmlal_laneq_s16(sum.raw, vget_low_s16(w), pair, 0), w, pair, 1));
  }
#endif
};

struct Quads : Integers {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
#if REDPOLL_X86_VECTORS
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#elif HWY_TARGET == HWY_SCALAR
    sum = dot_word<std::uint8_t, std::int8_t>(sum, x, w);
#else
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(x.raw), "w"(w.raw));
#endif
    return sum;
  }
};

}  // namespace

void multiply_pairs(const Panel& panel, const Rescale& rescale) { multiply_panel<Pairs>(panel, rescale); }

#if REDPOLL_HAS_QUADS
void multiply_quads(const Panel& panel, const Rescale& rescale) { multiply_panel<Quads>(panel, rescale); }
#endif

void rescale(const float* sums, int64_t rows, int64_t columns, const Rescale& rescale) {
  rescale_rows(sums, columns, 0, rows, columns, rescale);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
