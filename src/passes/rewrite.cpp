#include "passes/rewrite.hpp"

namespace redpoll {

namespace {

bool only_moves(const Node& node) {
  const auto* op = dynamic_cast<const Operator*>(node.op.get());
  return op != nullptr && op->moves(0);
}

// Transposes travel through the whole graph, so they neither give nor take names.
void credit(Node* heir, const std::vector<const Node*>& erased) {
  constexpr size_t kMaxNames = 32;
  if (heir == nullptr || only_moves(*heir)) return;
  for (const Node* node : erased) {
    if (only_moves(*node)) continue;
    if (heir->note.empty()) heir->note = node->note;
    std::vector<OriginPtr>& names = heir->absorbed;
    if (names.size() >= kMaxNames) continue;
    int64_t added = 0;
    const auto add = [&](const OriginPtr& name) {
      if (name != heir->origin && std::ranges::count(names, name) == 0) names.insert(names.begin() + added++, name);
    };
    add(node->origin);
    std::ranges::for_each(node->absorbed, add);
  }
}

}  // namespace

void rewrite(Graph& graph, const MemoryBudget& memory, Rule rule) {
  Builder builder(graph, memory, Builder::Folding::kAll);
  const size_t nodes_before = graph.nodes().size();
  bool has_replaced = false;
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (node->erased || node->outputs.size() != 1) continue;
    builder.move_to(node);
    builder.set_origin(node->origin);
    try {
      if (Value* replacement = rule(builder, *node)) {
        credit(replacement->producer, graph.replace(node->output(), replacement));
        has_replaced = true;
      }
    } catch (const Error&) {
      rethrow_with_context(to_string(*node->origin));
    }
  }
  if (has_replaced || graph.nodes().size() != nodes_before) graph.sweep();
}

bool is_full_float(const Value* value) {
  return value->type.is_ranked_tensor() && (value->dtype() == DType::kFloat32 || value->dtype() == DType::kFloat64);
}

}  // namespace redpoll
