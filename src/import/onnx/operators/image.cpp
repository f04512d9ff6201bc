// Resampling and detection.
#include <cmath>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/resize.hpp"
#include "ops/special/detection.hpp"

namespace redpoll::onnx {
namespace {

using Filter = Interpolation::Filter;

Filter filter_of(const Operation& n, std::string_view otherwise) {
  using enum Interpolation::Filter;
  return n.choice<Filter>("mode", {{otherwise, otherwise == "nearest" ? kNearest : kLinear},
                                   {"nearest", kNearest},
                                   {"linear", kLinear},
                                   {"bilinear", kLinear},
                                   {"cubic", kCubic},
                                   {"bicubic", kCubic}});
}

Interpolation interpolation_of(const Operation& n) {
  using enum Interpolation::Coordinates;
  using enum Interpolation::Rounding;
  const Filter filter = filter_of(n, "nearest");
  const bool blends_doubles = filter != Filter::kNearest && n[0]->dtype() == DType::kFloat64;
  const auto step = blends_doubles ? Interpolation::Step::kExact : Interpolation::Step::kByScale;
  if (n.version() < 11) return {.filter = filter, .coordinates = kAsymmetric, .rounding = kUpIfShrinking, .step = step};
  return {filter,
          n.choice<Interpolation::Coordinates>("coordinate_transformation_mode",
                                               {{"half_pixel", kHalfPixel},
                                                {"half_pixel_symmetric", kHalfPixelSymmetric},
                                                {"pytorch_half_pixel", kHalfPixelOrFirst},
                                                {"tf_half_pixel_for_nn", kHalfPixelUnshifted},
                                                {"asymmetric", kAsymmetric},
                                                {"align_corners", kAlignCorners},
                                                {"tf_crop_and_resize", kCrop}}),
          n.choice<Interpolation::Rounding>(
              "nearest_mode",
              {{"round_prefer_floor", kHalfDown}, {"round_prefer_ceil", kHalfUp}, {"floor", kDown}, {"ceil", kUp}}),
          n.real("cubic_coeff_a", -0.75F),
          n.flag("exclude_outside"),
          n.flag("antialias"),
          n.real("extrapolation_value", 0),
          step};
}

// The product rounds in the scale's own type, as in ONNX's shape inference, and then down.
Dim scaled_length(Builder& b, const Dim& length, Value* scale, double offset = 0) {
  constexpr int64_t kDenominator = 64;
  const double steps = known_scalar(scale).value_or(NAN) * kDenominator;
  if (offset == 0 && steps > 0 && steps < 1 << 16 && steps == std::floor(steps)) {
    return floor_div(length * static_cast<int64_t>(steps), kDenominator);
  }
  Value* ideal = add(b, mul(b, cast(b, b.from_dim(length), scale->dtype()), scale), offset);
  return b.dim(cast(b, unary(b, UnaryKind::kFloor, ideal), DType::kInt64));
}

// Each of `scales`, `sizes` and `region` may be null.
Value* resize_axes(Builder& b, const Operation& n, Value* scales, Value* sizes, Value* region) {
  validate((scales == nullptr) != (sizes == nullptr), "either scales or sizes must be given");
  const Interpolation how = interpolation_of(n);
  const std::vector<int64_t> axes = n.has("axes") ? n.integers("axes") : axes_from(n[0]);
  const Shape count{std::ssize(axes)};
  const auto keeps_aspect = n.choice<std::optional<ReduceKind>>(
      "keep_aspect_ratio_policy",
      {{"stretch", {}}, {"not_larger", ReduceKind::kMin}, {"not_smaller", ReduceKind::kMax}});
  double rounding = 0;
  if (sizes != nullptr && keeps_aspect) {
    Value* own = gather(b, b.from_dims(n[0]->shape()), b.integers(axes), 0);
    Value* ratios = div(b, cast(b, sizes, DType::kFloat32), cast(b, own, DType::kFloat32));
    scales = broadcast_to(b, reduce(b, *keeps_aspect, ratios, {0}), count);
    rounding = 0.5;
  }
  const Shape lengths = scales == nullptr ? b.dims(reshape(b, sizes, count)) : Shape();
  if (how.coordinates != Interpolation::Coordinates::kCrop) region = nullptr;

  const bool blends_integers = how.filter != Filter::kNearest && !is_float(n[0]->dtype());
  Value* x = blends_integers ? cast(b, n[0], size_of(n[0]->dtype()) == 1 ? DType::kFloat32 : DType::kFloat64) : n[0];
  if (how.filter != Filter::kNearest) x = at_least_float32(b, x);
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i) {
    Value* scale = scales != nullptr ? pick(b, reshape(b, scales, count), 0, i) : nullptr;
    x = resize(b, x, axes[i], scale != nullptr ? scaled_length(b, x->dim(axes[i]), scale, rounding) : lengths[i], how,
               scale, region != nullptr ? pick(b, reshape(b, region, {2, count[0]}), 1, i) : nullptr);
  }
  const DType dtype = n[0]->dtype();
  if (blends_integers) {
    x = clamp(b, unary(b, UnaryKind::kRound, x), b.scalar(x->dtype(), static_cast<double>(lowest_integer(dtype))),
              b.scalar(x->dtype(), static_cast<double>(highest_integer(dtype))));
  }
  return cast(b, x, dtype);
}

Values lower_upsample(Builder& b, const Operation& n) {
  if (n.optional(1) != nullptr) return {resize_axes(b, n, n[1], nullptr, nullptr)};
  const std::vector<float> scales =
      n.has("scales") ? n.reals("scales") : std::vector<float>{1, 1, n.real("height_scale"), n.real("width_scale")};
  return {resize_axes(b, n, b.constant(b.memory().copy(Tensor::view(scales, {std::ssize(scales)}))), nullptr, nullptr)};
}

Values lower_resize(Builder& b, const Operation& n) {
  if (n.version() < 11) return lower_upsample(b, n);
  // An empty tensor stands for an operand that is left out.
  const auto given = [&](size_t i) {
    return n.optional(i) != nullptr && demand_extents(n[i]).product() > 0 ? n[i] : nullptr;
  };
  return {resize_axes(b, n, given(2), given(3), given(1))};
}

Values lower_grid_sample(Builder& b, const Operation& n) {
  using enum GridSampling::Outside;
  using enum GridSampling::Units;
  const GridSampling how{filter_of(n, "linear"), n.flag("align_corners") ? kCornersAtOne : kEdgesAtOne,
                         n.choice<GridSampling::Outside>(
                             "padding_mode", {{"zeros", kZeros}, {"border", kBorder}, {"reflection", kReflection}})};
  return {to_channels_first(b, grid_sample(b, to_channels_last(b, n[0]), n[1], how))};
}

Values lower_affine_grid(Builder& b, const Operation& n) {
  Shape size = b.dims(n[1]);
  validate(size.size() == 4 || size.size() == 5, "the size must have 4 or 5 elements, but has {}", size.size());
  const Shape image(size.begin() + 2, size.end());
  const auto rank = static_cast<int>(image.size());
  Value* matrices = cast(b, n[0], n[0]->dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
  b.require(matrices->rank() == 3 ? both(equal(matrices->dim(0), size[0]), equal(matrices->dim(2), rank + 1)) : 0,
            "matrices of shape {} do not fit images of shape {}", {matrices->shape(), size});
  Shape spread(rank + 2, 1);
  spread.front() = size[0];
  spread.back() = rank;
  const auto column = [&](int index) { return reshape(b, pick(b, matrices, 2, index), spread); };
  Value* grid = column(rank);
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto real = [&](const Dim& dim) { return cast(b, b.from_dim(dim), DType::kFloat64); };
    Value* centred = sub(b, mul(b, iota(b, image[axis], DType::kFloat64), 2.0),
                         real(n.flag("align_corners") ? max(image[axis] - 1, 1) : image[axis] - 1));
    Value* line = div(b, centred, real(n.flag("align_corners") ? max(image[axis] - 1, 1) : image[axis]));
    line = along_axis(b, cast(b, line, matrices->dtype()), axis + 1, rank + 2);
    grid = add(b, grid, mul(b, line, column(rank - 1 - axis)));
  }
  return {cast(b, grid, n[0]->dtype())};
}

Value* pool_scaled(Builder& b, const Operation& n, Value* regions, Value* batches, const RoiSampling& sampling) {
  validate_float(regions);
  regions = mul(b, at_least_float32(b, regions), n.real("spatial_scale", 1));
  return to_channels_first(b, pool_regions(b, to_channels_last(b, n[0]), regions, batches, sampling));
}

Values lower_roi_align(Builder& b, const Operation& n) {
  using enum RoiSampling::Mode;
  const int64_t samples = n.integer("sampling_ratio", 0);
  const bool half_pixel = n.version() >= 16 && n.choice<bool>("coordinate_transformation_mode",
                                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  return {pool_scaled(b, n, n[1], n[2],
                      {n.choice<RoiSampling::Mode>("mode", {{"avg", kMean}, {"max", kMaxTerm}}),
                       n.integer("output_height", 1), n.integer("output_width", 1), samples, samples, half_pixel})};
}

Values lower_max_roi_pool(Builder& b, const Operation& n) {
  const std::vector<int64_t> size = n.integers("pooled_shape");
  validate(size.size() == 2, "pooled_shape must have 2 elements, but has {}", size.size());
  return {pool_scaled(b, n, slice_axis(b, n[1], 1, 1, 4), pick(b, n[1], 1, 0),
                      {RoiSampling::Mode::kMaxPixels, size[0], size[1]})};
}

Values lower_nms(Builder& b, const Operation& n) {
  Value* boxes = n[0];
  if (n.flag("center_point_box")) {
    const Values centre_and_size = split_evenly(b, boxes, -1, 2);
    Value* half = mul(b, relu(b, centre_and_size[1]), 0.5);  // A box of negative size overlaps nothing.
    boxes = concat(b, {sub(b, centre_and_size[0], half), add(b, centre_and_size[0], half)}, -1);
  }
  const auto operand = [&](size_t i, double otherwise) {
    return n.optional(i) != nullptr ? n[i] : b.scalar(DType::kFloat32, otherwise);
  };
  return {suppress_overlaps(b, boxes, n[1], operand(2, 0), operand(3, 0), operand(4, NAN))};
}

constexpr OperatorEntry kImageTable[] = {
    {"AffineGrid", lower_affine_grid, "align_corners"},
    {"GridSample", lower_grid_sample, "align_corners mode padding_mode"},
    {"MaxRoiPool", lower_max_roi_pool, "pooled_shape spatial_scale"},
    {"NonMaxSuppression", lower_nms, "center_point_box"},
    {"Resize", lower_resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
    {"RoiAlign", lower_roi_align,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"Upsample", lower_upsample, "height_scale mode scales width_scale"},
    {"com.microsoft.GridSample", lower_grid_sample, "align_corners mode padding_mode"},
};

}  // namespace

OperatorTable image_operators() { return kImageTable; }

}  // namespace redpoll::onnx
