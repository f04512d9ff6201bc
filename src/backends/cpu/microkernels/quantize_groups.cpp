// Rows of floats as the int8 activations that groups.hpp multiplies.
#include "backends/cpu/microkernels/rounding.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// The groups of `count` floats, which share a scale.
template <int kGroup>
HWY_INLINE void quantize_span(const float* x, int64_t count, std::byte* codes) {
  Vec largest = splat(0);
  Vec spoilt = splat(0);  // An infinity or a NaN times zero makes it a NaN.
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, hn::Abs(load(x + i)));
    spoilt = hn::MulAdd(load(x + i), splat(0), spoilt);
  }
  const float top = hn::GetLane(hn::MaxOfLanes(kFloats, largest));
  const Vec inverse = splat(top > kSmallestInt8Group ? 127 / top : 0);
  for (const float* end = x + count; x < end; x += kGroup, codes += int8_row_bytes(kGroup, kGroup)) {
    Vec sum = spoilt;
    REDPOLL_UNROLL
    for (int v = 0; v < kGroup / kLanes; ++v) {
      const Vec rounded = load(x + v * kLanes) * inverse + splat(kRounder);
      sum = sum + (rounded - splat(kRounder));
      store_low_bits(hn::BitCast(kInts, rounded), reinterpret_cast<std::uint8_t*>(codes) + v * kLanes, kLanes);
    }
    const GroupFooter footer{top / 127, sum_of_lanes(sum) * (top / 127)};
    std::memcpy(codes + kGroup, &footer, sizeof footer);
  }
}

template <int kGroup>
void quantize_row(const float* x, int64_t k, int64_t span, std::byte* codes) {
  std::array<float, kGroup> padded;
  for (; k > 0; k -= span, x += span, codes += int8_row_bytes(span, kGroup)) {
    if (span > kGroup) {
      quantize_span<kGroup>(x, span, codes);
      continue;
    }
    if (k < kGroup) std::fill(std::copy_n(x, k, padded.begin()), padded.end(), 0.0F);
    quantize_span<kGroup>(k < kGroup ? padded.data() : x, kGroup, codes);
  }
}

}  // namespace

void quantize_groups(const float* x, int64_t k, int64_t group, int64_t span, std::byte* row) {
  (group == 32 ? quantize_row<32> : quantize_row<16>)(x, k, span, row);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
