#include "import/custom_operators.hpp"
#include "import/graph_lowering.hpp"
#include "import/onnx/custom.hpp"
#include "import/onnx/operation.hpp"
#include "import/onnx/operators/tables.hpp"

namespace redpoll::onnx {
namespace {

// Such a file does not say how many channels are in a block: it is as many as the saving processor's vectors hold.
constexpr std::string_view kBlockedLayout =
    "the operators of com.microsoft.nchwc, which fit only the processor that saved the file (save it at ONNX Runtime's "
    "level ORT_ENABLE_EXTENDED)";

bool knows_attribute(const OperatorEntry& entry, const std::string& name) {
  // Tools leave notes of their own under names that start with an underscore, and `consumed_inputs` of the oldest
  // operator sets only says which buffers may be overwritten.
  return name.starts_with('_') || name == "consumed_inputs" ||
         text(" {} ", entry.attributes).find(text(" {} ", name)) != std::string::npos;
}

Value* look_up(const Scope& scope, const std::string& name) {
  const auto found = scope.find(name);
  validate(found != scope.end(), "nothing defines the value '{}'", name);
  return found->second;
}

// One value for each of the node's outputs.
Values fitted(Builder& b, const NodeProto& node, Values results) {
  results.resize(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i].empty()) results[i] = b.from_dim(0);
    validate(results[i] != nullptr, "the operator has no output {}", i);
  }
  return results;
}

Recipe recipe_of(std::shared_ptr<const NodeProto> node, Lowering lowering) {
  return [node = std::move(node), lowering](Builder& b, const Values& operands) {
    return fitted(b, *node, lowering(b, Operation(node, operands)));
  };
}

Values lower_node(Builder& b, const std::shared_ptr<NodeProto>& node, const Scope& scope, const Override& special) {
  const auto entry = operator_table().find(node->op);
  if (entry == operator_table().end() && !node->custom) return {};
  Values operands;
  for (const std::string& name : node->inputs) {
    if (!name.empty()) operands.push_back(look_up(scope, name));
  }
  for (const std::string& name : node->captures) operands.push_back(look_up(scope, name));
  if (special && std::ranges::all_of(operands, [](const Value* x) { return x->type.is_ranked_tensor(); })) {
    Values results = special(*node, Operation(node, operands));
    if (!results.empty()) return fitted(b, *node, std::move(results));
  }
  return lower(b, operands, node->outputs.size(), recipe_of(node, node->custom ? lower_custom : entry->second->lower));
}

// For a node whose operator is unknown.
std::set<std::string> refusal_of(const NodeProto& node) {
  if (node.domain == "com.microsoft.nchwc") return {std::string(kBlockedLayout)};
  return {"operator " + node.op, kCustomOperatorHint};
}

// Adds all that the graph and its subgraphs need and that can be seen to be absent without building them.
void find_missing(const GraphProto& graph, std::set<std::string>& missing) {
  const auto note = [&](const std::string& what) { return !what.empty() && missing.insert(what).second; };
  for (const DeclaredType& input : graph.inputs) note(input.missing);
  for (const auto& [name, stored] : graph.initializers) note(stored.missing);
  for (const auto& node : graph.nodes) {
    const auto entry = operator_table().find(node->op);
    const bool is_known = entry != operator_table().end() && !node->custom;
    if (!is_known && !node->custom) missing.merge(refusal_of(*node));
    validate(node->version > 0 || !node->domain.empty(),
             "the model does not say which operator set it uses; the file may be cut short");
    for (const auto& [name, attribute] : node->attributes) {
      if (is_known && !knows_attribute(*entry->second, name)) note(text("attribute {} of {}", name, node->op));
      if (attribute.tensor) note(attribute.tensor->missing);
      if (attribute.type) note(attribute.type->missing);
      if (attribute.graph) find_missing(*attribute.graph, missing);
    }
  }
}

}  // namespace

const std::map<std::string_view, const OperatorEntry*>& operator_table() {
  static const auto table = [] {
    std::map<std::string_view, const OperatorEntry*> entries;
    for (const auto family : kFamilies) {
      for (const OperatorEntry& entry : family()) entries[entry.name] = &entry;
    }
    return entries;
  }();
  return table;
}

Values lower_graph(Builder& b, const GraphProto& graph, Scope scope, const Override& special) {
  for (const auto& [name, stored] : graph.initializers) scope[name] = b.constant(stored.tensor);
  GraphLowering lowering(b);
  for (const auto& node : graph.nodes) {
    const Values results =
        lowering.add({node->op, node->name}, node->outputs.size(), [&] { return lower_node(b, node, scope, special); });
    for (size_t i = 0; i < results.size(); ++i) scope[node->outputs[i]] = results[i];
  }
  lowering.finish();
  Values outputs;
  for (const DeclaredType& output : graph.outputs) outputs.push_back(look_up(scope, output.info.name));
  return outputs;
}

Values lower_model(Builder& b, const GraphProto& graph, Scope scope, const Override& special) {
  std::set<std::string> missing;
  find_missing(graph, missing);
  Values outputs;
  try {
    outputs = lower_graph(b, graph, std::move(scope), special);
  } catch (const UnsupportedError& error) {
    missing.insert(error.what());
  } catch (const Error&) {
    if (missing.empty()) throw;  // Otherwise this may only be a consequence.
  }
  refuse_missing(missing);
  return outputs;
}

}  // namespace redpoll::onnx
