#include "backends/cpu/sliding.hpp"

namespace redpoll::cpu {
namespace {

// A longer row is cut, so that a one-dimensional signal is shared among threads and its pieces stay in the cache.
constexpr int64_t kMaxPieceFloats = 16384;

}  // namespace

std::pair<int64_t, int64_t> Sliding::Axis::taps_within(int64_t position, int64_t low, int64_t high) const {
  const int64_t start = position * stride - pad;
  const int64_t first = start >= low ? 0 : div_up(low - start, dilation);
  const int64_t last = start + (taps - 1) * dilation < high ? taps : div_up(high - start, dilation);
  return last > first ? std::pair(first, last - first) : std::pair<int64_t, int64_t>();
}

Sliding::Sliding(const Window& window, const Call& call) : call_(call) {
  const auto axis = [&](int i) {
    return Axis{window.size[i],
                window.stride[i],
                window.dilation[i],
                call.dims(window.pad_begin[i]),
                call.dims(window.pad_end[i]),
                call.input(0).shape[i + 1],
                call.output().shape[i + 1]};
  };
  if (window.rank() == 2) vertical_ = axis(0);
  horizontal_ = axis(window.rank() - 1);
}

void Sliding::run(const Threads& threads, FunctionRef<void(const Piece&)> body) const {
  const int64_t channels = call_.output().shape.back();
  const int64_t line = horizontal_.input * channels;
  const int64_t piece_width = std::clamp<int64_t>(kMaxPieceFloats / channels, 1, horizontal_.output);
  const Extents grid{call_.output().shape[0], vertical_.output, div_up(horizontal_.output, piece_width)};
  const int64_t cycles = piece_width * channels * std::min<int64_t>(vertical_.taps * horizontal_.taps + 4, 1024) / 8;

  threads.for_ranges(grid.product(), cycles, [&](int64_t first, int64_t last, int) {
    Extents index = unravel(first, grid);
    for (int64_t i = first; i < last; ++i, advance(index, grid)) {
      const int64_t y = index[1];
      const auto [first_tap, rows] = vertical_.taps_within(y, 0, vertical_.input);
      const int64_t top = rows == 0 ? 0 : y * vertical_.stride - vertical_.pad + first_tap * vertical_.dilation;
      body({{.input = call_.input(0).as<float>() + (index[0] * vertical_.input + top) * line,
             .row_step = rows > 1 ? vertical_.dilation * line : 0,
             .rows = rows,
             .width = horizontal_.input,
             .channels = channels,
             .taps = horizontal_.taps,
             .stride = horizontal_.stride,
             .dilation = horizontal_.dilation,
             .pad = horizontal_.pad,
             .output = call_.output().as<float>() + (index[0] * vertical_.output + y) * horizontal_.output * channels,
             .first = index[2] * piece_width,
             .last = std::min((index[2] + 1) * piece_width, horizontal_.output)},
            y,
            first_tap});
    }
  });
}

}  // namespace redpoll::cpu
