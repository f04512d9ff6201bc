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

HWY_INLINE IntVec load_bytes(const std::uint8_t* from, int64_t count) {
  std::array<std::uint8_t, kLanes> lanes{};
  if (count < kLanes) std::copy_n(from, count, lanes.data());
  return hn::PromoteTo(kInts, hn::LoadU(Narrow<std::uint8_t>(), count < kLanes ? lanes.data() : from));
}

// T is float, or an unsigned type of the result's width. A column's constants stay in registers down the rows.
template <class T, bool kAdds, class Sum>
HWY_NOINLINE void rescale_as(const Sum* sums, int64_t sums_stride, int64_t first_row, int64_t rows, int64_t columns,
                             const Rescale& target) {
  const Rescale to = target;  // A store of bytes could change anything that is not local.
  const Addition addition = kAdds ? *to.addition : Addition{};
  const IntVec zero = hn::Set(kInts, to.zero - std::bit_cast<int32_t>(kRounder));
  const int32_t flip = addition.other_dtype == DType::kInt8 ? 128 : 0;
  for_each_vector(columns, [&](int64_t i, auto n) HWY_ATTR {
    const IntVec bias = hn::LoadU(kInts, to.bias + i);
    const Vec multiplier = to.multiplier != nullptr ? load(to.multiplier + i) : splat(1);
    const Vec shift = to.shift != nullptr ? load(to.shift + i) : splat(0);
    for (int64_t row = 0, at = first_row * to.stride + i; row < rows; ++row, at += to.stride) {
      T* const c = static_cast<T*>(to.c) + at;
      const IntVec total = whole_numbers(sums + row * sums_stride + i, n) + bias;
      Vec v = hn::ConvertTo(kFloats, total) * multiplier;
      if (to.shift != nullptr) v = v + shift;
      if (to.residual != nullptr) v = v + load(to.residual + at, n);
      v = clamp(v, to.bounds.low, to.bounds.high);
      if constexpr (kAdds) {
        const IntVec other =
            hn::Xor(load_bytes(to.other + at, n), hn::Set(kInts, flip)) - hn::Set(kInts, addition.other_zero + flip);
        v = (v + splat(kRounder) - splat(kRounder)) * splat(addition.scale) +
            hn::ConvertTo(kFloats, other) * splat(addition.other_scale);
        v = clamp(v, addition.bounds.low, addition.bounds.high);
      }
      if constexpr (std::is_same_v<T, float>) {
        store(v, c, n);
      } else {
        store_low_bits(sizeof(T) == 4 ? total : hn::BitCast(kInts, v + splat(kRounder)) + zero, c, n);
      }
    }
  });
}

template <class Sum>
HWY_NOINLINE void rescale_rows(const Sum* sums, int64_t sums_stride, int64_t first_row, int64_t rows, int64_t columns,
                               const Rescale& to) {
  if (to.addition != nullptr) return rescale_as<std::uint8_t, true>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kInt8 || to.dtype == DType::kUInt8)
    return rescale_as<std::uint8_t, false>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kFloat32) return rescale_as<float, false>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kInt32)
    return rescale_as<std::uint32_t, false>(sums, sums_stride, first_row, rows, columns, to);
  rescale_as<std::uint16_t, false>(sums, sums_stride, first_row, rows, columns, to);
}

template <int kRows, int kVectors>
HWY_INLINE void store_tile(IntVec (*sums)[kVectors], int32_t* block) {
  REDPOLL_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i / kVectors][i % kVectors], kInts, block + i * kLanes);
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
  static HWY_INLINE void finish(IntVec (*sums)[kVectors], const Rescale& to, int64_t row, const Panel& panel) {
    alignas(64) int32_t block[kRows * kVectors * kLanes];
    store_tile<kRows>(sums, block);
    rescale_rows(block, kVectors * kLanes, row, kRows, panel.columns, to);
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

#if REDPOLL_X86_VECTORS
struct Clipped : Integers {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec x, IntVec w) {
    alignas(32) static constexpr std::array<int32_t, 8> kOnes{0x10001, 0x10001, 0x10001, 0x10001,
                                                              0x10001, 0x10001, 0x10001, 0x10001};
    IntVec products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
#if HWY_TARGET == HWY_AVX2
        : "v"(x.raw), "v"(w.raw), "m"(kOnes));  // No register is left for them.
#else
        : "v"(x.raw), "v"(w.raw), "v"(hn::Set(kInts, kOnes[0]).raw));
#endif
    return sum;
  }

  // `b` is the weights for the first of `count` words.
  template <int kVectors>
  static HWY_INLINE void add_words(const float* words, int64_t count, const Word* b, int32_t* sums) {
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(kInts, hn::Ne(hn::BitCast(kInts, load(words, count)), zero()), bits.data());
    for (unsigned marks = bits[0] | bits[1] << 8; marks != 0; marks &= marks - 1) {
      const int64_t k = std::countr_zero(marks);
      const IntVec x = broadcast(reinterpret_cast<const Word*>(words + k));
      REDPOLL_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        hn::Store(accumulate(hn::Load(kInts, sums + v * kLanes), x, weights(b + (k * kVectors + v) * kLanes)), kInts,
                  sums + v * kLanes);
      }
    }
  }

  template <int kVectors>
  static HWY_NOINLINE void add_excess(int32_t* block, const Panel& p, int64_t first_row, int64_t rows) {
    std::array<int64_t, kTileRows> offsets;
    REDPOLL_UNROLL
    for (int64_t row = 0; row < kTileRows; ++row) offsets[row] = p.row_offsets[first_row + std::min(row, rows - 1)];
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const auto* start = static_cast<const float*>(p.a) + p.excess + p.segment_offsets[segment];
      for_each_vector(p.depth, [&](int64_t k, auto n) HWY_ATTR {
        Vec any = splat(0);
        REDPOLL_UNROLL
        for (const int64_t offset : offsets) any = hn::Or(any, load(start + offset + k, n));
        if (hn::AllTrue(kInts, hn::Eq(hn::BitCast(kInts, any), zero()))) return;
        const Word* b = static_cast<const Word*>(p.weights) + (segment * p.depth + k) * kVectors * kLanes;
        for (int64_t row = 0; row < rows; ++row)
          add_words<kVectors>(start + offsets[row] + k, n, b, block + row * kVectors * kLanes);
      });
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void finish(IntVec (*sums)[kVectors], const Rescale& to, int64_t row, const Panel& panel) {
    alignas(64) int32_t block[kRows * kVectors * kLanes];
    store_tile<kRows>(sums, block);
    add_excess<kVectors>(block, panel, row, kRows);
    rescale_rows(block, kVectors * kLanes, row, kRows, panel.columns, to);
  }
};
#endif

}  // namespace

#if REDPOLL_X86_VECTORS
void multiply_clipped(const Panel& panel, const Rescale& rescale) { multiply_panel<Clipped>(panel, rescale); }
#endif

void multiply_pairs(const Panel& panel, const Rescale& rescale) { multiply_panel<Pairs>(panel, rescale); }

#if REDPOLL_HAS_QUADS
void multiply_quads(const Panel& panel, const Rescale& rescale) { multiply_panel<Quads>(panel, rescale); }
#endif

void rescale(const float* sums, int64_t rows, int64_t columns, const Rescale& rescale) {
  constexpr int64_t kBlockRows = 8;  // Their lines stay in the first-level cache from one column to the next.
  for (int64_t row = 0; row < rows; row += kBlockRows) {
    rescale_rows(sums + row * columns, columns, row, std::min(kBlockRows, rows - row), columns, rescale);
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
