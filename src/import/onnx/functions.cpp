#include "base/allowance.hpp"
#include "base/error.hpp"
#include "import/onnx/proto.hpp"

namespace redpoll::onnx {
namespace {

// Functions that each call the next twice double the graph at every level, so every copy is paid for.
void count_copy(const std::string& name) { count_structure(sizeof(std::string) + name.size()); }

void count_copy(const DeclaredType& type) {
  count_structure(sizeof type + type.info.name.size());
  for (const Dimension& dimension : type.info.shape.value_or(std::vector<Dimension>())) {
    count_copy(std::holds_alternative<std::string>(dimension) ? std::get<std::string>(dimension) : "");
  }
}

void count_copy(const Attribute& attribute) {
  count_structure(sizeof attribute + attribute.text.size() + attribute.reference.size());
  count_structure<int64_t>(attribute.integers.size() + attribute.reals.size());
  for (const std::string& item : attribute.texts) count_copy(item);
  if (attribute.type) count_copy(*attribute.type);
}

void count_copy(const Attributes& attributes) {
  for (const auto& [name, attribute] : attributes) {
    count_copy(name);
    count_copy(attribute);
  }
}

void count_copy(const NodeProto& node) {
  count_structure(sizeof node + node.name.size() + node.op.size() + node.domain.size() + node.overload.size());
  for (const std::string& name : node.inputs) count_copy(name);
  for (const std::string& name : node.outputs) count_copy(name);
  count_copy(node.attributes);
}

// Without its nodes.
void count_copy(const GraphProto& graph) {
  for (const DeclaredType& type : graph.inputs) count_copy(type);
  for (const DeclaredType& type : graph.outputs) count_copy(type);
  for (const DeclaredType& type : graph.defaults) count_copy(type);
  for (const auto& [name, stored] : graph.initializers) count_structure(kBytesPerListedTensor + name.size());
}

// The model itself, or one call of a function.
struct Frame {
  std::string rename(const std::string& name) const {
    const auto found = arguments.find(name);
    if (found != arguments.end()) {
      count_copy(found->second);
      return found->second;
    }
    return name.empty() ? name : prefix + name;
  }

  const Opsets& opsets;
  std::string prefix;  // Keeps the names inside a call apart from all others.
  std::string caller;
  std::map<std::string, std::string> arguments;
  Attributes attributes;
};

class Inliner {
 public:
  explicit Inliner(const ModelProto& model) : model_(model) {}

  GraphProto expand(const GraphProto& graph, const Frame& frame, int depth) {
    count_copy(graph);
    GraphProto result{.inputs = graph.inputs, .outputs = graph.outputs, .defaults = graph.defaults};
    for (DeclaredType& input : result.inputs) input.info.name = frame.rename(input.info.name);
    for (DeclaredType& output : result.outputs) output.info.name = frame.rename(output.info.name);
    for (const auto& [name, tensor] : graph.initializers) result.initializers[frame.rename(name)] = tensor;
    for (const auto& node : graph.nodes) add(*node, frame, depth, result);
    return result;
  }

 private:
  std::shared_ptr<NodeProto> copy(const NodeProto& node, int depth) {
    if (depth > kMaxNesting) fail<LimitError>("functions and subgraphs nest more than {} deep", kMaxNesting);
    if (++nodes_ > kMaxNodes) fail<LimitError>("the model has more than {} nodes", kMaxNodes);
    count_copy(node);
    return std::make_shared<NodeProto>(node);
  }

  // A graph that a call hands to its function counts wherever it is used.
  void unshare(std::shared_ptr<GraphProto>& graph, int depth) {
    if (!graph) return;
    count_copy(*graph);
    graph = std::make_shared<GraphProto>(*graph);
    for (std::shared_ptr<NodeProto>& node : graph->nodes) {
      node = copy(*node, depth);
      for (auto& [name, attribute] : node->attributes) unshare(attribute.graph, depth + 1);
    }
  }

  void add(const NodeProto& original, const Frame& frame, int depth, GraphProto& graph) {
    std::shared_ptr<NodeProto> node = copy(original, depth);
    count_structure(frame.caller.size());
    node->name = frame.caller + node->name;
    for (std::string& name : node->inputs) name = frame.rename(name);
    for (std::string& name : node->outputs) name = frame.rename(name);
    for (const auto& [name, attribute] : original.attributes) {
      if (attribute.graph)
        node->attributes[name].graph = std::make_shared<GraphProto>(expand(*attribute.graph, frame, depth + 1));
      if (attribute.reference.empty()) continue;
      node->attributes.erase(name);
      if (const auto given = frame.attributes.find(attribute.reference); given != frame.attributes.end()) {
        count_copy(given->second);
        unshare((node->attributes[name] = given->second).graph, depth + 1);
      }
    }
    for (const Opsets* opsets : {&model_.opsets, &frame.opsets}) {
      if (opsets->contains(node->domain)) node->version = opsets->at(node->domain);
    }
    const auto function = model_.functions.find({node->op, node->overload});
    if (node->custom || function == model_.functions.end()) return graph.nodes.push_back(std::move(node));
    call(function->second, *node, depth + 1, graph);
  }

  void call(const FunctionProto& function, const NodeProto& site, int depth, GraphProto& graph) {
    const GraphProto& body = function.body;
    validate(site.inputs.size() <= body.inputs.size() && site.outputs.size() <= body.outputs.size(),
             "{} node '{}' has more inputs or outputs than its function", site.op, site.name);
    count_copy(function.defaults);
    count_copy(body);
    Frame frame{function.opsets, text("call{}/", nodes_), site.name + "/", {}, site.attributes};
    frame.attributes.insert(function.defaults.begin(), function.defaults.end());
    for (size_t i = 0; i < body.inputs.size(); ++i)
      frame.arguments[body.inputs[i].info.name] = i < site.inputs.size() ? site.inputs[i] : "";
    for (const auto& node : body.nodes) add(*node, frame, depth, graph);
    for (size_t i = 0; i < site.outputs.size(); ++i) {
      count_structure(sizeof site + site.name.size());
      graph.nodes.push_back(std::make_shared<NodeProto>(NodeProto{.name = site.name,
                                                                  .op = "Identity",
                                                                  .version = kInt64Max,
                                                                  .inputs = {frame.rename(body.outputs[i].info.name)},
                                                                  .outputs = {site.outputs[i]}}));
    }
  }

  const ModelProto& model_;
  int64_t nodes_ = 0;
};

}  // namespace

void inline_functions(ModelProto& model) {
  model.graph = Inliner(model).expand(model.graph, {model.opsets}, 0);
  model.functions.clear();
}

}  // namespace redpoll::onnx
