#include "passes/rewrite.hpp"

#include "ops/elementwise.hpp"

namespace redpoll {

void rewrite(Graph& graph, const MemoryBudget& memory, Rule rule) {
  Builder builder(graph, memory, Builder::Folding::kAll);
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (node->erased || node->outputs.size() != 1) continue;
    builder.move_to(node);
    builder.set_origin(node->origin);
    try {
      if (Value* replacement = rule(builder, *node)) graph.replace(node->output(), replacement);
    } catch (const Error&) {
      rethrow_with_context(to_string(*node->origin));
    }
  }
  graph.sweep();
}

std::optional<std::pair<Value*, Value*>> match_binary(const Value* value, BinaryKind kind) {
  const auto* op = value->made_by<Binary>();
  if (op == nullptr || op->kind != kind) return std::nullopt;
  return std::pair(value->producer->inputs[0], value->producer->inputs[1]);
}

Value* match_unary(const Value* value, UnaryKind kind) {
  const auto* op = value->made_by<Unary>();
  return op != nullptr && op->function.kind == kind ? value->producer->inputs[0] : nullptr;
}

bool is_full_float(const Value* value) {
  return value->type.is_ranked_tensor() && (value->dtype() == DType::kFloat32 || value->dtype() == DType::kFloat64);
}

}  // namespace redpoll
