#include <map>

#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {

namespace {

// Two transposes are one, if the reshape between them only joins axes.
Value* join_transposes(Builder& b, const Value* out) {
  static const Pattern inner = pattern::op<Transpose>().used_once(), joined = pattern::op<Reshape>({inner}).used_once();
  static const Pattern outer = pattern::op<Transpose>({joined});
  const Match m = outer.match(out);
  if (!m) return nullptr;
  std::vector<Permutation> parts;
  int next = 0;
  for (const Dim& extent : m[joined]->shape()) {
    parts.emplace_back();
    for (Dim covered = 1; covered != extent; covered = covered * m[inner]->dim(next++)) {
      if (next == m[inner]->rank()) return nullptr;
      parts.back().push_back(next);
    }
  }
  Permutation order;
  for (const int axis : m.op<Transpose>(outer).permutation)
    order.insert(order.end(), parts[axis].begin(), parts[axis].end());
  while (next < m[inner]->rank()) order.push_back(next++);
  return reshape(b, transpose(b, m[inner], order), out->shape());
}

}  // namespace

void simplify_transposes(Graph& graph, const MemoryBudget& memory) {
  std::map<std::pair<const Value*, Permutation>, Value*> seen;
  rewrite(graph, memory, [&](Builder& b, const Node& node) -> Value* {
    const auto* op = node.as<Transpose>();
    if (op == nullptr && node.as<Reshape>() == nullptr) return nullptr;
    Value* x = node.inputs[0];
    if (op == nullptr || keeps_order(op->permutation, x->shape())) return reshape(b, x, node.output()->shape());
    if (Value* joined = join_transposes(b, node.output())) return joined;
    Value*& first = seen[{x, op->permutation}];
    if (first == nullptr || first->producer->erased) first = node.output();
    return first;
  });
}

}  // namespace redpoll
