#include "ops/core/grid_sample.hpp"

#include <cmath>

#include "ops/core/window.hpp"

namespace redpoll {
namespace {

using Filter = Interpolation::Filter;
using Outside = GridSampling::Outside;
using Units = GridSampling::Units;

double reflected(double x, double low, double high) {
  const double span = high - low;
  if (span <= 0) return low;
  const double phase = std::fmod(std::abs(x - low), 2 * span);
  return low + (phase <= span ? phase : 2 * span - phase);
}

// In the grid's own precision, whose last bit decides which pixel is nearest to a point between two.
template <class Real>
Real in_pixels(Units units, Real x, int64_t length) {
  if (units == Units::kCornersAtOne) return (x + 1) / 2 * static_cast<Real>(length - 1);
  return units == Units::kEdgesAtOne ? ((x + 1) * static_cast<Real>(length) - 1) / 2 : x;
}

}  // namespace

[[gnu::flatten]] GridSample::AxisTaps GridSample::taps_at(const TensorRef& grid, int64_t index, int64_t length) const {
  const auto last = static_cast<double>(length - 1);
  double x = grid.dtype == DType::kFloat32 ? grid.as<float>()[index] : grid.get<double>(index);
  x = grid.dtype == DType::kFloat64 ? in_pixels(how.units, x, length)
                                    : in_pixels(how.units, static_cast<float>(x), length);
  if (std::isnan(x)) return {1, {0}, {x}};
  x = std::clamp(x, -0x1p52, 0x1p52);

  AxisTaps taps;
  const auto add = [&](double pixel, double weight) {
    const double margin = how.units == Units::kEdgesAtOne ? 0.5 : 0;
    if (how.outside == Outside::kReflection) pixel = reflected(pixel, -margin, last + margin);
    if (weight == 0 || (how.outside == Outside::kZeros && (pixel < 0 || pixel > last))) return;
    taps.pixels[taps.count] = static_cast<int64_t>(std::clamp(pixel, 0.0, last));
    taps.weights[taps.count++] = weight;
  };
  if (how.filter == Filter::kNearest) {
    add(std::nearbyint(x), 1);
    return taps;
  }
  const double below = std::floor(x);
  if (how.filter == Filter::kLinear) {
    add(below, 1 - (x - below));
    add(below + 1, 1 - (below + 1 - x));
    return taps;
  }
  for (int i = -1; i <= 2; ++i) add(below + i, filter_weight({how.filter}, below + i - x));
  return taps;
}

void GridSample::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const Extents image = spatial(in.shape);
  const int64_t channels = in.shape.back();
  const int64_t points = out.count() / channels;
  std::vector<double> pixel(channels);
  std::vector<double> sums(channels);
  std::array<AxisTaps, kMaxRank> taps;
  for (int64_t point = 0; point < points; ++point) {
    Extents counts;
    for (int axis = 0; axis < image.size(); ++axis) {
      taps[axis] = taps_at(call.input(1), (point + 1) * image.size() - 1 - axis, image[axis]);
      counts.push_back(taps[axis].count);
    }
    std::ranges::fill(sums, 0);
    Extents tap = Extents::filled(image.size(), 0);
    for (int64_t left = counts.product(); left > 0; --left, advance(tap, counts)) {
      int64_t index = point / (points / out.shape[0]);
      double weight = 1;
      for (int axis = 0; axis < image.size(); ++axis) {
        index = index * image[axis] + taps[axis].pixels[tap[axis]];
        weight *= taps[axis].weights[tap[axis]];
      }
      widen(in.dtype, in.data, index * channels, 1, channels, pixel.data());
      for (int64_t c = 0; c < channels; ++c) sums[c] += weight * pixel[c];
    }
    narrow(sums.data(), channels, out.dtype, out.data, point * channels);
  }
}

Value* grid_sample(Builder& b, Value* images, Value* grid, const GridSampling& how) {
  validate_float(grid);
  const bool ranks_fit = images->rank() >= 3 && grid->rank() >= 2;
  b.require(ranks_fit ? both(equal(grid->dim(-1), images->rank() - 2), equal(grid->dim(0), images->dim(0))) : 0,
            "a grid of shape {} does not fit {} images with {} spatial axes",
            {grid->shape(), images->dim(0), images->rank() - 2});
  for (int axis = 1; axis + 1 < images->rank(); ++axis)
    b.require(less(0, images->dim(axis)), "an empty image cannot be sampled");
  Shape shape = grid->shape();
  shape.back() = images->dim(-1);
  return b.add(std::make_shared<GridSample>(how), {images, grid}, images->dtype(), std::move(shape));
}

}  // namespace redpoll
