// Between float32 and the other element types. The integer loops are simple enough for the compiler to vectorise.
#include <bit>
#include <limits>

#include "backends/cpu/microkernels/rounding.hpp"
#include "base/small_float.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

template <class T>
void saturate(const float* HWY_RESTRICT x, void* y, int64_t count) {
  constexpr auto kLowest = static_cast<float>(std::numeric_limits<T>::min());
  constexpr auto kHighest = static_cast<float>(std::numeric_limits<T>::max());
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const auto bounded = [&](int64_t at) HWY_ATTR {
    const Vec v = load(x + at);
    return low_bits_of(hn::IfThenElse(hn::Gt(v, splat(kLowest)), at_most(v, splat(kHighest)), splat(kLowest)));
  };
  // On x86 this makes NaN the lowest.
  const ByteWriter write({kLowest, kHighest}, 0);
  for (; REDPOLL_X86_VECTORS && sizeof(T) == 1 && i + 2 * kLanes <= count; i += 2 * kLanes)
    write({load(x + i), load(x + i + kLanes)}, static_cast<std::uint8_t*>(y) + i, 2 * kLanes);
  for (; i + kLanes <= count; i += kLanes)
    store_low_bits(bounded(i), static_cast<std::make_unsigned_t<T>*>(y) + i, kLanes);
#endif
  for (; i < count; ++i) static_cast<T*>(y)[i] = static_cast<T>(x[i] > kLowest ? std::min(x[i], kHighest) : kLowest);
}

template <class From, class To>
void center(const From* HWY_RESTRICT x, int zero, To* HWY_RESTRICT y, int64_t count) {
  int64_t i = 0;
  if constexpr (std::is_same_v<To, float>) {
    for (; i + kLanes <= count; i += kLanes) {
      store(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(Narrow<From>(), x + i)) - hn::Set(kInts, zero)),
            y + i);
    }
  } else if constexpr (sizeof(From) == 1) {
    const hn::ScalableTag<To> wide;
    for (const auto lanes = static_cast<int64_t>(hn::Lanes(wide)); i + lanes <= count; i += lanes) {
      hn::StoreU(hn::PromoteTo(wide, hn::LoadU(hn::Rebind<From, decltype(wide)>(), x + i)) - hn::Set(wide, zero), wide,
                 y + i);
    }
  }
  for (; i < count; ++i) y[i] = static_cast<To>(x[i] - zero);
}

template <class To>
void center(DType dtype, const void* x, int zero, To* y, int64_t count) {
  if (dtype == DType::kInt8) return center(static_cast<const std::int8_t*>(x), zero, y, count);
  if (dtype == DType::kUInt8) return center(static_cast<const std::uint8_t*>(x), zero, y, count);
  center(static_cast<const std::int16_t*>(x), zero, y, count);
}

void widen_halves(const std::uint16_t* x, float* y, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(load_float16(x + i), y + i);
  for (; i < count; ++i) y[i] = decode_float16(x[i]);
}

void narrow_halves(const float* x, std::uint16_t* y, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR && !REDPOLL_WASM_VECTORS
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::BitCast(Narrow<std::uint16_t>(), hn::DemoteTo(Narrow<hwy::float16_t>(), load(x + i))),
               Narrow<std::uint16_t>(), y + i);
  }
#endif
  for (; i < count; ++i) y[i] = static_cast<std::uint16_t>(encode_small_float(DType::kFloat16, x[i], false));
}

// Ties go to even. A NaN could carry over into a number, so it is cut short instead.
HWY_INLINE std::uint32_t bfloat_bits(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return (std::isnan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

HWY_INLINE std::uint32_t int16_bits(float x) { return static_cast<std::int32_t>(x) & 0xFFFF; }

template <std::uint32_t (*kBits)(float)>
void pair_rows_as(const float* HWY_RESTRICT panel, int64_t pairs, int64_t width, std::uint32_t* HWY_RESTRICT words) {
  for (int64_t pair = 0; pair < pairs; ++pair, panel += 2 * width, words += width) {
    for (int64_t i = 0; i < width; ++i) words[i] = kBits(panel[i]) | kBits(panel[width + i]) << 16;
  }
}

}  // namespace

void pair_rows(DType dtype, const float* panel, int64_t pairs, int64_t width, void* words) {
  (dtype == DType::kInt16 ? pair_rows_as<int16_bits> : pair_rows_as<bfloat_bits>)(panel, pairs, width,
                                                                                  static_cast<std::uint32_t*>(words));
}

void to_bfloats(const float* HWY_RESTRICT x, std::uint16_t* HWY_RESTRICT y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<std::uint16_t>(bfloat_bits(x[i]));
}

void to_floats(DType dtype, const void* x, float* y, int64_t count) {
  if (dtype == DType::kFloat32) return void(std::copy_n(static_cast<const float*>(x), count, y));
  if (dtype == DType::kFloat16) return widen_halves(static_cast<const std::uint16_t*>(x), y, count);
  find_cast(dtype, DType::kFloat32)(&x, y, count);
}

void center_to_pairs(DType dtype, const void* x, int zero, std::int16_t* y, int64_t count) {
  center(dtype, x, zero, y, count);
}
void center_to_floats(DType dtype, const void* x, int zero, float* y, int64_t count) {
  center(dtype, x, zero, y, count);
}

void flip_signs(const void* x, void* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) static_cast<std::uint8_t*>(y)[i] = static_cast<const std::uint8_t*>(x)[i] ^ 0x80;
}

