// How each instruction set multiplies the codes of a Group by int8 activations, into exact int32 sums.
//
//   Dot::multiply(groups, x, sums)
//
// gives sums[r][v] for the row of activations at x[r] and groups[v]. Unpacked groups go through Dot::arrange first.
#pragma once

#include "backends/cpu/microkernels/dots.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Codes of fewer than 8 bits are unsigned. Those of 8 bits are signed numbers plus this, as the instructions want
/// them.
inline constexpr int kByteZero = HWY_TARGET == HWY_AVX2 || kLanes == 4 ? 0 : 128;

HWY_INLINE IntVec flip_bytes(IntVec bytes) { return hn::Xor(bytes, hn::Set(kInts, -0x7F7F7F80)); }
HWY_INLINE IntVec codes_of_signed(IntVec bytes) { return kByteZero == 0 ? bytes : flip_bytes(bytes); }

/// Straight from memory, where it costs only a load. g++ would share a scalar load, and then shuffle for each use.
HWY_INLINE IntVec broadcast_activations(const std::byte* at) {
#if REDPOLL_X86_VECTORS
  IntVec words;
  asm("vpbroadcastd %1, %0" : "=v"(words.raw) : "m"(*reinterpret_cast<const Word*>(at)));
  return words;
#else
  return broadcast_word(at);
#endif
}

/// A Dot from a Step, which adds the products of Step::kWords words to a sum. Step::total makes that sum an int32.
template <class Step>
struct DotBySteps {
  template <class G>
  static HWY_INLINE void arrange(G (&/*groups*/)[kTileVectors]) {}

  template <int kRows, int kVectors, class G>
  static HWY_INLINE void multiply(const G* groups, const std::byte* const* x, IntVec (&sums)[kRows][kVectors]) {
    REDPOLL_UNROLL
    for (int i = 0; i < G::kWords; i += Step::kWords) {
      Step steps[kVectors] = {};
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) steps[v].take(groups[v].codes + i);
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        IntVec words[Step::kWords];
        REDPOLL_UNROLL
        for (int j = 0; j < Step::kWords; ++j) words[j] = broadcast_activations(x[r] + (i + j) * kWordBytes);
        REDPOLL_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = i == 0 ? steps[v].start(words) : steps[v].add(sums[r][v], words);
      }
    }
    REDPOLL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = Step::total(sums[i / kVectors][i % kVectors]);
  }
};

/// With the instruction for it.
struct NativeStep {
  static constexpr int kWords = 1;

  HWY_INLINE void take(const IntVec* words) { codes = words[0]; }
  HWY_INLINE IntVec start(const IntVec* x) const { return add(hn::Zero(kInts), x); }
  HWY_INLINE IntVec add(IntVec sum, const IntVec* x) const { return dot_bytes(sum, codes, x[0]); }
  static HWY_INLINE IntVec total(IntVec sum) { return sum; }

  IntVec codes;
};

#if REDPOLL_X86_VECTORS
// x86 multiplies pairs of bytes into an int16, and pairs of those into an int32. These are spelt out so that g++ keeps
// them in order: it would regroup the additions, and spill.
HWY_INLINE IntVec multiply_pairs(IntVec codes, IntVec x) {
  IntVec products;
  asm("vpmaddubsw %2, %1, %0" : "=v"(products.raw) : "v"(codes.raw), "v"(x.raw));
  return products;
}

HWY_INLINE IntVec add_multiplied_pairs(IntVec sum, IntVec codes, IntVec x) {
  asm("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(multiply_pairs(codes, x).raw));
  return sum;
}

HWY_INLINE IntVec widen_pairs(IntVec halves) {
  IntVec sums;
  asm("vpmaddwd %2, %1, %0" : "=v"(sums.raw) : "v"(halves.raw), "vm"(hn::Set(kInts, 0x10001).raw));
  return sums;
}

HWY_INLINE IntVec add_in_order(IntVec sum, IntVec more) {
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(more.raw));
  return sum;
}

