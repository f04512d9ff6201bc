// Shapes, and the operators that move stored elements.
#include <numeric>

#include "import/tflite/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::tflite {
namespace {

Value* as_vector(Builder& b, const Operation& n, const Shape& elements) {
  return b.from_dims(n.index_type(0, n.options<schema::ShapeOf>().index_type), {std::ssize(elements)}, elements);
}

Value* as_output(Builder& b, const Operation& n, size_t input) {
  return recode(b, n[input], n.encoding(input), n.output().encoding);
}

Values all_as_output(Builder& b, const Operation& n) {
  Values parts;
  for (size_t i = 0; i < n.input_count(); ++i) parts.push_back(as_output(b, n, i));
  return parts;
}

Values lower_shape(Builder& b, Operation& n) { return {as_vector(b, n, n[0]->shape())}; }
Values lower_rank(Builder& b, Operation& n) { return {b.from_dim(n[0]->rank(), DType::kInt32)}; }

Values lower_broadcast_shapes(Builder& b, Operation& n) {
  return {as_vector(b, n, broadcast_shapes(b, b.dims(n[0]), b.dims(n[1])))};
}

// Where the target has both a 0 and a -1, the -1 is worked out as if each 0 of either shape were 1.
Value* reshape_to(Builder& b, Value* x, Shape target) {
  const auto count_without_zeros = [](Shape shape) {
    for (Dim& extent : shape) extent = max(extent, 1);
    return product(shape);
  };
  // An extent that comes from a shape is never negative, and cancels against the operand's even when it is 0.
  Dim has_zero = 0;
  for (const Dim& extent : target) {
    if (extent.is_constant() || extent.lower() < 0) has_zero = either(has_zero, equal(extent, 0));
  }
  if (has_zero != 0) {
    const Dim rest = floor_div(count_without_zeros(x->shape()), count_without_zeros(target));
    for (Dim& extent : target) extent = select(both(has_zero, equal(extent, -1)), rest, extent);
  }
  return reshape_inferring(b, x, target);
}

// Older files give the shape in the options, where [0] stands for a scalar's.
Values lower_reshape(Builder& b, Operation& n) {
  if (n.optional(1) != nullptr && n[1]->rank() == 1) return {reshape_to(b, n[0], b.dims(n[1]))};
  const std::vector<int32_t> shape = n.options<schema::Reshape>().shape;
  return {reshape_to(b, n[0], shape == std::vector{0} ? Shape() : Shape(shape.begin(), shape.end()))};
}

Values lower_squeeze(Builder& b, Operation& n) {
  const std::vector<int32_t> axes = n.options<schema::Squeeze>().axes;
  return {axes.empty() ? squeeze_all(b, n[0]) : squeeze(b, n[0], {axes.begin(), axes.end()})};
}

Values lower_expand_dims(Builder& b, Operation& n) { return {unsqueeze(b, n[0], {n.integer(1)})}; }
Values lower_tile(Builder& b, Operation& n) { return {tile(b, n[0], b.dims(n[1]))}; }
Values lower_slice(Builder& b, Operation& n) { return {slice(b, n[0], b.dims(n[1]), b.dims(n[2]))}; }

Values lower_transpose(Builder& b, Operation& n) {
  Permutation order;
  for (const int64_t axis : demand_integers(n[1])) order.push_back(n[0]->axis(axis));
  return {transpose(b, n[0], order)};
}

Values lower_broadcast_to(Builder& b, Operation& n) {
  const Shape shape = b.dims(n[1]);
  return {reshape(b, broadcast_to(b, n[0], shape), shape)};
}

Values lower_strided_slice(Builder& b, Operation& n) {
  const auto options = n.options<schema::StridedSlice>();
  return {subscript(b, n[0],
                    {b.dims(n[1]), b.dims(n[2]), b.dims(n[3]), options.open_begin, options.open_end, options.index,
                     options.ellipsis, options.new_axis, options.end_is_offset})};
}

Values lower_concat(Builder& b, Operation& n) {
  const auto options = n.options<schema::Concatenation>();
  Value* joined = concat(b, all_as_output(b, n), options.axis);
  const Activation activation = activation_of(options.activation);
  return {activation == Activation::kNone ? joined : activate(b, decode(b, joined, n.output().encoding), activation)};
}

Values lower_pack(Builder& b, Operation& n) { return {stack(b, all_as_output(b, n), n.options<schema::Stack>().axis)}; }

Values split_among_outputs(Builder& b, const Operation& n, Value* x, int64_t axis) {
  validate(n.output_count() > 0, "there are no outputs");
  return split_evenly(b, x, axis, std::ssize(n.def().outputs));
}

Values lower_split(Builder& b, Operation& n) { return split_among_outputs(b, n, n[1], n.integer(0)); }

Values lower_unpack(Builder& b, Operation& n) {
  const int64_t axis = n.options<schema::Unpack>().axis;
  Values pieces = split_among_outputs(b, n, n[0], axis);
  for (Value*& piece : pieces) piece = squeeze(b, piece, {axis});
  return pieces;
}

// A size of -1 takes what the others leave.
Values lower_split_sizes(Builder& b, Operation& n) {
  const int64_t axis = n.integer(2);
  Shape sizes = n[1]->constant ? to_shape(demand_integers(n[1])) : b.dims(n[1]);
  const Dim rest = n[0]->dim(axis) - std::accumulate(sizes.begin(), sizes.end(), Dim(1));
  for (Dim& size : sizes) size = select(equal(size, -1), rest, size);
  return split(b, n[0], axis, sizes);
}

Values lower_pad(Builder& b, Operation& n) {
  const Margins margins = read_margins(b, n[1]);
  Value* fill = n.optional(2) != nullptr ? as_output(b, n, 2) : encoded_zero(b, n.output().encoding);
  return {pad(b, n[0], margins.before, margins.after, PadMode::kConstant, fill)};
}

Values lower_mirror_pad(Builder& b, Operation& n) {
  const int mode = n.options<schema::MirrorPad>().mode;
  validate(mode == 0 || mode == 1, "there is no mode {}", mode);
  return {mirror_pad(b, n[0], read_margins(b, n[1]), mode == 1)};
}

Values lower_reverse(Builder& b, Operation& n) {
  std::vector<SliceRange> flips;
  for (const int64_t axis : demand_integers(n[1])) flips.push_back({axis, -1, kInt64Min, -1});
  return {strided_slice(b, n[0], flips)};
}

Values lower_reverse_sequence(Builder& b, Operation& n) {
  const auto options = n.options<schema::ReverseSequence>();
  return {reverse_sequences(b, n[0], forbid_negative(b, n[1]), options.time_axis, options.batch_axis)};
}

Values lower_space_to_depth(Builder& b, Operation& n) {
  return {space_to_depth(b, n[0], n.options<schema::SpaceToDepth>().block)};
}

Values lower_depth_to_space(Builder& b, Operation& n) {
  return {depth_to_space(b, n[0], n.options<schema::DepthToSpace>().block)};
}

Values lower_space_to_batch(Builder& b, Operation& n) {
  return {space_to_batch(b, n[0], b.dims(n[1]), read_margins(b, n[2]), encoded_zero(b, n.output().encoding))};
}

Values lower_batch_to_space(Builder& b, Operation& n) {
  return {batch_to_space(b, n[0], b.dims(n[1]), read_margins(b, n[2]))};
}

constexpr OperatorEntry kShapeTable[] = {
    {"BATCH_TO_SPACE_ND", lower_batch_to_space},
    {"BROADCAST_ARGS", lower_broadcast_shapes},
    {"BROADCAST_TO", lower_broadcast_to, kAnyType},
    {"CONCATENATION", lower_concat, kAnyType},
    {"DEPTH_TO_SPACE", lower_depth_to_space},
    {"EXPAND_DIMS", lower_expand_dims, kAnyType},
    {"MIRROR_PAD", lower_mirror_pad},
    {"PACK", lower_pack, kAnyType},
    {"PAD", lower_pad},
    {"PADV2", lower_pad},
    {"RANK", lower_rank, kAnyType},
    {"RESHAPE", lower_reshape, kAnyType},
    {"REVERSE_SEQUENCE", lower_reverse_sequence},
    {"REVERSE_V2", lower_reverse},
    {"SHAPE", lower_shape, kAnyType},
    {"SLICE", lower_slice, kAnyType},
    {"SPACE_TO_BATCH_ND", lower_space_to_batch},
    {"SPACE_TO_DEPTH", lower_space_to_depth},
    {"SPLIT", lower_split, kAnyType},
    {"SPLIT_V", lower_split_sizes, kAnyType},
    {"SQUEEZE", lower_squeeze, kAnyType},
    {"STRIDED_SLICE", lower_strided_slice, kAnyType},
    {"TILE", lower_tile, kAnyType},
    {"TRANSPOSE", lower_transpose, kAnyType},
    {"UNPACK", lower_unpack, kAnyType},
};

}  // namespace

OperatorTable shape_operators() { return kShapeTable; }

}  // namespace redpoll::tflite
