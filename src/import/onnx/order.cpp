#include <unordered_map>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "import/onnx/proto.hpp"

namespace redpoll::onnx {
namespace {

class Sorter {
 public:
  explicit Sorter(GraphProto& graph) : graph_(graph), needs_(graph.nodes.size()), states_(graph.nodes.size()) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string& name : graph.nodes[i]->outputs) {
        validate(name.empty() || producers_.emplace(name, i).second, "two nodes define the value '{}'", name);
      }
    }
  }

  std::set<std::string> run() && {
    std::vector<size_t> pending;
    for (const DeclaredType& output : graph_.outputs) read(output.info.name, pending);
    while (!pending.empty()) {
      const size_t index = pending.back();
      pending.pop_back();
      if (std::exchange(states_[index], State::kNeeded) == State::kNeeded) continue;
      find_needs(index);
      pending.insert(pending.end(), needs_[index].begin(), needs_[index].end());
    }
    // The file's own order stays wherever it is valid.
    for (size_t i = 0; i < states_.size(); ++i) place(i);
    graph_.nodes = std::move(sorted_);
    std::erase_if(graph_.initializers, [&](const auto& entry) { return unproduced_.erase(entry.first) == 0; });
    return std::move(unproduced_);
  }

 private:
  enum class State { kUnneeded, kNeeded, kWaiting, kPlaced };

  void read(const std::string& name, std::vector<size_t>& producers) {
    if (const auto found = producers_.find(name); found != producers_.end()) {
      producers.push_back(found->second);
    } else if (!name.empty()) {
      unproduced_.insert(name);
    }
  }

  void find_needs(size_t index) {
    NodeProto& node = *graph_.nodes[index];
    std::set<std::string> captures;
    for (const auto& [name, attribute] : node.attributes) {
      if (!attribute.graph) continue;
      std::set<std::string> outer = order_nodes(*attribute.graph);
      for (const DeclaredType& input : attribute.graph->inputs) outer.erase(input.info.name);
      captures.merge(outer);
    }
    for (const std::string& name : captures) count_structure(sizeof(std::string) + name.size());
    node.captures.assign(captures.begin(), captures.end());
    for (const std::string& name : node.inputs) read(name, needs_[index]);
    for (const std::string& name : node.captures) read(name, needs_[index]);
  }

  // Depth first, with a stack of its own, because a chain of nodes can be longer than the call stack allows.
  void place(size_t first) {
    if (states_[first] != State::kNeeded) return;
    for (std::vector<size_t> path{first}; !path.empty();) {
      const size_t index = path.back();
      states_[index] = State::kWaiting;
      if (needs_[index].empty()) {
        states_[index] = State::kPlaced;
        sorted_.push_back(graph_.nodes[index]);
        path.pop_back();
        continue;
      }
      const size_t next = needs_[index].back();
      needs_[index].pop_back();
      validate(states_[next] != State::kWaiting, "the node '{}' depends on its own result", graph_.nodes[next]->name);
      if (states_[next] == State::kNeeded) path.push_back(next);
    }
  }

  GraphProto& graph_;
  std::unordered_map<std::string, size_t> producers_;
  std::vector<std::vector<size_t>> needs_;
  std::vector<State> states_;
  std::vector<std::shared_ptr<NodeProto>> sorted_;
  std::set<std::string> unproduced_;
};

}  // namespace

std::set<std::string> order_nodes(GraphProto& graph) { return Sorter(graph).run(); }

}  // namespace redpoll::onnx
