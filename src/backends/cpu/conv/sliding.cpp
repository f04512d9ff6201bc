#include "backends/cpu/conv/sliding.hpp"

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

Sliding::Sliding(const Window& window, DimValues& dims, const Extents& input, const Extents& output)
    : images_(output[0]), channels_(output.back()) {
  const auto axis = [&](int i) {
    return Axis{window.size[i],          window.stride[i], window.dilation[i], dims(window.pad_begin[i]),
                dims(window.pad_end[i]), input[i + 1],     output[i + 1]};
  };
  if (window.rank() == 3) depth_ = axis(0);
  if (window.rank() >= 2) vertical_ = axis(window.rank() - 2);
  horizontal_ = axis(window.rank() - 1);
  // Signals that the windows tile exactly are one long signal.
  Axis& along = horizontal_;
  if (window.rank() == 1 && along.pad == 0 && window.span(0) <= along.stride &&
      along.input == along.output * along.stride) {
    along.input *= images_;
    along.output *= std::exchange(images_, 1);
  }
}

Sliding Sliding::stacked(const Microkernels& ukernels) const {
  const auto is_plain = [](const Axis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.input > 0 && axis.pad >= 0 &&
           axis.pad < 3 && axis.pad_end < 3;
  };
  const bool is_one_plane = depth_.taps == 1 && depth_.pad == 0 && depth_.output == 1 && depth_.input > 0;
  Sliding result = *this;
  if (ukernels.depthwise_stack != nullptr && channels_ > 1 && is_one_plane && is_plain(vertical_) &&
      is_plain(horizontal_) && horizontal_.output * channels_ <= 4 * kMaxPieceFloats && vertical_.output > 1)
    result.stack_rows_ = kStackRows;
  return result;
}

int64_t Sliding::cycles_for(int64_t results) const {
  constexpr int64_t kMost = 1 << 24;  // Of each factor, which keeps the product from overflowing.
  return std::min(results, kMost) * std::min(depth_.taps * vertical_.taps * horizontal_.taps, kMost) / 8;
}

int64_t Sliding::most_pixels() const {
  constexpr int64_t kMinPixelsOfOneChannel = 64;  // They lie along the vectors.
  // A large window is bound by the latency of its sums, and a small group multiplies each input several times.
  const int64_t cycles = 4 * cycles_for(channels_ + 8) + channels_;
  return std::max(kMaxUncountedCycles / cycles, channels_ == 1 ? kMinPixelsOfOneChannel : 1);
}

Sliding::Piece Sliding::rows_at(int64_t y, int64_t most, const float* input, int64_t top, float* output) const {
  const int64_t line = horizontal_.input * channels_;
  const int64_t height = std::min({stack_rows_, most, vertical_.output - y});
  Axis down = vertical_;
  down.taps += height - 1;
  const auto [first_tap, rows] = down.taps_within(y, 0, vertical_.input);
  return {{.input = rows == 0
                        ? input
                        : input + (y * vertical_.stride - vertical_.pad + first_tap * vertical_.dilation - top) * line,
           .row_step = rows > 1 ? vertical_.dilation * line : 0,
           .rows = rows,
           .width = horizontal_.input,
           .channels = channels_,
           .taps = horizontal_.taps,
           .stride = horizontal_.stride,
           .dilation = horizontal_.dilation,
           .pad = horizontal_.pad,
           .output = output,
           .first = 0,
           .last = horizontal_.output},
          y,
          first_tap,
          0,
          0,
          height};
}

void Sliding::run(const Threads& threads, const float* input, float* output,
                  FunctionRef<void(const Piece&)> body) const {
  const int64_t piece_width = stack_rows_ > 1 ? horizontal_.output
                                              : std::clamp<int64_t>(kMaxPieceFloats / channels_, 1,
                                                                    std::min(horizontal_.output, most_pixels()));
  const Extents grid{images_, depth_.output, div_up(vertical_.output, stack_rows_),
                     div_up(horizontal_.output, piece_width)};
  const int64_t cycles = stack_rows_ * piece_width * channels_ *
                         std::min<int64_t>(depth_.taps * vertical_.taps * horizontal_.taps + 4, 1024) / 8;
  const int64_t plane = vertical_.input * horizontal_.input * channels_;

  threads.for_ranges(grid.product(), cycles, [&](int64_t first, int64_t last, int thread) {
    Extents index = unravel(first, grid);
    for (int64_t i = first; i < last; ++i, advance(index, grid)) {
      const auto [first_plane, planes] = depth_.taps_within(index[1], 0, depth_.input);
      const int64_t z = planes == 0 ? 0 : index[1] * depth_.stride - depth_.pad + first_plane * depth_.dilation;
      const int64_t y = index[2] * stack_rows_;
      const int64_t line = (index[0] * depth_.output + index[1]) * vertical_.output + y;
      Piece piece = rows_at(y, stack_rows_, input + (index[0] * depth_.input + z) * plane, 0,
                            output + line * horizontal_.output * channels_);
      piece.z = index[1];
      piece.thread = thread;
      piece.first_tap += first_plane * vertical_.taps;
      piece.row.planes = planes;
      piece.row.plane_step = planes > 1 ? depth_.dilation * plane : 0;
      piece.row.plane_taps = vertical_.taps * horizontal_.taps;
      piece.row.first = index[3] * piece_width;
      piece.row.last = std::min(piece.row.first + piece_width, horizontal_.output);
      count_work(cycles_for(piece.count()));
      body(piece);
    }
  });
}

}  // namespace redpoll::cpu
