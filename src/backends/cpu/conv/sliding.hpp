#pragma once

#include "backends/cpu/context.hpp"
#include "ops/core/window.hpp"

namespace redpoll::cpu {

/// Cuts a window of up to three axes over channels-last images into the rows that the kernels take.
class Sliding {
 public:
  /// One piece of an output row.
  struct Piece {
    WindowRow row;
    int64_t y;          ///< In the output image.
    int64_t first_tap;  ///< The first of the window's rows that lies inside the image, counted over all its planes.
    int64_t z = 0;
    int thread = 0;
    int64_t height = 1;  ///< More rows than one are a RowStack.

    float* results() const { return row.output + row.first * row.channels; }
    int64_t count() const { return height * (row.last - row.first) * row.channels; }
  };

  /// One axis of the window, with the extents of the input and the output along it.
  struct Axis {
    int64_t taps = 1, stride = 1, dilation = 1, pad = 0, pad_end = 0, input = 1, output = 1;

    /// The taps of the window at `position` that lie in [low, high), as a first and a count.
    std::pair<int64_t, int64_t> taps_within(int64_t position, int64_t low, int64_t high) const;
  };

  Sliding(const Window& window, DimValues& dims, const Extents& input, const Extents& output);

  int64_t images() const { return images_; }
  int64_t channels() const { return channels_; }

  /// The same over bytes, with four channels in the place of each float.
  Sliding in_words() const {
    Sliding words = *this;
    words.channels_ /= kWordBytes;
    return words;
  }

  /// The same, where pieces are stacks of rows if Microkernels::depthwise_stack can take them.
  Sliding stacked(const Microkernels& ukernels) const;
  int64_t stack_rows() const { return stack_rows_; }

  /// Roughly, for `count_work`.
  int64_t cycles_for(int64_t results) const;

  /// The most pixels in a piece of one row that takes no longer than a run may go without a chance to stop.
  int64_t most_pixels() const;

  /// Whole output rows of one plane from `y` on: one, or up to `most` if they stack. `input` is where row `top` of its
  /// image lies, and `output` is where they go.
  Piece rows_at(int64_t y, int64_t most, const float* input, int64_t top, float* output) const;

  const Axis& depth() const { return depth_; }
  const Axis& vertical() const { return vertical_; }
  const Axis& horizontal() const { return horizontal_; }

  void run(const Threads& threads, const float* input, float* output, FunctionRef<void(const Piece&)> body) const;

 private:
  int64_t images_;
  int64_t channels_;
  int64_t stack_rows_ = 1;
  Axis depth_;
  Axis vertical_;
  Axis horizontal_;
};

}  // namespace redpoll::cpu
