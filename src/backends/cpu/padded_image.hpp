#pragma once

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

/// A channels-last image with a border of zeros. The copy is one pass over the input, which a convolution reads many
/// times, and it frees the inner loop from all thought of edges.
class PaddedImage {
 public:
  /// The pads are for the spatial axes.
  PaddedImage(const Extents& shape, const Extents& before, const Extents& after);

  const Extents& shape() const { return padded_; }
  int64_t scratch_size() const { return padded_ == plain_ ? 0 : scratch_floats(padded_.product()); }

  /// The image itself if there is no border, else a copy in `scratch`.
  const float* get(const float* image, float* scratch, const Threads& threads) const;

 private:
  Extents plain_;
  Extents padded_;
  Extents before_;
};

}  // namespace redpoll::cpu
