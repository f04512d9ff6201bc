#include "backends/cpu/padded_image.hpp"

#include <algorithm>

namespace redpoll::cpu {

PaddedImage::PaddedImage(const Extents& shape, const Extents& before, const Extents& after)
    : plain_(shape), padded_(shape), before_{0} {
  for (int axis = 0; axis < before.size(); ++axis) {
    before_.push_back(before[axis]);
    padded_[axis + 1] += before[axis] + after[axis];
  }
  checked_count(padded_);
}

const float* PaddedImage::get(const float* image, float* scratch, const Threads& threads) const {
  if (padded_ == plain_) return image;
  const int width_axis = padded_.size() - 2;
  const Extents lines = padded_.sub(0, width_axis);
  const int64_t length = padded_[width_axis] * padded_.back();
  const int64_t lead = before_[width_axis] * padded_.back();
  const int64_t content = plain_[width_axis] * padded_.back();

  threads.for_ranges(lines.product(), length / 2, [&](int64_t first, int64_t last, int) {
    Extents index = unravel(first, lines);
    for (int64_t line = first; line < last; ++line, advance(index, lines)) {
      int64_t source = 0;
      bool inside = true;
      for (int axis = 0; axis < width_axis; ++axis) {
        const int64_t at = index[axis] - before_[axis];
        inside = inside && at >= 0 && at < plain_[axis];
        source = source * plain_[axis] + at;
      }
      float* const start = scratch + line * length;
      float* const rest =
          inside ? std::copy_n(image + source * content, content, std::fill_n(start, lead, 0.0F)) : start;
      std::fill(rest, start + length, 0.0F);
    }
  });
  return scratch;
}

}  // namespace redpoll::cpu
