#include "backends/cpu/conv/padded_image.hpp"

#include <algorithm>
#include <cstring>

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
  if (!has_border()) return image;
  const int64_t channels = plain_.back();
  fill(as_words(scratch), threads, 0, [&](int64_t pixel, int64_t count, Word* target) {
    std::copy_n(as_words(image) + pixel * channels, count * channels, target);
  });
  return scratch;
}

void PaddedImage::fill(Word* scratch, const Threads& threads, int filler,
                       FunctionRef<void(int64_t, int64_t, Word*)> write) const {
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
      Word* const start = scratch + line * length;
      const int64_t rest = inside ? lead + content : 0;
      if (inside && lead > 0) std::memset(start, filler, lead * kWordBytes);
      if (inside) write(source * plain_[width_axis], plain_[width_axis], start + lead);
      if (rest < length) std::memset(start + rest, filler, (length - rest) * kWordBytes);
    }
  });
}

}  // namespace redpoll::cpu
