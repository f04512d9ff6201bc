// Operators that sample images between their pixels.
#include <cmath>
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/resize.hpp"
#include "ops/special/detection.hpp"

namespace redpoll::mnn {
namespace {

using Coordinates = Interpolation::Coordinates;
using Filter = Interpolation::Filter;

// The product is a float32, rounded down.
Dim scaled_length(Builder& b, const Dim& length, Value* scale) {
  constexpr int64_t kFineness = 16;  // With no finer steps than these, the product is exact and can stay symbolic.
  const double steps = known_scalar(scale).value_or(NAN) * kFineness;
  if (steps == std::floor(steps) && std::abs(steps) < INT32_MAX)
    return floor_div(length * static_cast<int64_t>(steps), kFineness);
  return b.dim(cast(b, mul(b, cast(b, b.from_dim(length), scale->dtype()), scale), DType::kInt64));
}

struct Resizing {
  /// By the lengths and the factors, which start at the first spatial axis. A length of 0 leaves it to the factor.
  Value* by_options(Builder& b, Value* x) const {
    const int spatial_rank = std::max(x->rank() - 2, 0);
    const size_t first = spatial_rank > 2 ? 0 : 1;
    validate(spatial_rank <= 3, "an image cannot have {} axes", x->rank());
    for (int i = 0; i < spatial_rank; ++i) {
      const int axis = i + (format == Format::NHWC ? 1 : 2);
      const bool has_length = lengths[1] != 0 && lengths[2] != 0 && lengths[first + i] != 0;
      const Dim length = has_length ? lengths[first + i]
                                    : scaled_length(b, x->dim(axis), b.scalar(DType::kFloat32, factors[first + i]));
      x = resize(b, x, axis, length, how);
    }
    return x;
  }

  /// `target` has a length or a factor for each axis, or else the height and the width.
  Value* by_operand(Builder& b, Value* x, Value* target) const {
    const int64_t count = checked_count(demand_extents(target));
    const bool is_whole = count == x->rank();
    validate(is_whole || count == 2, "{} sizes do not fit a tensor of {} axes", count, x->rank());
    const bool has_factors = is_whole && is_float(target->dtype());
    const Shape sizes = has_factors ? Shape() : b.dims(as_int32(b, target));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t axis = is_whole ? i : i + (format == Format::NHWC ? 1 : 2);
      Value* factor = has_factors ? pick(b, target, 0, i) : nullptr;
      const Dim length = has_factors ? scaled_length(b, x->dim(axis), factor) : sizes[i];
      if (length != x->dim(axis) || !is_whole || (axis > 1 && format != Format::NHWC)) {
        x = resize(b, x, axis, length, how, how.coordinates == Coordinates::kAlignCorners ? nullptr : factor);
      }
    }
    return x;
  }

  Results operator()(Builder& b, const Operands& x) const {
    if (described) return by_operand(b, x[0], b.integers(*described));
    return x.optional(1) != nullptr ? by_operand(b, x[0], x[1]) : by_options(b, x[0]);
  }

