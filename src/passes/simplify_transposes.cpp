#include <map>

#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {

void simplify_transposes(Graph& graph, const MemoryBudget& memory) {
  std::map<std::pair<const Value*, Permutation>, Value*> seen;
  rewrite(graph, memory, [&](Builder& b, const Node& node) -> Value* {
    const auto* op = node.as<Transpose>();
    if (op == nullptr && node.as<Reshape>() == nullptr) return nullptr;
    Value* x = node.inputs[0];
    if (op == nullptr || keeps_order(op->permutation, x->shape())) return reshape(b, x, node.output()->shape());
    Value*& first = seen[{x, op->permutation}];
    if (first == nullptr || first->producer->erased) first = node.output();
    return first;
  });
}

}  // namespace redpoll
