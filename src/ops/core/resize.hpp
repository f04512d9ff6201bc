// Interpolation along one axis. Every mode is separable, so an image takes one node per axis.
#pragma once

#include "base/function_ref.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll {

struct Interpolation {
  enum class Filter { kNearest, kLinear, kCubic };

  /// Where result index i lies in the operand.
  enum class Coordinates {
    kHalfPixel,           ///< (i + 0.5) / scale - 0.5
    kHalfPixelSymmetric,  ///< The same, centred where the result's length was rounded down.
    kHalfPixelOrFirst,    ///< The same, but 0 if the result has one element.
    kHalfPixelUnshifted,  ///< (i + 0.5) / scale
    kAsymmetric,          ///< i / scale
    kAlignCorners,        ///< The first and last elements coincide.
    kCrop,                ///< They coincide with the ends of a region. Beyond the operand, the result is `outside`.
  };

  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp, kUpIfShrinking, kUpFrom501Thousandths };

  /// How the distance between two results is rounded before it is multiplied by an index. That decides which element
  /// is the nearest. kFloat32 and kFixedPoint serve only kHalfPixelUnshifted, kAsymmetric and kAlignCorners.
  enum class Step {
    kExact,
    kFloat32,
    kFixedPoint,  ///< The next greater multiple of 2^-16. Coordinates then round down.
    kTenBits,     ///< The nearest multiple of 2^-10. For kHalfPixel, kAsymmetric and kAlignCorners.
    kByScale,     ///< The index is divided by the scale instead, and all is in float32.
    kWithOffset,  ///< The index times the step, plus the first result's coordinate, and all is in float32.
  };

  Filter filter = Filter::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;  ///< For kNearest.
  float cubic_coefficient = -0.75F;
  bool excludes_outside = false;  ///< Taps beyond the edge get no weight, rather than the edge's value.
  bool antialias = false;         ///< The filter widens when shrinking.
  float outside = 0;
  Step step = Step::kExact;
};

/// The weight of a tap at this distance, for the linear and the cubic filter.
double filter_weight(const Interpolation& how, double distance);

/// Inputs: the tensor, and three float64 numbers: the scale, and the start and end of kCrop's region as fractions.
/// A scale of 0 stands for the ratio of the two lengths.
struct Resize final : Operator {
  Resize(int along, const Interpolation& interpolation) : axis(along), how(interpolation) {}
  std::string_view name() const override { return "Resize"; }
  void evaluate(const Call& call) const override;

  /// Calls `visit(index, weight)` for each element with a nonzero share in result `position`; for none if it is
  /// outside.
  void for_each_tap(const Call& call, int64_t position, FunctionRef<void(int64_t, double)> visit) const;

  int axis;
  Interpolation how;
};

/// `scale` is a scalar, or null to go by the lengths. `region` holds two fractions, or is null for the whole axis.
Value* resize(Builder& b, Value* x, int64_t axis, const Dim& length, const Interpolation& how, Value* scale = nullptr,
              Value* region = nullptr);

}  // namespace redpoll
