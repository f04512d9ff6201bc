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

/// Inputs: the images and the grid.
struct GridSample final : Operator {
  /// The pixels along one axis that have a share in one point.
  struct AxisTaps {
    int64_t count = 0;
    std::array<int64_t, 4> pixels{};
    std::array<double, 4> weights{};
  };

  explicit GridSample(const GridSampling& sampling) : how(sampling) {}
  std::string_view name() const override { return "GridSample"; }
  void evaluate(const Call& call) const override;
  /// For element `index` of the grid, which is a coordinate on an axis of `length`.
  AxisTaps taps_at(const TensorRef& grid, int64_t index, int64_t length) const;

  GridSampling how;
};

/// Samples channels-last images at the points of `grid`, which is [batch, any..., spatial axes] and lists the
/// coordinates of each point from the innermost axis out, as in (x, y). Gives [batch, any..., channels].
Value* grid_sample(Builder& b, Value* images, Value* grid, const GridSampling& how);

}  // namespace redpoll