/// A whole group adds up in int16: sixteen products of at most 15 * 127 to each.
struct NibbleStep : NativeStep {
  HWY_INLINE IntVec start(const IntVec* x) const { return multiply_pairs(codes, x[0]); }
  HWY_INLINE IntVec add(IntVec sum, const IntVec* x) const { return add_multiplied_pairs(sum, codes, x[0]); }
  static HWY_INLINE IntVec total(IntVec sum) { return widen_pairs(sum); }
};

/// An int16 holds four products of 63 * 127.
struct SixBitStep {
  static constexpr int kWords = 2;

  HWY_INLINE void take(const IntVec* words) {
    first = words[0];
    second = words[1];
  }
  HWY_INLINE IntVec start(const IntVec* x) const {
    return widen_pairs(add_multiplied_pairs(multiply_pairs(first, x[0]), second, x[1]));
  }
  HWY_INLINE IntVec add(IntVec sum, const IntVec* x) const { return add_in_order(sum, start(x)); }
  static HWY_INLINE IntVec total(IntVec sum) { return sum; }

  IntVec first;
  IntVec second;
};

#if HWY_TARGET == HWY_AVX2
/// Two products of 255 * 127 would saturate. So the codes are signed, and their signs move to the activations.
struct ByteStep : NativeStep {
  HWY_INLINE void take(const IntVec* words) {
    codes = words[0];
    // The instruction for this would take a turn from the multipliers, as that for the signs does.
    magnitudes = IntVec{_mm256_min_epu8(codes.raw, _mm256_sub_epi8(_mm256_setzero_si256(), codes.raw))};
  }
  HWY_INLINE IntVec start(const IntVec* x) const {
    return widen_pairs(multiply_pairs(magnitudes, IntVec{_mm256_sign_epi8(x[0].raw, codes.raw)}));
  }
  HWY_INLINE IntVec add(IntVec sum, const IntVec* x) const { return add_in_order(sum, start(x)); }

  IntVec magnitudes;
};
#else
/// Two products of 255 * 127 would saturate. So a code's top bit is multiplied by itself.
struct ByteStep : NativeStep {
  HWY_INLINE void take(const IntVec* words) {
    codes = hn::And(words[0], hn::Set(kInts, 0x7F7F7F7F));
    top_bits = hn::Xor(words[0], codes);
  }
  HWY_INLINE IntVec start(const IntVec* x) const {
    return add_in_order(widen_pairs(multiply_pairs(codes, x[0])), widen_pairs(multiply_pairs(top_bits, x[0])));
  }
  HWY_INLINE IntVec add(IntVec sum, const IntVec* x) const { return add_in_order(sum, start(x)); }

  IntVec top_bits;
};
#endif

template <int kBits>
using BasicStep = std::conditional_t<(kBits <= 4), NibbleStep, std::conditional_t<(kBits <= 6), SixBitStep, ByteStep>>;
#elif HWY_TARGET == HWY_SCALAR || REDPOLL_WASM_VECTORS
template <int kBits>
using BasicStep = NativeStep;
#else
struct WideningStep : NativeStep {
  HWY_INLINE IntVec start(const IntVec* x) const { return add(hn::Zero(kInts), x); }
  HWY_INLINE IntVec add(IntVec sum, const IntVec* x) const {
    const int8x16_t left = vreinterpretq_s8_s32(codes.raw);
    const int8x16_t right = vreinterpretq_s8_s32(x[0].raw);
    const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)), vmull_high_s8(left, right));
    return IntVec(vpadalq_s16(sum.raw, pairs));
  }
};

template <int kBits>
using BasicStep = WideningStep;
#endif

