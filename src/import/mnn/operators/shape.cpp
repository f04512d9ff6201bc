// Operators that ask about shapes, or give the same elements another.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::mnn {
namespace {

Lowering read_identity(Operation& n) {
  for (size_t i = 0; i < n.output_count(); ++i) n.output_formats[i] = n.format(i);
  return [](Builder&, const Operands& x) { return x.from(0); };
}

Lowering read_convert(Operation& n) {
  n.set_format(n.options<fb::Convert>().to());
  return [from = n.format(), to = n.output_formats[0]](Builder& b, const Operands& x) {
    return convert(b, x[0], from, to);
  };
}

Lowering read_shape(Operation& n) {
  n.set_format(n.op.format());
  const auto* range = n.find<fb::ShapeRange>();
  const Dim start = range != nullptr && range->has_start() ? range->start() : 0;
  const Dim end = range != nullptr && range->has_end() ? range->end() : kInt64Max;
  return [start, end, unpacks = n.format() == Format::NC4HW4 && n.op.format() == Format::NHWC](Builder& b,
                                                                                               const Operands& x) {
    const Shape shape = (unpacks ? convert(b, x[0], Format::NC4HW4, Format::NHWC) : x[0])->shape();
    return strided_slice(b, b.from_dims(DType::kInt32, {std::ssize(shape)}, shape), {{0, start, end}});
  };
}

Lowering read_size(Operation& n) {
  n.set_format(n.op.format());
  return [](Builder& b, const Operands& x) { return b.from_dim(product(x[0]->shape()), DType::kInt32); };
}

Lowering read_rank(Operation& n) {
  n.set_format(n.op.format());
  return [](Builder& b, const Operands& x) { return b.from_dim(x[0]->rank(), DType::kInt32); };
}

// A packed tensor from TensorFlow is reshaped in its channels-last order. A target that is an operand has that order
// too.
Lowering read_reshape(Operation& n) {
  const auto* options = n.find<fb::Reshape>();
  const Format order = options != nullptr ? options->format() : Format::NHWC;
  return [stored = to_shape(integers_of(options != nullptr ? options->dims() : nullptr)),
          unpacks = n.format() == Format::NC4HW4 && order == Format::NHWC,
          zero_copies = n.formats.size() < 2 || n.format(1) != Format::NHWC || order != Format::NHWC](
             Builder& b, const Operands& x) {
    Shape target = x.optional(1) != nullptr ? b.dims(x[1]) : stored;
    if (!unpacks) return reshape_inferring(b, x[0], target, zero_copies);
    if (x.optional(1) == nullptr)
      target = convert(b, reshape_inferring(b, x[0], target, true), Format::NCHW, Format::NHWC)->shape();
    Value* unpacked = convert(b, x[0], Format::NCHW, Format::NHWC);
    return convert(b, reshape_inferring(b, unpacked, target, zero_copies), Format::NHWC, Format::NCHW);
  };
}

// With no last axis, the result is a matrix.
Lowering read_flatten(Operation& n) {
  const auto& options = n.options<fb::Flatten>();
  return [axis = options.axis(), last = options.last_axis()](Builder& b, const Operands& x) {
    const int first = axis == x[0]->rank() ? axis : x[0]->axis(axis);
    if (last == 0 || x[0]->axis(last) == 0) return flatten(b, x[0], first);
    Shape shape = x[0]->shape();
    validate(first <= x[0]->axis(last), "the axes from {} to {} cannot be flattened", axis, last);
    const std::span joined(shape.begin() + first, shape.begin() + x[0]->axis(last) + 1);
    joined[0] = product(joined);
    shape.erase(shape.begin() + first + 1, shape.begin() + first + std::ssize(joined));
    return reshape(b, x[0], shape);
  };
}

std::vector<int64_t> stored_axes(const Operation& n) {
  return integers_of(n.find<fb::Squeeze>() != nullptr ? n.options<fb::Squeeze>().axes() : nullptr);
}

std::vector<int64_t> axes_of(const std::vector<int64_t>& stored, const Operands& x) {
  return stored.empty() && x.optional(1) != nullptr ? demand_integers(x[1]) : stored;
}

// The rank depends on which extents are 1, and on no more than that.
Values squeeze_ones(Builder& b, const Values& x) {
  const std::vector<int64_t> is_one = demand_integers(x[1]);
  std::vector<int64_t> axes = axes_from(x[0]);
  std::erase_if(axes, [&](int64_t axis) { return is_one[axis] == 0; });
  return {squeeze(b, x[0], axes)};
}

Lowering read_squeeze(Operation& n) {
  return [stored = stored_axes(n)](Builder& b, const Operands& x) {
    if (const std::vector<int64_t> axes = axes_of(stored, x); !axes.empty()) return squeeze(b, x[0], axes);
    Shape is_one;
    for (const Dim& extent : x[0]->shape()) is_one.push_back(equal(extent, 1));
    return lower(b, {x[0], b.from_dims(is_one)}, 1, squeeze_ones)[0];
  };
}

Lowering read_unsqueeze(Operation& n) {
  return [stored = stored_axes(n)](Builder& b, const Operands& x) { return unsqueeze(b, x[0], axes_of(stored, x)); };
}

Lowering read_expand_dims(Operation& n) {
  const auto* options = n.find<fb::ExpandDims>();
  return [stored = options != nullptr ? options->axis() : 0](Builder& b, const Operands& x) {
    return unsqueeze(b, x[0], {x.optional(1) != nullptr ? demand_integer(b, x[1]) : stored});
  };
}

// With no order, the axes are reversed.
Lowering read_transpose(Operation& n) {
  const auto* options = n.find<fb::Permute>();
  return [stored = integers_of(options != nullptr ? options->order() : nullptr)](Builder& b, const Operands& x) {
    Permutation order;
    for (const int64_t axis : x.optional(1) != nullptr ? demand_integers(x[1]) : stored) {
      if (std::ssize(order) < x[0]->rank()) order.push_back(x[0]->axis(axis));
    }
    for (int axis = order.empty() ? x[0]->rank() : 0; axis-- > 0;) order.push_back(axis);
    return transpose(b, x[0], order);
  };
}

Lowering read_broadcast(Operation& n) {
  const auto* options = n.find<fb::Axis>();
  return [aligns_leading = options != nullptr && options->axis() != 0](Builder& b, const Operands& x) {
    const Shape target = b.dims(x[1]);
    Shape own = x[0]->shape();
    if (aligns_leading) own.resize(std::max(own.size(), target.size()), 1);
    return broadcast_to(b, reshape(b, x[0], own), target);
  };
}

Results lower_tile(Builder& b, const Operands& x) { return tile(b, x[0], leading_integers(b, x[1], x[0]->rank())); }

template <bool kToSpace>
Lowering read_depth_block(Operation& n) {
  const auto& options = n.options<fb::DepthBlock>();
  return [size = options.size(), channel_first = options.channel_first(), format = n.format()](Builder& b,
                                                                                               const Operands& x) {
    return on_images(b, x[0], format, 2, [&](Value* images) {
      if (kToSpace) return depth_to_space(b, images, size, channel_first);
      Value* y = space_to_depth(b, images, size);
      if (!channel_first) return y;
      const Shape parts{y->dim(0), y->dim(1), y->dim(2), Dim(size) * size, images->dim(3)};
      return reshape(b, move_axis(b, reshape(b, y, parts), 3, 4), y->shape());
    });
  };
}

template <bool kToSpace>
Lowering read_batch_blocks(Operation& n) {
  std::vector<Tensor> stored;
  if (const auto* options = n.find<fb::Blocks>(); n.formats.size() < 3) {
    for (const fb::Blob* blob : {required(options, "blocks and pads").block(), options->pads()}) {
      stored.push_back(n.storage.vector(DType::kInt32, bytes_of(required(blob, "blocks and pads").int32s())));
    }
  }
  return [stored, format = n.format()](Builder& b, const Operands& x) {
    const auto list = [&](size_t i) { return stored.empty() ? x[i + 1] : b.constant(stored[i]); };
    const Shape block = b.dims(list(0));
    const Margins margins = read_margins(b, reshape(b, list(1), {std::ssize(block), 2}));
    return on_images(b, x[0], format, 0, [&](Value* images) {
      return kToSpace ? batch_to_space(b, images, block, margins)
                      : space_to_batch(b, images, block, margins, b.scalar(images->dtype(), 0));
    });
  };
}

constexpr OperatorEntry kShapeTable[] = {
    {OpType::BatchToSpaceND, read_batch_blocks<true>, Int8Role::kMoves},
    {OpType::BroadcastTo, read_broadcast, Int8Role::kMoves},
    {OpType::ConvertTensor, read_convert, Int8Role::kMoves},
    {OpType::DepthToSpace, read_depth_block<true>, Int8Role::kMoves},
    {OpType::Dropout, read_identity},
    {OpType::ExpandDims, read_expand_dims, Int8Role::kMoves},
    {OpType::Flatten, read_flatten, Int8Role::kMoves},
    {OpType::Identity, read_identity},
    {OpType::Permute, read_transpose, Int8Role::kMoves},
    {OpType::Rank, read_rank},
    {OpType::Reshape, read_reshape, Int8Role::kMoves},
    {OpType::Shape, read_shape},
    {OpType::Size, read_size},
    {OpType::SpaceToBatchND, read_batch_blocks<false>},
    {OpType::SpaceToDepth, read_depth_block<false>, Int8Role::kMoves},
    {OpType::Squeeze, read_squeeze, Int8Role::kMoves},
    {OpType::Tile, plain<lower_tile>, Int8Role::kMoves},
    {OpType::Transpose, read_transpose, Int8Role::kMoves},
    {OpType::Unsqueeze, read_unsqueeze, Int8Role::kMoves},
};

}  // namespace

OperatorTable shape_operators() { return kShapeTable; }

}  // namespace redpoll::mnn
