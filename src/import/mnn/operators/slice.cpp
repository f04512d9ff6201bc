// Operators that cut tensors apart, or put them together.
#include <numeric>
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::mnn {
namespace {

// MNN takes the shape from the first part and only the bytes from the others, and the converter relies on that: a part
// may lack the last axes or have more of extent 1, and an empty one may have any type.
Values like_the_first(Builder& b, Values parts, std::optional<int> but_for) {
  const auto is_empty = [](const Value* part) { return product(part->shape()) == 0; };
  const auto typical = std::ranges::find_if_not(parts, is_empty);
  const DType dtype = (typical != parts.end() ? *typical : parts.back())->dtype();
  const Shape first = parts[0]->shape();
  for (Value*& part : parts) {
    Shape shape = first;
    if (but_for) shape[*but_for] = *but_for < part->rank() ? part->dim(*but_for) : is_empty(part) ? 0 : 1;
    part = cast(b, part->rank() == std::ssize(first) ? part : reshape(b, part, shape), dtype);
  }
  return parts;
}

Lowering read_concat(Operation& n) {
  const auto* options = n.find<fb::Axis>();
  return [axis = options != nullptr ? options->axis() : 0](Builder& b, const Operands& x) {
    Value* first = raise_rank(b, x[0], 1);
    Values parts = x.from(0);
    parts[0] = first;
    return concat(b, like_the_first(b, parts, first->axis(axis)), axis);
  };
}

// The converter stacks the operands of ONNX's Sum, Max and the like, which may broadcast to the first.
Lowering read_pack(Operation& n) {
  validate(!n.formats.empty(), "there is nothing to stack");
  return
      [axis = n.options<fb::Stack>().axis(), broadcasts = n.source == fb::Source::Onnx](Builder& b, const Operands& x) {
        Values parts = x.from(0);
        for (Value*& part : parts) {
          if (broadcasts && part->rank() <= x[0]->rank()) part = broadcast_to(b, part, x[0]->shape());
        }
        return stack(b, like_the_first(b, parts, std::nullopt), axis);
      };
}

Lowering read_unpack(Operation& n) {
  return [axis = n.options<fb::Axis>().axis(), count = std::ssize(n.output_formats)](Builder& b, const Operands& x) {
    Values pieces;
    for (int64_t i = 0; i < count; ++i) pieces.push_back(pick(b, x[0], axis, i));
    return pieces;
  };
}

// The points are places to cut from Caffe. Otherwise they are sizes, or if there is only one, a count from TensorFlow
// and the size of each piece from Torch.
Shape piece_sizes(fb::Source source, Shape points, const Dim& length, size_t outputs) {
  if (source == fb::Source::Caffe && !points.empty()) {
    points.push_back(length);
    std::adjacent_difference(points.begin(), points.end(), points.begin());
  }
  if (points.size() > 1) return points;
  if (source == fb::Source::Torch && !points.empty()) {
    points.resize(outputs, Dim(points[0]));
    points.back() = min(points[0], length - points[0] * (std::ssize(points) - 1));
    return points;
  }
  const Dim count = source == fb::Source::TensorFlow && !points.empty() ? points[0] : static_cast<int64_t>(outputs);
  validate(count.constant() > 0, "there cannot be {} pieces", count.constant());
  points.assign(outputs, floor_div(length, count));
  return points;
}

Lowering read_split(Operation& n) {
  const auto& options = n.options<fb::Split>();
  return [axis = options.axis(), source = options.source(), points = to_shape(integers_of(options.points())),
          outputs = n.output_count()](Builder& b, const Operands& x) {
    const Dim& length = x[0]->dim(axis);
    const Shape sizes = x.optional(1) != nullptr ? b.dims(x[1]) : piece_sizes(source, points, length, outputs);
    const Dim rest = length - std::accumulate(sizes.begin(), sizes.end(), Dim(1));  // For a size of -1.
    Values pieces;
    Dim start = 0;
    for (const Dim& size : sizes) {
      pieces.push_back(slice_axis(b, x[0], axis, start, select(equal(size, -1), rest, size)));
      start = start + pieces.back()->dim(axis);
    }
    return pieces;
  };
}

Results lower_slice(Builder& b, const Operands& x) {
  Shape begin = leading_integers(b, x[1], x[0]->rank());
  for (int axis = 0; axis < std::ssize(begin); ++axis) {
    begin[axis] = select(less(begin[axis], 0), begin[axis] + x[0]->dim(axis), begin[axis]);
  }
  return slice(b, x[0], begin, leading_integers(b, x[2], x[0]->rank()));
}

// The converter narrows ONNX's "no bound" to the ends of int32. Widened again, it leaves symbolic extents as they are.
Shape positions_in(Builder& b, Value* list) {
  Shape bounds = b.dims(list);
  for (Dim& bound : bounds) bound = bound == INT32_MAX ? kInt64Max : (bound.upper() <= -INT32_MAX ? kInt64Min : bound);
  return bounds;
}

// ONNX's form. Operands: the tensor, starts, ends, axes, steps.
Results lower_named_slice(Builder& b, const Operands& x) {
  const std::vector<int64_t> axes = x.optional(3) != nullptr ? demand_integers(x[3]) : std::vector<int64_t>();
  const Shape starts = positions_in(b, x[1]);
  const Shape ends = positions_in(b, x[2]);
  const Shape steps = x.optional(4) != nullptr ? b.dims(x[4]) : Shape(starts.size(), 1);
  validate(
      ends.size() == starts.size() && steps.size() == starts.size() && (axes.empty() || axes.size() == starts.size()),
      "starts, ends, axes and steps differ in length");
  std::vector<SliceRange> ranges;
  for (int64_t i = 0; i < std::ssize(starts); ++i)
    ranges.push_back({axes.empty() ? i : axes[i], starts[i], ends[i], steps[i]});
  return strided_slice(b, x[0], ranges);
}

// TensorFlow's form. Operands: the tensor, starts, ends, steps, and perhaps what to write there in place of reading.
Lowering read_strided_slice(Operation& n) {
  const auto& options = n.options<fb::StridedSlice>();
  if (options.names_axes() != 0) return lower_named_slice;
  const Subscripts masks{.open_begin = options.begin_mask(),
                         .open_end = options.end_mask(),
                         .index = options.shrink_mask(),
                         .ellipsis = options.ellipsis_mask(),
                         .new_axis = options.new_axis_mask()};
  if (n.formats.size() > 4) n.int8_role = Int8Role::kNone;
  return [masks](Builder& b, const Operands& x) {
    Subscripts subscripts = masks;
    subscripts.begin = positions_in(b, x[1]);
    subscripts.end = positions_in(b, x[2]);
    subscripts.step = x.optional(3) != nullptr ? b.dims(x[3]) : Shape(subscripts.begin.size(), 1);
    if (x.optional(4) == nullptr) return subscript(b, x[0], subscripts);
    const auto flat = [&](Value* value) { return reshape(b, value, {product(value->shape())}); };
    Value* positions = subscript(b, reshape(b, iota(b, product(x[0]->shape())), x[0]->shape()), subscripts);
    Value* updates = broadcast_to(b, x[4], positions->shape());
    return reshape(b, scatter_elements(b, flat(x[0]), flat(positions), flat(updates), 0), x[0]->shape());
  };
}

// To the extents of the second operand, from an axis on.
Lowering read_crop(Operation& n) {
  const auto& options = n.options<fb::Crop>();
  return [first = options.axis(), offsets = integers_of(options.offsets())](Builder& b, const Operands& x) {
    Value* y = x[0];
    for (int i = 0, axis = y->axis(first); axis < y->rank(); ++i, ++axis) {
      validate(offsets.size() <= 1 || i < std::ssize(offsets), "there is no offset for axis {}", axis);
      y = slice_axis(b, y, axis, offsets.empty() ? 0 : offsets[offsets.size() > 1 ? i : 0], x[1]->dim(axis));
    }
    return y;
  };
}

Lowering read_pad(Operation& n) {
  // No mode stands for the mirror image that repeats the edge.
  constexpr std::array<std::optional<PadMode>, 4> kModes{PadMode::kConstant, PadMode::kReflect, std::nullopt,
                                                         PadMode::kEdge};
  const int code = n.find<fb::Pad>() != nullptr ? n.options<fb::Pad>().mode() : 0;
  return [mode = meaning_of(code, kModes, "the mode")](Builder& b, const Operands& x) {
    Margins margins;
    for (size_t i = 0; const Dim& amount : leading_integers(b, x[1], 2 * x[0]->rank()))
      (i++ % 2 == 0 ? margins.before : margins.after).push_back(amount);
    if (!mode) return mirror_pad(b, x[0], margins, true);
    const bool has_value = x.optional(2) != nullptr && product(x[2]->shape()) != 0;
    Value* value = has_value ? cast(b, first_element(b, x[2]), x[0]->dtype()) : nullptr;
    return pad(b, x[0], margins.before, margins.after, *mode, value);
  };
}

Results lower_reverse(Builder& b, const Operands& x) {
  Value* y = x[0];
  for (const int64_t axis : demand_integers(x[1])) y = flip(b, y, axis);
  return y;
}

Lowering read_reverse_sequence(Operation& n) {
  const auto& options = n.options<fb::ReverseSequence>();
  return [time = options.time_axis(), batch = options.batch_axis()](Builder& b, const Operands& x) {
    return reverse_sequences(b, x[0], x[1], time, batch);
  };
}

constexpr OperatorEntry kSliceTable[] = {
    {OpType::Concat, read_concat},
    {OpType::Crop, read_crop, Int8Role::kMoves},
    {OpType::Pack, read_pack},
    {OpType::Padding, read_pad},
    {OpType::Reverse, plain<lower_reverse>, Int8Role::kMoves},
    {OpType::ReverseSequence, read_reverse_sequence, Int8Role::kMoves},
    {OpType::Slice, read_split, Int8Role::kMoves},
    {OpType::SliceTf, plain<lower_slice>, Int8Role::kMoves},
    {OpType::StridedSlice, read_strided_slice, Int8Role::kMoves},
    {OpType::Unpack, read_unpack, Int8Role::kMoves},
};

}  // namespace

OperatorTable slice_operators() { return kSliceTable; }

}  // namespace redpoll::mnn
