#include "passes/quantized.hpp"

#include <cstring>

#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

bool varies_along(const TensorRef& tensor, int axis) {
  const AxisSplit split(tensor.shape, axis);
  const int64_t bytes = split.inner * tensor.element_size();
  // A run is the same all along if it equals itself moved by one place.
  for (int64_t run = 0; run < split.outer; ++run) {
    const std::byte* own = tensor.as<std::byte>() + run * split.length * bytes;
    if (std::memcmp(own, own + bytes, (split.length - 1) * bytes) != 0) return true;
  }
  return false;
}

// The node's operator on another first operand. A Pad fills with `filler`, or with the edge if that is null.
Value* redo(Builder& b, const Node& node, Value* first, Value* filler) {
  const Shape& shape = node.output()->shape();
  if (node.as<Reshape>() != nullptr) return reshape(b, first, shape);
  if (const auto* op = node.as<Transpose>()) return transpose(b, first, op->permutation);
  auto op = std::static_pointer_cast<const Operator>(node.op);
  Values operands = node.inputs;
  operands[0] = first;
  if (const auto* padding = node.as<Pad>()) {
    operands[1] = filler != nullptr ? reshape(b, filler, {}) : b.scalar(first->dtype(), 0);
    if (filler == nullptr && padding->mode == PadMode::kConstant)
      op = std::make_shared<Pad>(PadMode::kEdge, padding->before);
  }
  return b.add(std::move(op), operands, first->dtype(), shape);
}

// Scales or zero points of weights, moved as the weights are.
Value* follow(Builder& b, const Node& node, Value* parameter) {
  if (parameter == nullptr) return nullptr;
  parameter = shrink(b, parameter);
  if (parameter->rank() == 0) return parameter;
  const Shape& shape = node.inputs[0]->shape();
  parameter = node.as<Transpose>() != nullptr ? raise_rank(b, parameter, node.output()->rank())
                                              : broadcast_to(b, parameter, shape);
  return shrink(b, redo(b, node, parameter, nullptr));
}

Value* join_stored(Builder& b, const Node& node, const Stored& first) {
  Values parts;
  for (const Value* input : node.inputs) {
    const auto part = match_stored(input);
    if (!part || !part->is_uniform() || part->integers->dtype() != first.integers->dtype()) return nullptr;
    if (known_scalar(part->scale) != known_scalar(first.scale) || known_scalar(part->zero) != known_scalar(first.zero))
      return nullptr;
    parts.push_back(part->integers);
  }
  return rebuild(b, {concat(b, parts, node.as<Concat>()->axis), first.zero, first.scale});
}

}  // namespace

bool Stored::is_uniform() const { return scale != nullptr && known_scalar(scale) > 0 && known_scalar(zero); }

std::optional<Stored> match_stored(const Value* value) {
  const auto* op = value->made_by<Dequantize>();
  if (op == nullptr || op->foldable) return std::nullopt;
  const Values& operands = value->producer->inputs;
  return Stored{operands[0], operands[1], operands.size() > 2 ? operands[2] : nullptr};
}

Pattern stored_pattern() {
  return pattern::op<Dequantize>({pattern::rest()}, [](const Dequantize& op) { return !op.foldable; });
}

Value* rebuild(Builder& b, const Stored& stored, DType dtype) {
  return stored.scale != nullptr ? dequantize(b, stored.integers, {stored.scale, stored.zero})
                                 : centered(b, stored.integers, stored.zero, dtype);
}

Value* shrink(Builder& b, Value* constant) {
  for (int axis = 0; constant->constant && axis < constant->rank(); ++axis) {
    if (constant->constant->size() > 1 && constant->dim(axis) != 1 &&
        !varies_along(TensorRef(*constant->constant), axis))
      constant = slice_axis(b, constant, axis, 0, 1);
  }
  return product(constant->shape()) == 1 ? reshape(b, constant, {}) : constant;
}

Value* along_only(Builder& b, Value* operand, const Value* x, int axis) {
  const Dim count = product(operand->shape());
  if (operand->rank() > x->rank()) return nullptr;
  if (count == 1) return reshape(b, operand, {});
  const int own = x->axis(axis) - (x->rank() - operand->rank());
  return own >= 0 && operand->dim(own) == count && count == x->dim(axis) ? reshape(b, operand, {count}) : nullptr;
}

Value* move_before_dequantize(Builder& b, const Node& node) {
  const auto* pooling = node.as<Pool>();
  const bool is_max_pool = pooling != nullptr && pooling->kind == PoolKind::kMax;
  const auto* op = dynamic_cast<const Operator*>(node.op.get());
  const auto stored = op != nullptr && (op->moves(0) || is_max_pool) ? match_stored(node.inputs[0]) : std::nullopt;
  if (!stored || node.as<Broadcast>() != nullptr || product(node.inputs[0]->shape()) == 0) return nullptr;
  if (node.as<Concat>() != nullptr) return join_stored(b, node, *stored);

  // Parameters that vary can follow constant weights, but not a choice of elements.
  const Values& operands = node.inputs[0]->producer->inputs;
  const bool has_scalars =
      std::ranges::all_of(std::span(operands).subspan(1), [](const Value* x) { return x->rank() == 0; });
  const bool is_weight = node.as<Gather>() == nullptr && b.would_fold(*op, operands, node.output_types());
  if (!stored->is_uniform() && (is_max_pool || !(has_scalars || is_weight))) return nullptr;
  Value* zero = follow(b, node, stored->zero);
  if (node.as<Pad>() != nullptr && (known_scalar(node.inputs[1]) != 0 || zero->rank() > 0)) return nullptr;
  return rebuild(b, {redo(b, node, stored->integers, zero), zero, follow(b, node, stored->scale)},
                 node.output()->dtype());
}

}  // namespace redpoll
