// Rows of floats as the int8 activations that groups.hpp multiplies.
#include "backends/cpu/microkernels/rounding.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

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

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
