#pragma once

#include "ops/core/resize.hpp"

namespace redpoll {

struct GridSampling {
  enum class Units { kPixels, kEdgesAtOne, kCornersAtOne };  ///< What -1 and 1 in the grid stand for, if anything.
  enum class Outside { kZeros, kBorder, kReflection };

  Interpolation::Filter filter = Interpolation::Filter::kLinear;
  Units units = Units::kEdgesAtOne;
  Outside outside = Outside::kZeros;
};

/// Samples channels-last images at the points of `grid`, which is [batch, any..., spatial axes] and lists the
/// coordinates of each point from the innermost axis out, as in (x, y). Gives [batch, any..., channels].
Value* grid_sample(Builder& b, Value* images, Value* grid, const GridSampling& how);

}  // namespace redpoll
