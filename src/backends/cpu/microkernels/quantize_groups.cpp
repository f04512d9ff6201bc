// Int8 activations times integer codes in blocks. The products of a group add up exactly, and are then scaled in
// floats.
//
// A Dot says how an instruction set multiplies. It turns a vector of words into its Codes, which are less by kOffset.
// `accumulate` adds their products with four activations to a sum, and `total` makes that sum an int32.
#include <utility>

#include "backends/cpu/microkernels/block_codes.hpp"
#include "backends/cpu/microkernels/dots.hpp"
#include "backends/cpu/microkernels/rounding.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

HWY_INLINE IntVec as_signed_bytes(IntVec codes) { return hn::Xor(codes, hn::Set(kInts, -0x7F7F7F80)); }

// As the hardware has it: unsigned times signed on x86, and signed times signed on Arm.
template <int kBits>
struct NativeDot {
  using Codes = IntVec;
  static constexpr bool kIsSigned = HWY_ARCH_ARM && kLanes > 1 && kBits == 8;
  static constexpr float kOffset = kIsSigned ? 128 : 0;

  static HWY_INLINE IntVec codes(IntVec bytes) { return kIsSigned ? as_signed_bytes(bytes) : bytes; }
  static HWY_INLINE IntVec total(IntVec sum) { return sum; }
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec codes, IntVec x) { return dot_bytes(sum, codes, x); }
};

#if REDPOLL_X86_VECTORS
HWY_INLINE IntVec add_pairs(IntVec halves) {
  IntVec sums;
  asm("vpmaddwd %2, %1, %0" : "=v"(sums.raw) : "v"(halves.raw), "vm"(hn::Set(kInts, 0x10001).raw));
  return sums;
}

template <int kBits>
struct BasicDot;

// A whole group adds up in int16: sixteen products of at most 15 * 127 to each.
template <>
struct BasicDot<4> : NativeDot<4> {
  static HWY_INLINE IntVec total(IntVec sum) { return add_pairs(sum); }
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec codes, IntVec x) {
    IntVec products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(codes.raw), "v"(x.raw));
    return sum;
  }
};

// Two products of 255 * 127 would saturate. So the codes are centered, and their signs move to the activations.
template <>
struct BasicDot<8> {
  struct Codes {
    IntVec centered;
    IntVec magnitudes;
  };
  static constexpr float kOffset = 128;

  static HWY_INLINE Codes codes(IntVec bytes) {
    const IntVec centered = as_signed_bytes(bytes);
    return {centered, hn::BitCast(kInts, hn::Abs(hn::BitCast(hn::ScalableTag<std::int8_t>(), centered)))};
  }
  static HWY_INLINE IntVec total(IntVec sum) { return sum; }
  static HWY_INLINE IntVec accumulate(IntVec sum, const Codes& codes, IntVec x) {
#if HWY_TARGET == HWY_AVX2
    const IntVec products{_mm256_maddubs_epi16(codes.magnitudes.raw, _mm256_sign_epi8(x.raw, codes.centered.raw))};
#else
    const __mmask64 negative = _mm512_movepi8_mask(codes.centered.raw);
    const IntVec products{_mm512_maddubs_epi16(codes.magnitudes.raw,
                                               _mm512_mask_sub_epi8(x.raw, negative, _mm512_setzero_si512(), x.raw))};
#endif
    sum = sum + add_pairs(products);
    asm("" : "+v"(sum.raw));  // Or g++ regroups the additions, and spills.
    return sum;
  }
};
#elif HWY_TARGET == HWY_SCALAR
template <int kBits>
using BasicDot = NativeDot<kBits>;
#else
template <int kBits>
struct BasicDot : NativeDot<kBits> {
  static HWY_INLINE IntVec accumulate(IntVec sum, IntVec codes, IntVec x) {
    const int8x16_t left = vreinterpretq_s8_s32(codes.raw);
    const int8x16_t right = vreinterpretq_s8_s32(x.raw);
    const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)), vmull_high_s8(left, right));
    return IntVec(vpadalq_s16(sum.raw, pairs));
  }
};
#endif

// Adds the products of one row of words. `x` is where their activations start in each row.
template <class Dot, int kBits, int kRows>
HWY_INLINE void accumulate_words(IntVec (*sums)[kTileVectors], const std::byte* row, const std::byte* const* x,
                                 int64_t at) {
  REDPOLL_UNROLL
  for (int half = 0; half < 8 / kBits; ++half) {
    typename Dot::Codes codes[kTileVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      const IntVec words = BlockCodes<kBits>::words(row, v);
      codes[v] = Dot::codes(
          kBits == 8 ? words : hn::And(half == 0 ? words : hn::ShiftRight<4>(words), hn::Set(kInts, 0x0F0F0F0F)));
    }
    REDPOLL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const IntVec four = broadcast_word(x[r] + at + 4 * half);
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) sums[r][v] = Dot::accumulate(sums[r][v], codes[v], four);
    }
  }
}

