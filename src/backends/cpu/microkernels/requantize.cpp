// Every form of Requantization, for sums that lie in memory. The one rounding is the same on every instruction set.
#include "backends/cpu/microkernels/rounding.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

using std::int32_t;

HWY_INLINE IntVec totals(const int32_t* sums, int64_t /*count*/, IntVec /*bias*/) { return hn::LoadU(kInts, sums); }
HWY_INLINE IntVec totals(const float* sums, int64_t count, IntVec bias) {
  return hn::ConvertTo(kInts, load(sums, count)) + bias;
}

// T is float, or an unsigned type of the result's width. A column's constants stay in registers down the rows.
template <class T, bool kAdds, class Sum>
HWY_NOINLINE void requantize_as(const Sum* sums, int64_t sums_stride, int64_t first_row, int64_t rows, int64_t columns,
                                const Requantization& target) {
  const Requantization to = target;  // A store of bytes could change anything that is not local.
  const Rounding rounding(to);
  const Adding adding(kAdds ? *to.addition : Addition{});
  const Bounds second = kAdds ? to.addition->bounds : Bounds();
  for_each_vector(columns, [&](int64_t i, auto n) HWY_ATTR {
    const IntVec bias = hn::LoadU(kInts, to.bias + i);
    const Vec multiplier = to.multiplier != nullptr ? load(to.multiplier + i) : splat(1);
    const Vec shift = to.shift != nullptr ? load(to.shift + i) : splat(0);
    for (int64_t row = 0, at = first_row * to.stride + i; row < rows; ++row, at += to.stride) {
      T* const c = static_cast<T*>(to.c) + at;
      const IntVec total = totals(sums + row * sums_stride + i, n, bias);
      Vec v = hn::ConvertTo(kFloats, total) * multiplier;
      if (to.shift != nullptr) v = v + shift;
      if (to.residual != nullptr) v = v + load(to.residual + at, n);
      v = rounding.clamped(v);
      if constexpr (kAdds) v = clamp(adding(v, to.other + at, n), second.low, second.high);
      if constexpr (std::is_same_v<T, float>) {
        store(to.rounds ? whole(v) : v, c, n);
      } else {
        store_low_bits(sizeof(T) == 4 ? total : rounding.stored(v), c, n);
      }
    }
  });
}

template <class Sum>
void requantize_rows(const Sum* sums, int64_t sums_stride, int64_t first_row, int64_t rows, int64_t columns,
                     const Requantization& to) {
  if (to.addition != nullptr) return requantize_as<std::uint8_t, true>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kInt8 || to.dtype == DType::kUInt8)
    return requantize_as<std::uint8_t, false>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kFloat32) return requantize_as<float, false>(sums, sums_stride, first_row, rows, columns, to);
  if (to.dtype == DType::kInt32)
    return requantize_as<std::uint32_t, false>(sums, sums_stride, first_row, rows, columns, to);
  requantize_as<std::uint16_t, false>(sums, sums_stride, first_row, rows, columns, to);
}

}  // namespace

void requantize_totals(const int32_t* block, int64_t stride, int64_t first_row, int64_t rows, int64_t columns,
                       const Requantization& to) {
  if (kLanes == 1 || columns != kNR || !to.is_plain() || !to.gives_bytes())
    return requantize_rows(block, stride, first_row, rows, columns, to);
  const ByteWriter write(to.bounds, to.zero);
  const float* const multiplier = to.multiplier;
  const int64_t step = to.stride;
  for (auto* c = static_cast<std::uint8_t*>(to.c) + first_row * step; rows > 0; --rows, block += stride, c += step) {
    Vec scaled[kTileVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kTileVectors; ++v)
      scaled[v] = hn::ConvertTo(kFloats, hn::LoadU(kInts, block + v * kLanes)) * load(multiplier + v * kLanes);
    write(scaled, c, kNR);
  }
}

void requantize(const float* sums, int64_t rows, int64_t columns, const Requantization& requantization) {
  constexpr int64_t kBlockRows = 8;  // Their lines stay in the first-level cache from one column to the next.
  for (int64_t row = 0; row < rows; row += kBlockRows)
    requantize_rows(sums + row * columns, columns, row, std::min(kBlockRows, rows - row), columns, requantization);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
