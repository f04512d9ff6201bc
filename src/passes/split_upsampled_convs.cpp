// A feature pyramid enlarges a coarse image, joins it to a fine one, and mixes the channels with a pointwise
// convolution. Mixing channels commutes with resizing, so the coarse image's share is computed while it is small:
//
//   conv(concat(resize(coarse), fine), w) = resize(conv(coarse, w1)) + conv(fine, w2)
#include <algorithm>

#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/resize.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

bool mixes_channels_alone(const Conv& op) {
  const auto is_zero = [](const Dim& amount) { return amount == 0; };
  return op.groups == 1 && op.window.size.product() == 1 && op.window.stride.product() == 1 &&
         std::ranges::all_of(op.window.pad_begin, is_zero) && std::ranges::all_of(op.window.pad_end, is_zero);
}

// Whether a Resize at least doubles a spatial axis, and only blends elements.
bool enlarges_image(const Value* resized) {
  const Resize& op = *resized->made_by<Resize>();
  if (op.axis == resized->rank() - 1 || op.how.coordinates == Interpolation::Coordinates::kCrop) return false;
  const Values& operands = resized->producer->inputs;
  const bool has_large_scale = operands[1]->constant && TensorRef(*operands[1]->constant).get<double>(0) >= 2;
  return has_large_scale || less_equal(2 * operands[0]->dim(op.axis), resized->dim(op.axis)) == 1;
}

// The resizes that lead from `coarse` to `resized`, done to `mixed` instead.
Value* resize_alike(Builder& b, const Value* resized, const Value* coarse, Value* mixed, const Shape& shape) {
  const Node& node = *resized->producer;
  if (const Value* earlier = node.inputs[0]; earlier != coarse) {
    Shape between = earlier->shape();
    between.back() = shape.back();
    mixed = resize_alike(b, earlier, coarse, mixed, between);
  }
  b.set_origin(node.origin);
  return b.add(std::static_pointer_cast<const Operator>(node.op), {mixed, node.inputs[1]}, mixed->dtype(), shape);
}

Value* split_conv(Builder& b, const Node& node, const Node& join) {
  static const Pattern coarse;
  static const Pattern upsampled = pattern::behind(pattern::op<Resize>().used_once().where(enlarges_image), coarse);
  const auto op = std::static_pointer_cast<const Conv>(node.op);
  const Shape& shape = node.output()->shape();
  Value* weights = node.inputs[1];
  Dim first = 0;
  for (size_t i = 0; i < join.inputs.size(); first = first + join.inputs[i++]->dim(-1)) {
    const Value* part = join.inputs[i];
    Value* small = upsampled.match(part)[coarse];
    const Dim channels = part->dim(-1);
    // With more filters than this, resizing and adding them costs about what is saved.
    if (small == part || !channels.is_constant() || less_equal(shape.back(), 2 * channels) != 1) continue;
    if (!first.is_constant()) return nullptr;

    Values others = join.inputs;
    others.erase(others.begin() + static_cast<int64_t>(i));
    const Dim end = first + channels;
    Values operands = node.inputs;
    operands[0] = concat(b, others, -1);
    operands[1] =
        concat(b, {slice_axis(b, weights, -1, 0, first), slice_axis(b, weights, -1, end, weights->dim(-1) - end)}, -1);
    Value* mixed = conv(b, small, slice_axis(b, weights, -1, first, channels), nullptr, op->window);
    Value* enlarged = resize_alike(b, part, small, mixed, shape);
    b.set_origin(node.origin);
    return add(b, b.add(op, operands, node.output()->dtype(), shape), enlarged);
  }
  return nullptr;
}

}  // namespace

void split_upsampled_convs(Graph& graph, const MemoryBudget& memory) {
  using namespace pattern;
  static const Pattern joined = op<Concat>().used_once().where(
      [](const Value* value) { return value->made_by<Concat>()->axis == value->rank() - 1; });
  static const Pattern mixed =
      op<Conv>({joined, constant().used_once(), rest()}, mixes_channels_alone).where(is_full_float);
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return mixed.apply(node.output(), [&](const Match& m) { return split_conv(b, node, m.node(joined)); });
  });
}

}  // namespace redpoll