template <class Dot, int kBits, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_groups(const Panel& p, const PanelLayout layout, int64_t first_row,
                                              const TileEpilogue& to) {
  using Format = BlockCodes<kBits>;
  alignas(64) float totals[kRows * kNR];
  REDPOLL_UNROLL
  for (int i = 0; i < kRows * kTileVectors; ++i) store(splat(0), totals + i * kLanes);
  const std::byte* x[kRows];
  REDPOLL_UNROLL
  for (int r = 0; r < kRows; ++r)
    x[r] = reinterpret_cast<const std::byte*>(static_cast<const Word*>(p.a) + p.row_offsets[first_row + r]);

  const auto* row = static_cast<const std::byte*>(p.weights);
  const std::byte* block = nullptr;
  int64_t at = 0;
  for (int64_t k = 0, block_end = 0; k < layout.k; k += layout.group) {
    if (k == block_end) {
      block = std::exchange(row, row + Format::header_bytes(layout) * kNR);
      block_end += layout.block;
      prefetch_stream<Format::kRowBytes>(block);
    }
    IntVec sums[kRows][kTileVectors];
    REDPOLL_UNROLL
    for (int i = 0; i < kRows * kTileVectors; ++i) sums[i / kTileVectors][i % kTileVectors] = hn::Zero(kInts);
    const auto sixteen = [&]() HWY_ATTR {
      REDPOLL_UNROLL
      for (int i = 0; i < 16; i += Format::kPerWord, row += Format::kRowBytes) {
        prefetch_stream<Format::kRowBytes>(row);
        accumulate_words<Dot, kBits, kRows>(sums, row, x, at + i);
      }
      at += 16;
    };
    sixteen();
    if (layout.group == 32) sixteen();

    // The totals of a tall tile stay in memory, which leaves the registers to the integer sums.
    float* const own = kRows > 1 ? opaque(+totals) : totals;
    REDPOLL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      const Vec scale = Format::scales(block, layout, v);
      const Vec zero = Format::zero_points(block, layout, v) - splat(Dot::kOffset);
      REDPOLL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const auto* footer = reinterpret_cast<const GroupFooter*>(x[r] + at);
        const Vec products = hn::ConvertTo(kFloats, Dot::total(sums[r][v])) * splat(footer->scale);
        float* const total = own + r * kNR + v * kLanes;
        store(hn::MulAdd(hn::NegMulAdd(zero, splat(footer->sum), products), scale, load(total)), total);
      }
    }
    at += sizeof(GroupFooter);
  }
  store_sums(totals, first_row, kRows, p.n, to);
}

template <class Dot, int kBits>
void multiply_blocks(const Panel& p, const PanelLayout& layout, const TileEpilogue& to) {
  int64_t row = 0;
  for (; row + kBlockMR <= p.m; row += kBlockMR) multiply_groups<Dot, kBits, kBlockMR>(p, layout, row, to);
  for (; row + 2 <= p.m; row += 2) multiply_groups<Dot, kBits, 2>(p, layout, row, to);
  if (row < p.m) multiply_groups<Dot, kBits, 1>(p, layout, row, to);
}

template <int kGroup>
HWY_INLINE void quantize_group(const float* x, std::byte* codes) {
  constexpr int kVectors = kGroup / kLanes;
  Vec largest = splat(0);
  Vec sum = splat(0);  // An infinity or a NaN times zero makes it a NaN.
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    largest = hn::Max(largest, hn::Abs(load(x + v * kLanes)));
    sum = hn::MulAdd(load(x + v * kLanes), splat(0), sum);
  }
  const float top = hn::GetLane(hn::MaxOfLanes(kFloats, largest));
  const Vec inverse = splat(top > kSmallestInt8Group ? 127 / top : 0);
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vec rounded = load(x + v * kLanes) * inverse + splat(kRounder);
    sum = sum + (rounded - splat(kRounder));
    store_low_bits(hn::BitCast(kInts, rounded), reinterpret_cast<std::uint8_t*>(codes) + v * kLanes, kLanes);
  }
  const GroupFooter footer{top / 127, sum_of_lanes(sum) * (top / 127)};
  std::memcpy(codes + kGroup, &footer, sizeof footer);
}

template <int kGroup>
void quantize_row(const float* x, int64_t k, std::byte* codes) {
  std::array<float, kGroup> padded;
  for (; k > 0; k -= kGroup, x += kGroup, codes += int8_row_bytes(kGroup, kGroup)) {
    if (k < kGroup) std::fill(std::copy_n(x, k, padded.begin()), padded.end(), 0.0F);
    quantize_group<kGroup>(k < kGroup ? padded.data() : x, codes);
  }
}

}  // namespace

void quantize_groups(const float* x, int64_t k, int64_t group, std::byte* row) {
  (group == 32 ? quantize_row<32> : quantize_row<16>)(x, k, row);
}

template <int kBits>
void gemm_blocks(const Panel& panel, const PanelLayout& layout, const TileEpilogue& epilogue) {
  multiply_blocks<BasicDot<kBits>, kBits>(panel, layout, epilogue);
}
template void gemm_blocks<4>(const Panel&, const PanelLayout&, const TileEpilogue&);
template void gemm_blocks<8>(const Panel&, const PanelLayout&, const TileEpilogue&);

template <int kBits>
void gemm_blocks_dot(const Panel& panel, const PanelLayout& layout, const TileEpilogue& epilogue) {
  multiply_blocks<std::conditional_t<REDPOLL_HAS_DOTS, NativeDot<kBits>, BasicDot<kBits>>, kBits>(panel, layout,
                                                                                                  epilogue);
}
template void gemm_blocks_dot<4>(const Panel&, const PanelLayout&, const TileEpilogue&);
template void gemm_blocks_dot<8>(const Panel&, const PanelLayout&, const TileEpilogue&);

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
