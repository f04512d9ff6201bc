#pragma once

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

/// A channels-last image of four-byte words, with a border. The copy is one pass over the input, which a convolution
/// reads many times, and it frees the inner loop from all thought of edges.
class PaddedImage {
 public:
  using Write = FunctionRef<void(int64_t first_pixel, int64_t count, Word* target)>;

  /// The pads are for the spatial axes.
  PaddedImage(const Extents& shape, const Extents& before, const Extents& after);

  const Extents& shape() const { return padded_; }
  bool has_border() const { return padded_ != plain_; }
  int64_t scratch_size() const { return !has_border() ? 0 : scratch_floats(padded_.product()); }

  /// The image itself if there is no border, else a copy in `scratch` with a border of zeros.
  const float* get(const float* image, float* scratch, const Threads& threads) const;

  /// The same copy of some of its lines, which are counted over all images.
  void copy_lines(const float* image, int64_t first, int64_t count, float* target) const;
  int64_t line_size() const { return padded_.product(padded_.size() - 2, padded_.size()); }

  /// Makes a copy whose pixels come from `write`, and whose border is bytes of `filler`.
  void fill(Word* scratch, const Threads& threads, int filler, Write write) const;

 private:
  Extents lines() const { return padded_.sub(0, padded_.size() - 2); }
  void fill_lines(int64_t first, int64_t count, Word* target, int filler, Write write) const;

  Extents plain_;
  Extents padded_;
  Extents before_;
};

}  // namespace redpoll::cpu
