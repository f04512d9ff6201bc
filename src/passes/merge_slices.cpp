#include <algorithm>

#include "ops/core/movement.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

Pattern dense_slice(const Pattern& x) {
  return pattern::op<Slice>(
      {x}, [](const Slice& op) { return std::ranges::all_of(op.step, [](const Dim& step) { return step == 1; }); });
}

// One slice for two, if the second starts where the first ends along `axis`. Otherwise null.
Value* merged_slice(Builder& b, const Value* first, const Value* second, int axis) {
  static const Pattern whole, piece = dense_slice(whole);
  const Match left = piece.match(first);
  const Match right = piece.match(second);
  if (!left || !right || left[whole] != right[whole]) return nullptr;
  const Shape& begin = left.op<Slice>(piece).begin;
  Shape end = begin;
  end[axis] = end[axis] + first->dim(axis);
  if (end != right.op<Slice>(piece).begin) return nullptr;
  Shape shape = first->shape();
  shape[axis] = shape[axis] + second->dim(axis);
  if (shape == left[whole]->shape()) return left[whole];
  // A new slice beside one that stays would copy more than before.
  if (first->users.size() > 1 || second->users.size() > 1) return nullptr;
  return b.add(std::static_pointer_cast<const Operator>(first->producer->op), {left[whole]}, first->dtype(), shape);
}

}  // namespace

void merge_slices(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const auto* op = node.as<Concat>();
    if (op == nullptr) return nullptr;
    Values parts;
    for (Value* part : node.inputs) {
      Value* merged = parts.empty() ? nullptr : merged_slice(b, parts.back(), part, op->axis);
      if (merged != nullptr) parts.pop_back();
      parts.push_back(merged != nullptr ? merged : part);
    }
    const Value* out = node.output();
    if (parts.size() == node.inputs.size()) return nullptr;
    if (parts.size() == 1) return parts[0]->shape() == out->shape() ? parts[0] : nullptr;
    return b.add(std::static_pointer_cast<const Operator>(node.op), parts, out->dtype(), out->shape());
  });
}

}  // namespace redpoll
