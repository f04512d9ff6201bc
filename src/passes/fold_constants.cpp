#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {

Value* fold_constant(Builder& b, const Node& node) {
  const Value* out = node.output();
  if (!std::ranges::all_of(node.inputs, [](const Value* x) { return x->constant.has_value(); }) ||
      !b.would_fold(*node.op, node.inputs, node.output_types()))
    return nullptr;
  if (node.as<Reshape>() != nullptr) return reshape(b, node.inputs[0], out->shape());  // This shares the bytes.
  return b.add(std::static_pointer_cast<const Operator>(node.op), node.inputs, out->dtype(), out->shape());
}

void fold_constants(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) { return fold_constant(b, node); });
}

}  // namespace redpoll
