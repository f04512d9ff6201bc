#include "backends/cpu/conv/padded_image.hpp"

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
  if (!has_border()) return image;
  threads.for_ranges(lines().product(), line_size() / 2, [&](int64_t first, int64_t last, int) {
    copy_lines(image, first, last - first, scratch + first * line_size());
  });
  return scratch;
}

void PaddedImage::copy_lines(const float* image, int64_t first, int64_t count, float* target) const {
  const int64_t channels = plain_.back();
  fill_lines(first, count, as_words(target), 0, [&](int64_t pixel, int64_t pixels, Word* words) {
    std::copy_n(as_words(image) + pixel * channels, pixels * channels, words);
  });
}

void PaddedImage::fill(Word* scratch, const Threads& threads, int filler, Write write) const {
  threads.for_ranges(lines().product(), line_size() / 2, [&](int64_t first, int64_t last, int) {
    fill_lines(first, last - first, scratch + first * line_size(), filler, write);
  });
}

void PaddedImage::fill_lines(int64_t first, int64_t count, Word* target, int filler, Write write) const {
  const int width_axis = padded_.size() - 2;
  const Extents all = lines();
  const int64_t length = line_size();
  const int64_t lead = before_[width_axis] * padded_.back();
  const int64_t content = plain_[width_axis] * padded_.back();
  for (Extents index = unravel(first, all); count > 0; --count, target += length, advance(index, all)) {
    int64_t source = 0;
    bool inside = true;
    for (int axis = 0; axis < width_axis; ++axis) {
      const int64_t at = index[axis] - before_[axis];
      inside = inside && at >= 0 && at < plain_[axis];
      source = source * plain_[axis] + at;
    }
    const int64_t rest = inside ? lead + content : 0;
    if (inside && lead > 0) fill_bytes(target, filler, lead * kWordBytes);
    in_pieces(inside ? plain_[width_axis] : 0, 2 * padded_.back(), [&](int64_t pixel, int64_t pixels) {
      write(source * plain_[width_axis] + pixel, pixels, target + lead + pixel * padded_.back());
    });
    if (rest < length) fill_bytes(target + rest, filler, (length - rest) * kWordBytes);
  }
}

}  // namespace redpoll::cpu
