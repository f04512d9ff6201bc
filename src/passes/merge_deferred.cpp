#include <algorithm>
#include <map>

#include "ops/builder/deferred.hpp"
#include "passes/passes.hpp"

namespace redpoll {
namespace {

// One of the merged nodes. Values are numbered: first the inputs of the whole, then each member's outputs in turn.
struct Member {
  Recipe recipe;
  OriginPtr origin;
  std::vector<size_t> inputs;
  size_t output_count;
};

Values replay(Builder& b, Values values, const std::vector<Member>& members, const std::vector<size_t>& results) {
  const auto look_up = [&](const std::vector<size_t>& numbers) {
    Values found;
    for (const size_t number : numbers) found.push_back(values[number]);
    return found;
  };
  for (const Member& member : members) {
    b.set_origin(member.origin);
    try {
      const Values outputs = lower(b, look_up(member.inputs), member.output_count, member.recipe);
      values.insert(values.end(), outputs.begin(), outputs.end());
    } catch (const Error&) {
      rethrow_with_context(to_string(*member.origin));
    }
  }
  return look_up(results);
}

}  // namespace

// Whatever reads a Deferred node's output is itself deferred, so together they can move to the end of the graph.
void merge_deferred(Graph& graph) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    if (!node.erased && node.as<Deferred>() != nullptr) nodes.push_back(&node);
  }
  if (nodes.empty()) return;

  std::map<const Value*, size_t> numbers;
  Values inputs;
  std::vector<Deferred::Need> needs;
  for (const Node* node : nodes) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i]->made_by<Deferred>() != nullptr) continue;
      const auto [entry, is_new] = numbers.try_emplace(node->inputs[i], inputs.size());
      if (is_new) {
        inputs.push_back(node->inputs[i]);
        needs.push_back(Deferred::Need::kRank);
      }
      needs[entry->second] = std::max(needs[entry->second], node->as<Deferred>()->needs[i]);
    }
  }

  std::vector<Member> members;
  Values outputs;
  std::vector<size_t> results;
  for (const Node* node : nodes) {
    Member& member = members.emplace_back(Member{node->as<Deferred>()->recipe, node->origin, {}, node->outputs.size()});
    for (const Value* input : node->inputs) member.inputs.push_back(numbers.at(input));
    for (Value* output : node->outputs) {
      const size_t number = numbers.emplace(output, numbers.size()).first->second;
      if (!output->is_output) continue;
      outputs.push_back(output);
      results.push_back(number);
    }
  }

  auto merged =
      std::make_shared<Deferred>([members = std::move(members), results](
                                     Builder& b, const Values& given) { return replay(b, given, members, results); },
                                 std::move(needs));
  const Node& whole =
      graph.insert(graph.nodes().end(), std::move(merged), inputs, std::vector<Type>(outputs.size()), nodes[0]->origin);
  for (size_t i = 0; i < outputs.size(); ++i) graph.replace(outputs[i], whole.outputs[i]);
  graph.sweep();
}

}  // namespace redpoll
