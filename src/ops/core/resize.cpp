#include "ops/core/resize.hpp"

#include <cmath>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

using Coordinates = Interpolation::Coordinates;
using Filter = Interpolation::Filter;
using Rounding = Interpolation::Rounding;

// `to` is the result's length, and `ideal` what the scale makes it before rounding.
double coordinate_of(Coordinates mode, double i, double from, double to, double ideal, const double* region) {
  const double centred = (i + 0.5) * from / ideal - 0.5;
  switch (mode) {
    case Coordinates::kHalfPixel:
      return centred;
    case Coordinates::kHalfPixelSymmetric:
      return centred + from / 2 * (1 - to / ideal);
    case Coordinates::kHalfPixelOrFirst:
      return to > 1 ? centred : 0;
    case Coordinates::kHalfPixelUnshifted:
      return centred + 0.5;
    case Coordinates::kAsymmetric:
      return i * from / ideal;
    case Coordinates::kAlignCorners:
      return to > 1 ? i * (from - 1) / (to - 1) : 0;
    case Coordinates::kCrop:
      return (from - 1) * (region[0] + (region[1] - region[0]) * (to > 1 ? i / (ideal - 1) : 0.5));
  }
  return 0;
}

double stepped_coordinate(const Interpolation& how, double i, double from, double to) {
  constexpr double kUnit = 65536;
  const double step = how.coordinates == Coordinates::kAlignCorners && to > 1 ? (from - 1) / (to - 1) : from / to;
  if (how.step == Interpolation::Step::kTenBits) {
    constexpr double kParts = 1024;
    const double parts = std::round(step * kParts);
    return (i * parts + (how.coordinates == Coordinates::kHalfPixel ? std::floor((parts - kParts) / 2) : 0)) / kParts;
  }
  if (how.coordinates == Coordinates::kHalfPixelUnshifted) i += 0.5;
  if (how.step == Interpolation::Step::kFloat32) return i * static_cast<float>(step);
  return std::floor(i * (std::floor(step * kUnit) + 1) / kUnit);
}

// The order of the operations matters here, since each of them rounds.
float coordinate_by_scale(Coordinates mode, float i, float from, float to, float scale, const double* region) {
  const float unshifted = (i + 0.5F) / scale;
  const auto start = static_cast<float>(region[0]);
  const auto end = static_cast<float>(region[1]);
  switch (mode) {
    case Coordinates::kHalfPixel:
      return unshifted - 0.5F;
    case Coordinates::kHalfPixelSymmetric:
      return static_cast<float>(from / 2 * (1 - to / (scale * from)) + (i + 0.5) / scale - 0.5);
    case Coordinates::kHalfPixelOrFirst:
      return to > 1 ? unshifted - 0.5F : 0;
    case Coordinates::kHalfPixelUnshifted:
      return scale == 1 ? i : unshifted;  // Or the batch and the channels would move by half a step.
    case Coordinates::kAsymmetric:
      return i / scale;
    case Coordinates::kAlignCorners:
      return to > 1 ? i * (from - 1) / (to - 1) : 0;
    case Coordinates::kCrop:
      return to > 1 ? start * (from - 1) + i * (end - start) * (from - 1) / (to - 1) : (start + end) / 2 * (from - 1);
  }
  return 0;
}

// A scale of 0 stands for the ratio of the lengths.
float coordinate_with_offset(Coordinates mode, float i, float from, float to, float scale) {
  if (mode == Coordinates::kAlignCorners) return to > 1 ? i * ((from - 1) / (to - 1)) : 0;
  if (mode == Coordinates::kHalfPixelOrFirst && to <= 1) return 0;
  const float step = scale > 0 ? 1 / scale : from / to;
  const auto product = static_cast<float>(double{i} * step);  // In this form it is never fused with the sum.
  if (mode == Coordinates::kAsymmetric) return product;
  return product + (mode == Coordinates::kHalfPixelUnshifted ? step / 2 : step / 2 - 0.5F);
}

double rounded(const Interpolation& how, double x, bool shrinks) {
  constexpr float kTie = 1e-6F;  // ONNX Runtime takes what is this close to a half for a half.
  Rounding rounding = how.rounding;
  if (rounding == Rounding::kUpIfShrinking) rounding = shrinks ? Rounding::kUp : Rounding::kDown;
  const double half = std::floor(x) + 0.5;
  if (how.step == Interpolation::Step::kByScale && std::abs(x - half) <= kTie) x = half;
  x = static_cast<float>(x);  // A scale such as 0.6f is meant to hit whole numbers, and does so in its own precision.
  if (rounding == Rounding::kHalfDown) return std::ceil(x - 0.5);
  if (rounding == Rounding::kUpFrom501Thousandths) return std::floor(static_cast<float>(x) + 0.499F);
  if (rounding == Rounding::kHalfUp) return std::floor(x + 0.5);
  return rounding == Rounding::kDown ? std::floor(x) : std::ceil(x);
}

}  // namespace