#if HWY_ARCH_ARM && HWY_TARGET != HWY_SCALAR
/// Arm's dot product picks its word of activations from a vector, so sixteen of them take one load.
struct VectorDot : DotBySteps<NativeStep> {
  template <int kWord>
  static HWY_INLINE void add(IntVec& sum, IntVec codes, int8x16_t x) {
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[%3]"
        : "+w"(sum.raw)
        : "w"(codes.raw), "w"(x), "i"(kWord));
  }

  template <int kRows, int kVectors, class G>
  static HWY_INLINE void multiply(const G* groups, const std::byte* const* x, IntVec (&sums)[kRows][kVectors]) {
    REDPOLL_UNROLL
    for (int i = 0; i < G::kWords; i += 4) {
      int8x16_t rows[kRows];
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) rows[r] = vld1q_s8(reinterpret_cast<const std::int8_t*>(x[r]) + i * kWordBytes);
      REDPOLL_UNROLL
      for (int j = 0; j < kVectors * kRows; ++j) {
        IntVec& sum = sums[j % kRows][j / kRows];
        const IntVec* codes = groups[j / kRows].codes + i;
        if (i == 0) sum = hn::Zero(kInts);
        add<0>(sum, codes[0], rows[j % kRows]);
        add<1>(sum, codes[1], rows[j % kRows]);
        add<2>(sum, codes[2], rows[j % kRows]);
        add<3>(sum, codes[3], rows[j % kRows]);
      }
    }
  }
};

/// Arm's i8mm multiplies two rows of eight bytes by two such columns.
struct MatrixDot {
  /// Each two words become the first two columns' eight codes, and then those of the other two.
  template <class G>
  static HWY_INLINE void arrange(G (&groups)[kTileVectors]) {
    for (G& group : groups) {
      for (int i = 0; i < G::kWords; i += 2) {
        const int32x4x2_t zipped = vzipq_s32(group.codes[i].raw, group.codes[i + 1].raw);
        group.codes[i] = IntVec(zipped.val[0]);
        group.codes[i + 1] = IntVec(zipped.val[1]);
      }
    }
  }

  /// A lone row is taken twice.
  template <int kRows, int kVectors, class G>
  static HWY_INLINE void multiply(const G* groups, const std::byte* const* x, IntVec (&sums)[kRows][kVectors]) {
    constexpr int kPairs = (kRows + 1) / 2;
    int32x4_t squares[kPairs][kVectors][2];
    REDPOLL_UNROLL
    for (int i = 0; i < G::kWords; i += 2) {
      int8x16_t rows[kPairs];
      const auto eight = [&](int r) HWY_ATTR {
        return vld1_s8(reinterpret_cast<const std::int8_t*>(x[r % kRows]) + i * kWordBytes);
      };
      REDPOLL_UNROLL
      for (int p = 0; p < kPairs; ++p) rows[p] = vcombine_s8(eight(2 * p), eight(2 * p + 1));
      REDPOLL_UNROLL
      for (int j = 0; j < 2 * kVectors * kPairs; ++j) {
        const int v = j / kPairs / 2;
        const int half = j / kPairs % 2;
        int32x4_t& square = squares[j % kPairs][v][half];
        if (i == 0) square = vdupq_n_s32(0);
        asm(".arch armv8.2-a+dotprod+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
            : "+w"(square)
            : "w"(rows[j % kPairs]), "w"(groups[v].codes[i + half].raw));
      }
    }
    REDPOLL_UNROLL
    for (int j = 0; j < kRows * kVectors; ++j) {
      const int r = j / kVectors;
      const int64x2_t left = vreinterpretq_s64_s32(squares[r / 2][j % kVectors][0]);
      const int64x2_t right = vreinterpretq_s64_s32(squares[r / 2][j % kVectors][1]);
      sums[r][j % kVectors] =
          IntVec(vreinterpretq_s32_s64(r % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right)));
    }
  }
};
#else
using VectorDot = DotBySteps<NativeStep>;
using MatrixDot = VectorDot;
#endif

/// For codes of so many bits.
template <ByteDot kDot, int kBits>
using GroupDot = std::conditional_t<kDot == ByteDot::kNone, DotBySteps<BasicStep<kBits>>,
                                    std::conditional_t<kDot == ByteDot::kDot, VectorDot, MatrixDot>>;

/// The most that any processor with this target's vectors has. The portable kernels have only one way.
inline constexpr ByteDot kBestByteDot = kLanes == 1 || !REDPOLL_HAS_DOTS ? ByteDot::kNone
                                        : HWY_ARCH_ARM                   ? ByteDot::kMatrix
                                                                         : ByteDot::kDot;

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
