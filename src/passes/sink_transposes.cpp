// Each rule turns op(transpose(x)) into transpose(op'(x)).
#include <algorithm>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/resize.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/raise_group_norm.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

// The operator that does to x what `node` does to x transposed by `order`, or null.
std::shared_ptr<const Operator> before_transpose(const Node& node, const Permutation& order) {
  const Permutation back = inverse(order);
  if (auto op = std::dynamic_pointer_cast<const Elementwise>(node.op)) return op;
  if (const auto* op = node.as<Concat>()) return std::make_shared<Concat>(order[op->axis]);
  if (const auto* op = node.as<Pad>()) return std::make_shared<Pad>(op->mode, permuted(op->before, back));
  if (const auto* op = node.as<Slice>())
    return std::make_shared<Slice>(permuted(op->begin, back), permuted(op->step, back));
  if (const auto* op = node.as<Resize>()) return std::make_shared<Resize>(order[op->axis], op->how);
  if (const auto* op = node.as<Reduce>()) {
    AxisSet axes;
    for (size_t axis = 0; axis < order.size(); ++axis) axes[order[axis]] = op->axes[axis];
    return std::make_shared<Reduce>(op->kind, axes);
  }
  if (const auto* op = node.as<Softmax>(); op != nullptr && order[op->axis] == std::ssize(order) - 1) {
    return std::make_shared<Softmax>(order[op->axis], op->logarithmic);
  }
  return nullptr;
}

// Whether transposing this operand by `back` adds no real work.
bool is_cheap_to_transpose(const Value* operand, const Permutation& back, const Value* result) {
  if (operand->constant) return true;
  Shape shape = operand->shape();
  shape.insert(shape.begin(), back.size() - shape.size(), 1);
  if (keeps_order(back, shape)) return true;
  for (int axis = 0; axis < result->rank(); ++axis) {
    if (shape[axis] == 1 && result->dim(axis) != 1) return true;  // It is broadcast, so much smaller than the result.
  }
  if (operand->rank() != result->rank()) return false;
  if (const auto* earlier = operand->made_by<Transpose>()) {
    if (keeps_order(permuted(earlier->permutation, back), operand->producer->inputs[0]->shape())) return true;
  }
  return std::ranges::any_of(operand->users, [&](const Node* user) {
    return user->as<Transpose>() != nullptr && user->as<Transpose>()->permutation == back;
  });
}

Value* sink_through(Builder& b, const Node& node, const Permutation& order) {
  const Value* out = node.output();
  auto op = before_transpose(node, order);
  if (op == nullptr) return nullptr;
  const Permutation back = inverse(order);
  Values operands = node.inputs;
  const auto laid_out = std::span(operands).first(node.as<Resize>() != nullptr ? 1 : operands.size());
  if (!std::ranges::all_of(laid_out, [&](const Value* x) { return is_cheap_to_transpose(x, back, out); }))
    return nullptr;
  for (Value*& x : laid_out) x = x->rank() == 0 ? x : transpose(b, raise_rank(b, x, out->rank()), back);
  return transpose(b, b.add(std::move(op), operands, out->dtype(), permuted(out->shape(), back)), order);
}

// Some axes of a reshape's operand and the axes of its result that hold the same elements.
struct Group {
  std::vector<int> from;  // Without those of extent 1.
  std::vector<int> to;
};

// Cuts both shapes wherever the extents so far have the same product.
std::vector<Group> group_axes(const Shape& from, const Shape& to) {
  std::vector<Group> groups(1);
  int next = 0;
  for (; next < std::ssize(to) && to[next] == 1; ++next) groups.back().to.push_back(next);
  groups.emplace_back();
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1) continue;
    groups.back().from.push_back(axis);
    const Dim so_far = product(std::span(from).first(axis + 1));
    for (int end = next + 1; end <= std::ssize(to); ++end) {
      if (product(std::span(to).first(end)) != so_far) continue;
      while (next < end) groups.back().to.push_back(next++);
      groups.emplace_back();
      break;
    }
  }
  if (groups.back().from.empty()) groups.pop_back();
  while (next < std::ssize(to)) groups.back().to.push_back(next++);
  return groups;
}

// A reshape that only splits and joins axes which are neighbours before the transpose can go first.
Value* sink_through_reshape(Builder& b, const Value* transposed, const Shape& shape) {
  const Permutation& order = transposed->made_by<Transpose>()->permutation;
  Value* x = transposed->producer->inputs[0];
  if (product(x->shape()) == 0) return nullptr;
  std::vector<Group> groups = group_axes(transposed->shape(), shape);
  const auto source_axis = [&](const Group& group) { return group.from.empty() ? -1 : order[group.from[0]]; };
  std::ranges::stable_sort(groups, {}, source_axis);

  std::vector<int> source_axes;
  Permutation result_axes;
  for (const Group& group : groups) {
    for (const int axis : group.from) source_axes.push_back(order[axis]);
    result_axes.insert(result_axes.end(), group.to.begin(), group.to.end());
  }
  if (!std::ranges::is_sorted(source_axes)) return nullptr;
  return transpose(b, reshape(b, x, permuted(shape, result_axes)), inverse(result_axes));
}

Value* sink(Builder& b, const Node& node) {
  if (!node.output()->type.is_ranked_tensor()) return nullptr;
  if (Value* raised = raise_group_norm(b, node)) return raised;
  static const Pattern transposed = pattern::op<Transpose>();
  static const Pattern twice_reshaped = pattern::op<Reshape>({pattern::op<Reshape>({transposed})});
  if (const Match m = twice_reshaped.match(node.output())) {
    Value* sunk = m[transposed]->shape() != node.output()->shape()
                      ? sink_through_reshape(b, m[transposed], node.output()->shape())
                      : nullptr;
    return sunk != nullptr ? sunk : reshape(b, m[transposed], node.output()->shape());
  }
  // Operands that are really reordered choose the layout first.
  for (const bool moves_bytes : {true, false}) {
    for (Value* input : node.inputs) {
      const auto* earlier = input->made_by<Transpose>();
      if (earlier == nullptr) continue;
      if (const auto* op = node.as<Transpose>()) return transpose(b, input, op->permutation);
      if (node.as<Reshape>() != nullptr) return sink_through_reshape(b, input, node.output()->shape());
      if (keeps_order(earlier->permutation, input->producer->inputs[0]->shape()) == moves_bytes) continue;
      return input->rank() == node.output()->rank() ? sink_through(b, node, earlier->permutation) : nullptr;
    }
  }
  return nullptr;
}

}  // namespace

void sink_transposes(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) { return sink(b, node); });
}

}  // namespace redpoll
