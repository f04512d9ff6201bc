#include "passes/partition.hpp"

#include <unordered_map>

namespace redpoll {

// The host has the even turns and the device the odd ones. Each node takes the first turn of its side at which its
// inputs are ready, so no order has fewer turns. Any later node may mention a symbol, so none passes one that binds.
std::vector<std::vector<Node*>> partition(Graph& graph, FunctionRef<bool(const Node&)> is_on_device) {
  std::unordered_map<const Node*, size_t> turns;
  std::vector<std::vector<Node*>> runs;
  size_t earliest = 0;
  for (Node& node : graph.nodes()) {
    size_t turn = earliest;
    for (const Value* input : node.inputs) {
      if (input->producer != nullptr) turn = std::max(turn, turns.at(input->producer));
    }
    const bool is_device = is_on_device(node);
    if (is_device != (turn % 2 == 1)) ++turn;
    turns[&node] = turn;
    if (node.binds_symbols) earliest = turn;
    if (!is_device) continue;
    runs.resize(std::max(runs.size(), turn / 2 + 1));
    runs[turn / 2].push_back(&node);
  }
  graph.nodes().sort([&](const Node& x, const Node& y) { return turns.at(&x) < turns.at(&y); });
  return runs;
}

}  // namespace redpoll