double filter_weight(const Interpolation& how, double distance) {
  const double d = std::abs(distance);
  const double a = how.cubic_coefficient;
  if (how.filter == Filter::kLinear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

Value* resize(Builder& b, Value* x, int64_t axis, const Dim& length, const Interpolation& how, Value* scale,
              Value* region) {
  const bool is_unscaled = length == x->dim(axis) && (scale == nullptr || known_scalar(scale) == 1);
  if (is_unscaled && how.coordinates != Coordinates::kCrop && how.coordinates != Coordinates::kHalfPixelUnshifted)
    return x;
  if (how.filter != Filter::kNearest) validate_float(x);
  b.require(either(less(0, x->dim(axis)), equal(length, 0)), "an empty axis cannot be resized to {}", {length});
  const auto numbers = [&](Value* given, std::initializer_list<int64_t> otherwise) {
    return cast(b, given != nullptr ? reshape(b, given, {std::ssize(otherwise)}) : b.integers(otherwise),
                DType::kFloat64);
  };
  Shape shape = x->shape();
  shape[x->axis(axis)] = length;
  return b.add(std::make_shared<Resize>(x->axis(axis), how),
               {x, concat(b, {numbers(scale, {0}), numbers(region, {0, 1})}, 0)}, x->dtype(), std::move(shape));
}

void Resize::for_each_tap(const Call& call, int64_t position, FunctionRef<void(int64_t, double)> visit) const {
  const double* numbers = call.input(1).as<double>();
  const int64_t length = call.input(0).shape[axis];
  const auto from = static_cast<double>(length);
  const auto to = static_cast<double>(call.output().shape[axis]);
  const double ideal = numbers[0] > 0 ? numbers[0] * from : to;
  const auto index = static_cast<double>(position);
  double at = 0;
  if (how.step == Interpolation::Step::kExact) {
    at = coordinate_of(how.coordinates, index, from, to, ideal, numbers + 1);
  } else if (how.step == Interpolation::Step::kByScale) {
    at = coordinate_by_scale(how.coordinates, static_cast<float>(index), static_cast<float>(from),
                             static_cast<float>(to), static_cast<float>(ideal / from), numbers + 1);
  } else if (how.step == Interpolation::Step::kWithOffset) {
    at = coordinate_with_offset(how.coordinates, static_cast<float>(index), static_cast<float>(from),
                                static_cast<float>(to), static_cast<float>(numbers[0]));
  } else {
    at = stepped_coordinate(how, index, from, to);
  }
  if (std::isnan(at) || (how.coordinates == Coordinates::kCrop && (at < 0 || at > from - 1))) return;
  at = std::clamp(at, -1.0, from);
  if (how.filter == Filter::kNearest)
    return visit(static_cast<int64_t>(std::clamp(rounded(how, at, ideal < from), 0.0, from - 1)), 1);

  const double stretch = how.antialias ? std::clamp(from / ideal, 1.0, from) : 1;
  const double reach = (how.filter == Filter::kLinear ? 1 : 2) * stretch;
  auto first = static_cast<int64_t>(std::ceil(at - reach));
  auto last = static_cast<int64_t>(std::floor(at + reach));
  if (how.excludes_outside) {
    first = std::max<int64_t>(first, 0);
    last = std::min(last, length - 1);
  }
  const auto weight = [&](int64_t i) { return filter_weight(how, (static_cast<double>(i) - at) / stretch); };
  double total = 0;
  for_each_item(last + 1 - first, [&](int64_t i) { total += weight(first + i); });
  for (int64_t i = first; i <= last; ++i) {
    count_work(32);
    if (weight(i) != 0) visit(std::clamp<int64_t>(i, 0, length - 1), weight(i) / total);
  }
}

void Resize::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const AxisSplit from(in.shape, axis);
  const AxisSplit to(out.shape, axis);
  for (int64_t position = 0; position < to.length; ++position) {
    count_work(64 + to.outer * to.inner);
    std::vector<std::pair<int64_t, double>> taps;
    for_each_tap(call, position, [&](int64_t index, double weight) { taps.emplace_back(index, weight); });
    for (int64_t outer = 0; outer < to.outer; ++outer) {
      const int64_t target = (outer * to.length + position) * to.inner;
      const auto source = [&](int64_t index) { return (outer * from.length + index) * from.inner; };
      if (how.filter == Filter::kNearest && !taps.empty()) {
        copy_bytes(out.address(target), in.address(source(taps[0].first)), to.inner * out.element_size());
        continue;
      }
      for (int64_t i = 0; i < to.inner; ++i) {
        double sum = taps.empty() ? how.outside : 0;
        for (const auto& [index, weight] : taps) sum += weight * in.get<double>(source(index) + i);
        out.set(target + i, sum);
      }
    }
  }
}

}  // namespace redpoll
