// The operators of com.microsoft that exporters write where ONNX has, or had, none.
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"
#include "ops/special/matrix_inverse.hpp"

namespace redpoll::onnx {
namespace {

// As one matrix product, like ONNX Runtime: the differences of all pairs would take far more memory than the result.
Values lower_distances(Builder& b, const Operation& n) {
  validate(n[0]->rank() == 2 && n[1]->rank() == 2, "the operands must be matrices");
  const auto squared_lengths = [&](Value* x) { return reduce(b, ReduceKind::kSum, square(b, x), {1}); };
  Value* y = mul(b, matmul(b, n[0], transpose_matrices(b, n[1])), -2.0);
  y = add(b, add(b, y, squared_lengths(n[0])), transpose_matrices(b, squared_lengths(n[1])));
  y = relu(b, y);
  return {n.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}}) ? unary(b, UnaryKind::kSqrt, y) : y};
}

// [boxes, count]: where along one axis the crops sample an image, in ONNX Runtime's float32 steps. The last sample lies
// exactly on the box's edge, and a single one in its middle.
Value* crop_positions(Builder& b, Value* from, Value* to, Value* last_pixel, const Dim& count) {
  const auto real = [&](const Dim& dim) { return cast(b, b.from_dim(dim), DType::kFloat32); };
  Value* step = div(b, mul(b, sub(b, to, from), last_pixel), real(max(count - 1, 1)));
  Value* earlier = add(b, mul(b, from, last_pixel), mul(b, iota(b, count - 1, DType::kFloat32), step));
  Value* end = select(b, b.from_dim(equal(count, 1), DType::kBool), mul(b, add(b, from, to), 0.5), to);
  return concat(b, {earlier, mul(b, end, last_pixel)}, 1);
}

Values lower_crop_and_resize(Builder& b, const Operation& n) {
  enum Input : size_t { kImages, kBoxes, kImageOfBox, kSize };
  const Shape size = b.dims(n[kSize]);
  validate(size.size() == 2 && n[kImages]->rank() == 4, "images and crops must have 2 spatial axes");
  const bool is_nearest = n.choice<bool>("mode", {{"bilinear", false}, {"nearest", true}});
  const Values edges = split(b, n[kBoxes], 1, {1, 1, 1, 1});
  Value* zero = b.scalar(DType::kFloat32, 0);
  Value* inside = b.scalar(DType::kBool, 1);
  Values coordinates;
  for (const int axis : {1, 0}) {
    Value* last_pixel = cast(b, b.from_dim(n[kImages]->dim(axis + 2) - 1), DType::kFloat32);
    Value* at = unsqueeze(b, crop_positions(b, edges[axis], edges[axis + 2], last_pixel, size[axis]), {2 - axis});
    inside = binary(b, BinaryKind::kAnd, inside, binary(b, BinaryKind::kEqual, at, clamp(b, at, zero, last_pixel)));
    coordinates.push_back(broadcast_to(b, is_nearest ? unary(b, UnaryKind::kFloor, add(b, at, 0.5)) : at, size));
  }
  Value* images = gather(b, to_channels_last(b, n[kImages]), n[kImageOfBox], 0);
  Value* y = grid_sample(
      b, images, stack(b, coordinates, -1),
      {is_nearest ? Interpolation::Filter::kNearest : Interpolation::Filter::kLinear, GridSampling::Units::kPixels});
  y = select(b, unsqueeze(b, inside, {3}), y, b.scalar(y->dtype(), n.real("extrapolation_value", 0)));
  return {to_channels_first(b, y)};
}

Values lower_expand_dims(Builder& b, const Operation& n) {
  return {unsqueeze(b, n[0], demand_integers(reshape(b, n[1], {1})))};
}

Values lower_microsoft_gather(Builder& b, const Operation& n) { return {gather_tuples(b, n[0], n[1])}; }

Values lower_inverse(Builder& b, const Operation& n) { return {matrix_inverse(b, n[0])}; }

Values lower_microsoft_pad(Builder& b, const Operation& n) {
  const Shape pads = b.dims(n[1]);
  const int rank = n[0]->rank();
  validate(std::ssize(pads) == 2 * int64_t{rank}, "{} pads are given for {} axes", pads.size(), rank);
  const auto mode = n.choice<PadMode>(
      "mode", {{"constant", PadMode::kConstant}, {"edge", PadMode::kEdge}, {"reflect", PadMode::kReflect}});
  return {pad(b, n[0], Shape(pads.begin(), pads.begin() + rank), Shape(pads.begin() + rank, pads.end()), mode,
              n.optional(2))};
}

Values lower_microsoft_range(Builder& b, const Operation& n) {
  return lower_as("Range", b, n.optional(2) != nullptr ? n : n.with_input(2, b.scalar(n[0]->dtype(), 1)));
}

Values lower_microsoft_trilu(Builder& b, const Operation& n) { return lower_as("Trilu", b, n); }

Values lower_unfold(Builder& b, const Operation& n) {
  const int axis = n[0]->axis(n.integer("dim", -1));
  const int64_t size = n.integer("size");
  const int64_t step = n.integer("step", 1);
  validate(size >= 1 && step >= 1, "windows cannot have the size {} and the step {}", size, step);
  b.require(less_equal(size, n[0]->dim(axis)), "a window of {} does not fit an axis of {}", {size, n[0]->dim(axis)});
  Value* starts = mul(b, iota(b, floor_div(n[0]->dim(axis) - size, step) + 1), b.from_dim(step));
  return {move_axis(b, gather(b, n[0], add(b, unsqueeze(b, starts, {1}), iota(b, size)), axis), axis + 1, -1)};
}

Values lower_microsoft_unique(Builder& b, const Operation& n) {
  validate(n[0]->rank() == 1, "the input needs 1 axis, but has {}", n[0]->rank());
  Values results = unique(b, n[0], false);
  results[0] = gather(b, n[0], results[0], 0);
  return results;
}

constexpr OperatorEntry kMicrosoftTensorTable[] = {
    {"com.microsoft.CDist", lower_distances, "metric"},
    {"com.microsoft.CropAndResize", lower_crop_and_resize, "extrapolation_value mode"},
    {"com.microsoft.ExpandDims", lower_expand_dims},
    {"com.microsoft.GatherND", lower_microsoft_gather},
    {"com.microsoft.Inverse", lower_inverse},
    {"com.microsoft.Pad", lower_microsoft_pad, "mode"},
    {"com.microsoft.Range", lower_microsoft_range},
    {"com.microsoft.Trilu", lower_microsoft_trilu, "upper"},
    {"com.microsoft.UnfoldTensor", lower_unfold, "dim size step"},
    {"com.microsoft.Unique", lower_microsoft_unique},
};

}  // namespace

OperatorTable microsoft_tensor_operators() { return kMicrosoftTensorTable; }

}  // namespace redpoll::onnx