void count_from(int64_t start, int64_t step, int64_t count, int64_t* numbers) {
  auto next = static_cast<uint64_t>(start);
  for (int64_t i = 0; i < count; ++i, next += step) numbers[i] = static_cast<int64_t>(next);
}

void pad_triples(const void* x, std::uint8_t flip, Word* y, int64_t count) {
  const auto* const from = static_cast<const std::uint8_t*>(x);
  auto* const to = reinterpret_cast<std::uint8_t*>(y);
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  // Each 16 bytes of a vector first get their twelve, which a shuffle then spreads.
  alignas(16) static constexpr std::uint8_t kSpread[]{0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0};
  const IntVec lane = hn::Iota(kInts, 0);
  const auto words = hn::IndicesFromVec(kInts, lane - hn::ShiftRight<2>(lane));
  for (; 3 * i + 4 * kLanes <= 3 * count; i += kLanes) {
    const IntVec blocks = hn::TableLookupLanes(hn::BitCast(kInts, hn::LoadU(kOctets, from + 3 * i)), words);
    const auto spread = hn::TableLookupBytes(hn::BitCast(kOctets, blocks), hn::LoadDup128(kOctets, kSpread));
    hn::StoreU(hn::Xor(spread, hn::Set(kOctets, flip)), kOctets, to + 4 * i);
  }
#endif
  for (; i < count; i = opaque(i + 1)) {
    for (int64_t j = 0; j < 4; ++j) to[4 * i + j] = from[3 * i + j % 3] ^ flip;
  }
}

void look_up(const std::uint8_t* table, const std::uint8_t* x, std::uint8_t* y, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3
  // Two permutations hold the table as 128 pairs of entries, and the lowest bit of an index chooses from its pair.
  const auto part = [&](int64_t at) HWY_ATTR { return _mm512_loadu_si512(table + 64 * at); };
  const __m512i parts[]{part(0), part(1), part(2), part(3)};
  const __m512i eight = _mm512_set1_epi16(8);
  const auto pair_of = [&](__m512i half_index, __mmask32 is_upper) HWY_ATTR {
    return _mm512_mask_blend_epi16(is_upper, _mm512_permutex2var_epi16(parts[0], half_index, parts[1]),
                                   _mm512_permutex2var_epi16(parts[2], half_index, parts[3]));
  };
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const __m512i both = _mm512_loadu_si512(x + i);
    const __m512i even = pair_of(_mm512_srli_epi16(both, 1), _mm512_movepi16_mask(_mm512_slli_epi16(both, 8)));
    const __m512i odd = pair_of(_mm512_srli_epi16(both, 9), _mm512_movepi16_mask(both));
    _mm512_storeu_si512(
        y + i, _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA,
                                      _mm512_srlv_epi16(even, _mm512_and_si512(_mm512_slli_epi16(both, 3), eight)),
                                      _mm512_sllv_epi16(odd, _mm512_andnot_si512(_mm512_srli_epi16(both, 5), eight))));
  }
#elif HWY_TARGET != HWY_SCALAR
  // A shuffle looks sixteen entries up, and gives zero for an index whose top bit is set.
  const hn::ScalableTag<std::uint8_t> bytes;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    auto index = hn::LoadU(bytes, x + i);
    auto found = hn::Zero(bytes);
    REDPOLL_UNROLL
    for (int part = 0; part < 16; ++part, index = index - hn::Set(bytes, 16)) {
      const auto own = REDPOLL_X86_VECTORS ? hn::SaturatedAdd(index, hn::Set(bytes, 0x70)) : index;
      found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(bytes, table + 16 * part), own));
    }
    hn::StoreU(found, bytes, y + i);
  }
#endif
  for (; i < count; ++i) y[i] = table[x[i]];
}

void from_floats(DType dtype, const float* x, void* y, int64_t count) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat32: return void(std::copy_n(x, count, static_cast<float*>(y)));
    case DType::kFloat16: return narrow_halves(x, static_cast<std::uint16_t*>(y), count);
    case DType::kInt8:    return saturate<std::int8_t>(x, y, count);
    case DType::kInt16:   return saturate<std::int16_t>(x, y, count);
    case DType::kUInt16:  return saturate<std::uint16_t>(x, y, count);
    default:              return saturate<std::uint8_t>(x, y, count);
  }
  // clang-format on
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
