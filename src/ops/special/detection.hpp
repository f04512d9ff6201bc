// Operators on boxes.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The intersection over union of two boxes, each two opposite corners.
float box_overlap(const float* p, const float* q);

/// Non-maximum suppression. `boxes` is [batch, count, 4], each two opposite corners as (y, x, y, x), and `scores` is
/// [batch, classes, count]. The other operands are scalars.
///
/// For each batch and class, takes the boxes that score above `min_score` from the best down, and leaves out any whose
/// intersection over union with one already taken exceeds `max_overlap`. Gives int64 rows of (batch, class, box).
/// A `min_score` of NaN sets no bound, so that even minus infinity passes.
Value* suppress_overlaps(Builder& b, Value* boxes, Value* scores, Value* max_per_class, Value* max_overlap,
                         Value* min_score);

struct RoiSampling {
  enum class Mode {
    kMean,       ///< Of bilinear samples.
    kMaxTerm,    ///< The greatest of the weighted terms that make up the bilinear samples, as ONNX defines it.
    kMaxSample,  ///< The greatest of the bilinear samples.
    kMaxPixels,  ///< No sampling: the greatest whole pixel, with the region rounded to pixels.
  };

  Mode mode = Mode::kMean;
  int64_t height = 1;  ///< Of the result.
  int64_t width = 1;
  int64_t samples_down = 0;  ///< Per bin; 0 for about one per pixel.
  int64_t samples_across = 0;
  bool half_pixel = false;  ///< Shifts regions by half a pixel, and lets them be smaller than one.
};

/// Inputs: images, regions, batches.
struct PoolRegions final : Operator {
  struct Tap {
    int64_t pixel;
    double weight;
  };

  explicit PoolRegions(const RoiSampling& how) : sampling(how) {}
  std::string_view name() const override { return "PoolRegions"; }
  void evaluate(const Call& call) const override;
  /// The pixels that feed one bin, along x for axis 0 and along y for axis 1.
  std::vector<Tap> taps_of(const TensorRef& regions, int64_t region, int axis, int64_t bin, int64_t length) const;
  /// Throws InputError if there is no such image.
  static int64_t image_of(const Call& call, int64_t region);

  RoiSampling sampling;
};

/// Pools regions of channels-last images into [regions, height, width, channels]. `regions` is [count, 4], as
/// (x1, y1, x2, y2) in pixels, and `batches` says which image each is in.
Value* pool_regions(Builder& b, Value* images, Value* regions, Value* batches, const RoiSampling& sampling);

}  // namespace redpoll
