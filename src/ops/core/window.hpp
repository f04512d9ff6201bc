// The sliding window of convolution and pooling. Their tensors are channels-last: [batch, spatial..., channels].
#pragma once

#include <functional>
#include <numeric>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// One entry per spatial axis.
struct Window {
  /// Strides and dilations of 1, and no padding.
  explicit Window(const Extents& taps);

  int rank() const { return size.size(); }
  /// Their number may pass any integer.
  double taps() const { return std::accumulate(size.begin(), size.end(), 1.0, std::multiplies()); }

  /// From the first tap to the last.
  int64_t span(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }

  /// Throws ModelError unless this is a window over `x`.
  void validate_for(const Value* x) const;

  /// Pads so that each output extent is the input's divided by the stride, rounded up.
  void pad_to_same(const Value* x, bool odd_one_at_end = true);

  /// The shape of a result with `channels`. With `round_up`, a last window may hang over the padding's end.
  Shape output_shape(Builder& b, const Value* x, const Dim& channels, bool round_up = false) const;

  bool is_foldable() const { return is_constant(pad_begin) && is_constant(pad_end); }

  Extents size;
  Extents stride;
  Extents dilation;
  Shape pad_begin;
  Shape pad_end;

  /// Lets the window exceed the padded image. By less than a stride it then gives one result, and by less than two
  /// strides none.
  bool may_exceed_image = false;
};

/// The spatial extents of a channels-last shape.
inline Extents spatial(const Extents& shape) { return shape.sub(1, shape.size() - 1); }

/// Calls `visit(tap, pixel)` for each tap of the window at `position` that falls inside an image of `extents`.
/// Taps and pixels are numbered in row-major order.
template <class Visit>
void for_each_tap(const Window& window, const Extents& pad_begin, const Extents& position, const Extents& extents,
                  const Visit& visit) {
  Extents tap = Extents::filled(window.rank(), 0);
  int64_t number = 0;
  do {
    int64_t pixel = 0;
    bool inside = true;
    for (int axis = 0; inside && axis < window.rank(); ++axis) {
      const int64_t at = position[axis] * window.stride[axis] - pad_begin[axis] + tap[axis] * window.dilation[axis];
      inside = at >= 0 && at < extents[axis];
      pixel = pixel * extents[axis] + at;
    }
    count_work(32);
    if (inside) visit(number, pixel);
    ++number;
  } while (advance(tap, window.size));
}

}  // namespace redpoll
