// Operators that rearrange elements, or ask about shapes.
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::onnx {
namespace {

Values lower_identity(Builder& /*b*/, const Operation& n) { return {n[0]}; }

Values lower_shape(Builder& b, const Operation& n) {
  const int64_t rank = n[0]->rank();
  const auto position = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = position(n.integer("start", 0));
  const int64_t end = std::max(position(n.integer("end", rank)), start);
  return {b.from_dims(Shape(n[0]->shape().begin() + start, n[0]->shape().begin() + end))};
}

Values lower_size(Builder& b, const Operation& n) { return {b.from_dim(product(n[0]->shape()))}; }
Values lower_reshape(Builder& b, const Operation& n) {
  return {reshape_inferring(b, n[0], n.version() < 5 ? n.dim_list(b, "shape", 1) : b.dims(n[1]), !n.flag("allowzero"))};
}

Values lower_flatten(Builder& b, const Operation& n) {
  const int64_t axis = n.integer("axis", 1);
  return {flatten(b, n[0], axis == n[0]->rank() ? n[0]->rank() : n[0]->axis(axis))};
}

Values lower_squeeze(Builder& b, const Operation& n) {
  const std::vector<int64_t> axes = n.constant_list("axes", 1);
  if (!axes.empty()) return {squeeze(b, n[0], axes)};
  // The rank depends on which extents are 1, and on no more than that.
  Shape is_one;
  for (const Dim& extent : n[0]->shape()) is_one.push_back(equal(extent, 1));
  return lower(b, {n[0], b.from_dims(is_one)}, 1, [](Builder& builder, const Values& inputs) {
    const std::vector<int64_t> flags = demand_integers(inputs[1]);
    std::vector<int64_t> ones = axes_from(inputs[0]);
    std::erase_if(ones, [&](int64_t axis) { return flags[axis] == 0; });
    return Values{squeeze(builder, inputs[0], ones)};
  });
}

Values lower_unsqueeze(Builder& b, const Operation& n) { return {unsqueeze(b, n[0], n.constant_list("axes", 1))}; }

Values lower_transpose(Builder& b, const Operation& n) {
  Permutation order;
  for (const int64_t axis : n.integers("perm")) order.push_back(n[0]->axis(axis));
  for (int axis = n[0]->rank(); !n.has("perm") && axis-- > 0;) order.push_back(axis);
  return {transpose(b, n[0], order)};
}

Values lower_concat(Builder& b, const Operation& n) {
  return {concat(b, n.inputs_from(0), n.version() < 4 ? n.integer("axis", 1) : n.integer("axis"))};
}

// The first versions of Split and Tile take counts in the type of their data.
Value* as_count(Builder& b, Value* x) { return cast(b, x, DType::kInt64); }

Values lower_split(Builder& b, const Operation& n) {
  const int64_t axis = n.integer("axis", 0);
  const auto pieces = static_cast<int64_t>(n.output_count());
  Shape sizes = n.version() < 2 && n.optional(1) != nullptr ? b.dims(as_count(b, n[1])) : n.dim_list(b, "split", 1);
  if (sizes.empty()) {
    validate(n.integer("num_outputs", pieces) == pieces, "num_outputs differs from the {} outputs", pieces);
    const Dim& length = n[0]->dim(axis);
    sizes.assign(pieces, ceil_div(length, pieces));
    if (n.version() >= 18) sizes.back() = length - sizes[0] * (pieces - 1);
  }
  validate(std::ssize(sizes) == pieces, "{} sizes are given for {} outputs", sizes.size(), pieces);
  return split(b, n[0], axis, sizes);
}

Values lower_slice(Builder& b, const Operation& n) {
  const std::vector<int64_t> axes = n.constant_list("axes", 3);
  const Shape starts = n.dim_list(b, "starts", 1);
  const Shape ends = n.dim_list(b, "ends", 2);
  const Shape steps = n.optional(4) != nullptr ? b.dims(n[4]) : Shape(starts.size(), 1);
  validate(
      ends.size() == starts.size() && steps.size() == starts.size() && (axes.empty() || axes.size() == starts.size()),
      "starts, ends, axes and steps differ in length");
  std::vector<SliceRange> ranges;
  for (int64_t i = 0; i < std::ssize(starts); ++i)
    ranges.push_back({axes.empty() ? i : axes[i], starts[i], ends[i], steps[i]});
  return {strided_slice(b, n[0], ranges)};
}

Values lower_expand(Builder& b, const Operation& n) { return {broadcast_to(b, n[0], b.dims(n[1]))}; }

Values lower_tile(Builder& b, const Operation& n) {
  if (n.version() >= 6) return {tile(b, n[0], b.dims(n[1]))};
  Shape repeats(n[0]->rank(), 1);
  repeats[n[0]->axis(demand_integers(as_count(b, reshape(b, n[2], {})))[0])] = b.dim(as_count(b, n[1]));
  return {tile(b, n[0], repeats)};
}

Values lower_pad(Builder& b, const Operation& n) {
  using enum PadMode;
  Value* x = n[0];
  const std::vector<int64_t> axes = n.optional(3) != nullptr ? demand_integers(n[3]) : axes_from(x);
  const Shape pads = n.dim_list(b, n.version() < 2 ? "paddings" : "pads", 1);
  validate(pads.size() == 2 * axes.size(), "{} pads are given for {} axes", pads.size(), axes.size());
  Shape before(x->rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[x->axis(axes[i])] = pads[i];
    after[x->axis(axes[i])] = pads[axes.size() + i];
  }
  const bool has_value = n.optional(2) != nullptr && product(n[2]->shape()) != 0;
  return {
      pad(b, x, before, after,
          n.choice<PadMode>("mode", {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}, {"wrap", kWrap}}),
          has_value ? n[2] : b.scalar(x->dtype(), n.real("value", 0)))};
}

Values lower_center_crop_pad(Builder& b, const Operation& n) {
  Value* x = n[0];
  const std::vector<int64_t> axes = n.has("axes") ? n.integers("axes") : axes_from(x);
  const Shape target = b.dims(n[1]);
  validate(target.size() == axes.size(), "{} extents are given for {} axes", target.size(), axes.size());
  Shape before(x->rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x->axis(axes[i]);
    const Dim growth = target[i] - x->dim(axis);
    before[axis] = select(less(growth, 0), ceil_div(growth, 2), floor_div(growth, 2));
    after[axis] = growth - before[axis];
  }
  return {pad(b, x, before, after)};
}

Values lower_trilu(Builder& b, const Operation& n) {
  const Dim k = n.optional(1) != nullptr ? b.dim(n[1]) : 0;
  return {n.flag("upper", true) ? keep_diagonals(b, n[0], k, kInt64Max) : keep_diagonals(b, n[0], kInt64Min, k)};
}

template <Value* (*kMove)(Builder&, Value*, int64_t, bool)>
Values lower_blocks(Builder& b, const Operation& n) {
  const bool channel_first = n.choice<bool>("mode", {{"DCR", false}, {"CRD", true}});
  return {to_channels_first(b, kMove(b, to_channels_last(b, n[0]), n.integer("blocksize"), channel_first))};
}

Values lower_reverse_sequence(Builder& b, const Operation& n) {
  return {reverse_sequences(b, n[0], n[1], n.integer("time_axis", 0), n.integer("batch_axis", 1))};
}

constexpr OperatorEntry kShapeTable[] = {
    {"CenterCropPad", lower_center_crop_pad, "axes"},
    {"Concat", lower_concat, "axis"},
    {"DepthToSpace", lower_blocks<depth_to_space>, "blocksize mode"},
    {"DynamicSlice", lower_slice},
    {"Expand", lower_expand},
    {"Flatten", lower_flatten, "axis"},
    {"Identity", lower_identity},
    {"MemcpyFromHost", lower_identity},
    {"MemcpyToHost", lower_identity},
    {"Pad", lower_pad, "mode paddings pads value"},
    {"Reshape", lower_reshape, "allowzero shape"},
    {"ReverseSequence", lower_reverse_sequence, "batch_axis time_axis"},
    {"Shape", lower_shape, "end start"},
    {"Size", lower_size},
    {"Slice", lower_slice, "axes ends starts"},
    {"SpaceToDepth", lower_blocks<space_to_depth>, "blocksize mode"},
    {"Split", lower_split, "axis num_outputs split"},
    {"Squeeze", lower_squeeze, "axes"},
    {"Tile", lower_tile},
    {"Transpose", lower_transpose, "perm"},
    {"Trilu", lower_trilu, "upper"},
    {"Unsqueeze", lower_unsqueeze, "axes"},
};

}  // namespace

OperatorTable shape_operators() { return kShapeTable; }

}  // namespace redpoll::onnx