  Interpolation how;
  Format format;
  std::array<int64_t, 3> lengths;  // Depth, height, width.
  std::array<float, 3> factors;
  std::optional<std::vector<int64_t>> described;
};

Interpolation interpolation_of(const fb::Interp& options) {
  using enum Interpolation::Rounding;
  constexpr std::array<Interpolation, 5> kFilters{{{.filter = Filter::kNearest, .rounding = kDown},
                                                   {.filter = Filter::kNearest, .rounding = kDown},
                                                   {.filter = Filter::kLinear},
                                                   {.filter = Filter::kCubic},
                                                   {.filter = Filter::kNearest, .rounding = kUpFrom501Thousandths}}};
  Interpolation how = meaning_of(options.filter(), kFilters, "the filter");
  if (how.filter == Filter::kNearest) how.step = Interpolation::Step::kWithOffset;
  how.cubic_coefficient = options.cubic_coefficient();
  Coordinates from_flags = options.aligns_corners() ? Coordinates::kAlignCorners : Coordinates::kAsymmetric;
  if (options.half_pixel() && how.rounding != kDown) from_flags = Coordinates::kHalfPixel;
  how.coordinates =
      meaning_of(options.coordinates(),
                 std::array{from_flags, Coordinates::kAlignCorners, Coordinates::kHalfPixel,
                            Coordinates::kHalfPixelOrFirst, Coordinates::kAsymmetric, Coordinates::kHalfPixelUnshifted},
                 "the coordinate mode");
  return how;
}

Lowering read_interp(Operation& n) {
  const auto& options = n.options<fb::Interp>();
  Resizing resizing{interpolation_of(options),
                    n.format(),
                    {options.depth(), options.height(), options.width()},
                    {options.scale_z(), options.scale_y(), options.scale_x()}};
  if (n.described[0] != nullptr) resizing.described = integers_of(required(n.described[0]->blob(), "shape").dims());
  return resizing;
}

Lowering read_zoom(Operation& n) {
  const auto& options = n.options<fb::Zoom>();
  return Resizing{
      {Filter::kLinear, Coordinates::kAsymmetric}, n.format(), {}, {1, options.scale_y(), options.scale_x()}};
}

Lowering read_grid_sample(Operation& n) {
  using enum GridSampling::Outside;
  const auto& options = n.options<fb::GridSample>();
  if (options.is_gradient()) fail<UnsupportedError>("the gradient");
  const GridSampling how{
      meaning_of(options.filter(), std::array{Filter::kLinear, Filter::kNearest}, "the filter"),
      options.aligns_corners() ? GridSampling::Units::kCornersAtOne : GridSampling::Units::kEdgesAtOne,
      meaning_of(options.outside(), std::array{kZeros, kBorder, kReflection}, "the padding mode")};
  return [how](Builder& b, const Operands& x) {
    return to_channels_first(b, grid_sample(b, to_channels_last(b, x[0]), x[1], how));
  };
}

// Operands: channels-last images, boxes as fractions (y1, x1, y2, x2), the image of each, and the size of the crops.
Lowering read_crop_and_resize(Operation& n) {
  const auto& options = n.options<fb::CropAndResize>();
  const GridSampling how{options.nearest() ? Filter::kNearest : Filter::kLinear, GridSampling::Units::kPixels};
  return [how, outside = options.outside()](Builder& b, const Operands& x) {
    const Shape size = b.dims(x[3]);
    validate(size.size() == 2 && x[0]->rank() == 4, "images and crops must have 2 spatial axes");
    const auto real = [&](const Dim& dim) { return cast(b, b.from_dim(dim), DType::kFloat32); };
    Values coordinates;
    Value* inside = b.scalar(DType::kBool, 1);
    for (const int axis : {1, 0}) {
      const auto edge = [&](int64_t column) { return along_axis(b, pick(b, x[1], 1, column), 0, 3); };
      // A crop of one pixel samples the middle.
      Value* steps = add(b, iota(b, size[axis], DType::kFloat32), mul(b, real(equal(size[axis], 1)), 0.5));
      Value* fractions = along_axis(b, div(b, steps, real(max(size[axis] - 1, 1))), axis + 1, 3);
      Value* last = real(x[0]->dim(axis + 1) - 1);
      Value* at = mul(b, add(b, edge(axis), mul(b, fractions, sub(b, edge(axis + 2), edge(axis)))), last);
      inside = binary(b, BinaryKind::kAnd, inside, binary(b, BinaryKind::kEqual, at, clamp(b, at, real(0), last)));
      coordinates.push_back(broadcast_to(b, at, size));
    }
    Value* samples = grid_sample(b, gather(b, x[0], x[2], 0), stack(b, coordinates, -1), how);
    return select(b, unsqueeze(b, inside, {3}), samples, b.scalar(samples->dtype(), outside));
  };
}

// Each region starts with the number of its image, unless those are a third operand.
template <bool kInterpolates>
Lowering read_roi(Operation& n) {
  using enum RoiSampling::Mode;
  const auto& options = n.options<fb::Roi>();
  if (options.is_gradient()) fail<UnsupportedError>("the gradient");
  const int64_t samples = std::max(options.samples(), 0);
  const RoiSampling::Mode greatest = n.source == fb::Source::Onnx ? kMaxTerm : kMaxSample;
  const RoiSampling sampling = kInterpolates ? RoiSampling{options.averages() ? kMean : greatest,
                                                           options.height(),
                                                           options.width(),
                                                           samples,
                                                           samples,
                                                           options.half_pixel()}
                                             : RoiSampling{kMaxPixels, options.height(), options.width()};
  return [sampling, scale = options.scale(), format = n.format()](Builder& b, const Operands& x) {
    Value* rows = flatten(b, x[1], x[1]->axis(1));
    Value* batches = x.optional(2) != nullptr ? x[2] : as_int32(b, pick(b, rows, 1, 0));
    Value* regions = mul(b, slice_axis(b, rows, 1, x.optional(2) != nullptr ? 0 : 1, 4), scale);
    return on_images(b, x[0], format, 2,
                     [&](Value* images) { return pool_regions(b, images, regions, batches, sampling); });
  };
}

constexpr OperatorEntry kImageTable[] = {
    {OpType::CropAndResize, read_crop_and_resize},
    {OpType::GridSample, read_grid_sample},
    {OpType::Interp, read_interp, Int8Role::kKeepsScale},
    {OpType::Interp3D, read_interp},
    {OpType::ROIAlign, read_roi<true>},
    {OpType::ROIPooling, read_roi<false>},
    {OpType::Resize, read_zoom},
};

}  // namespace

OperatorTable image_operators() { return kImageTable; }

}  // namespace redpoll::mnn
