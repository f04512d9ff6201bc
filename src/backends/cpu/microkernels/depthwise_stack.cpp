// Depthwise convolution of 3 by 3, for several rows of results at once. With AVX-512 one row at a time waits for the
// second-level cache, and these rows share most of their input.
#include "backends/cpu/microkernels/simd.hpp"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

constexpr int kTaps = 3;
constexpr int kInputRows = kStackRows + kTaps - 1;

// One vector of channels goes along the rows with its weights in registers. Each column of input ends one window, goes
// on with a second and starts a third. Rows that do not exist have no lanes.
HWY_NOINLINE void slide_channels(const WindowRow& row, RowStack stack, int64_t channel, const float* weights, Vec bias,
                                 Bounds bounds) {
  const int64_t channels = row.channels;
  const int64_t lanes = std::min(kLanes, channels - channel);
  const auto lanes_if = [&](bool exists) HWY_ATTR { return hn::FirstN(kFloats, exists ? lanes : 0); };
  Vec taps[kTaps * kTaps];
  REDPOLL_UNROLL
  for (int i = 0; i < kTaps * kTaps; ++i) taps[i] = load(weights + i * round_up(channels, kLanes) + channel);
  decltype(lanes_if(true)) loaded[kInputRows];
  int64_t offsets[kInputRows];
  REDPOLL_UNROLL
  for (int y = 0; y < kInputRows; ++y) {
    const bool exists = y >= stack.above && y < stack.above + row.rows;
    loaded[y] = lanes_if(exists);
    offsets[y] = exists ? (y - stack.above) * row.row_step : 0;
  }
  Vec ending[kStackRows];
  Vec begun[kStackRows];
  REDPOLL_UNROLL
  for (int r = 0; r < kStackRows; ++r) ending[r] = begun[r] = bias;

  const int64_t line = row.last * channels;
  const int64_t height = stack.height;
  const int64_t width = row.width;
  const int64_t last = row.last;
  float* const output = row.output + channel;
  const float* input = row.input + channel;
  for (int64_t column = 0, x = row.pad - (kTaps - 1); x < last; ++column, ++x, input += channels) {
    Vec totals[kStackRows];
    REDPOLL_UNROLL
    for (int r = 0; r < kStackRows; ++r) {
      totals[r] = ending[r];
      ending[r] = begun[r];
      begun[r] = bias;
    }
    if (column < width) {
      REDPOLL_UNROLL
      for (int y = 0; y < kInputRows; ++y) {
        const Vec value = hn::MaskedLoad(loaded[y], kFloats, input + offsets[y]);
        REDPOLL_UNROLL
        for (int r = 0; r < kStackRows; ++r) {
          if (y < r || y >= r + kTaps) continue;
          begun[r] = hn::MulAdd(value, taps[(y - r) * kTaps], begun[r]);
          ending[r] = hn::MulAdd(value, taps[(y - r) * kTaps + 1], ending[r]);
          totals[r] = hn::MulAdd(value, taps[(y - r) * kTaps + 2], totals[r]);
        }
      }
    }
    REDPOLL_UNROLL
    for (int r = 0; r < kStackRows; ++r) {
      if (x >= 0 && r < height) {
        hn::BlendedStore(clamp(totals[r], bounds.low, bounds.high), lanes_if(true), kFloats,
                         output + r * line + x * channels);
      }
    }
  }
}

}  // namespace

void depthwise_stack(const WindowRow& row, RowStack stack, const float* weights, const float* bias, Bounds bounds) {
  for (int64_t c = 0; c < row.channels; c += kLanes) slide_channels(row, stack, c, weights, load(bias + c), bounds);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
#endif
