#include "import/onnx/import.hpp"

#include "import/onnx/decoder/import.hpp"
#include "import/onnx/operation.hpp"

namespace redpoll::onnx {
namespace {

void choose_outputs(GraphProto& graph, const std::vector<std::string>& names) {
  std::map<std::string, DeclaredType> known;
  for (const DeclaredType& declared : graph.outputs) known.emplace(declared.info.name, declared);
  for (const DeclaredType& declared : graph.inputs) known.emplace(declared.info.name, declared);
  for (const auto& [name, tensor] : graph.initializers) known.emplace(name, DeclaredType{{name}});
  for (const auto& node : graph.nodes) {
    for (const std::string& name : node->outputs) known.emplace(name, DeclaredType{{name}});
  }
  graph.outputs.clear();
  for (const std::string& name : names) {
    if (name.empty() || !known.contains(name)) fail<InputError>("the model has no tensor named '{}'", printable(name));
    graph.outputs.push_back(known.at(name));
  }
}

// Each extent that varies gets a symbol of its own: files use one name for sizes that need not agree.
Type input_type(const DeclaredType& declared, DimTable& dims) {
  const TensorInfo& info = declared.info;
  if (!declared.missing.empty()) return {};
  if (!info.dtype) fail<ModelError>("the input '{}' has no type", info.name);
  if (info.key_dtype) {
    if (info.is_sequence)
      fail<UnsupportedError>("the model needs what Redpoll lacks: an input that is a sequence of maps");
    return Type::map(*info.key_dtype, *info.dtype, false);
  }
  Type type = info.is_sequence ? Type::sequence(*info.dtype) : Type::tensor(*info.dtype, std::nullopt);
  type.optional = info.is_optional;
  if (!info.shape || info.is_sequence || info.is_optional) return type;
  check_rank(info.shape->size());
  type.shape.emplace();
  for (const Dimension& dimension : *info.shape) {
    const auto* name = std::get_if<std::string>(&dimension);
    type.shape->push_back(name != nullptr ? dims.symbol(*name) : std::get<int64_t>(dimension));
  }
  return type;
}

// The initializers that are to be fed become inputs.
void take_defaults(GraphProto& graph, const std::vector<std::string>& fed) {
  for (const std::string& name : fed) {
    const auto found = std::ranges::find(graph.defaults, name, [](const DeclaredType& x) { return x.info.name; });
    validate(found != graph.defaults.end(), "the model has no initializer '{}'", name);
    graph.inputs.push_back(*found);
    graph.initializers.erase(name);
  }
}

void count_operators(const GraphProto& graph, std::map<std::string, int64_t>& counts) {
  for (const auto& node : graph.nodes) {
    ++counts[node->op];
    for (const auto& [name, attribute] : node->attributes) {
      if (attribute.graph) count_operators(*attribute.graph, counts);
    }
  }
}

}  // namespace

std::vector<std::string> known_operators() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : operator_table()) names.emplace_back(name);
  return names;
}

ImportedModel import_model(const ModelSource& source) {
  ModelProto model = parse_model(source);
  inline_functions(model);
  GraphProto& graph = model.graph;
  ImportedModel result{.format = text("ONNX, operator set {}", model.opsets[""])};
  result.metadata = std::move(model.metadata);
  if (!source.outputs.empty()) choose_outputs(graph, source.outputs);
  validate(!graph.outputs.empty(), "the graph has no outputs");
  const std::set<std::string> used = order_nodes(graph);
  std::erase_if(graph.inputs, [&](const DeclaredType& input) {
    return !source.outputs.empty() && !used.contains(input.info.name) &&
           result.unused_inputs.insert(input.info.name).second;
  });
  // Before version 4, every initializer had to be listed as an input, and the listing meant nothing.
  if (model.ir_version < 4) graph.defaults.clear();
  for (const DeclaredType& input : graph.defaults) {
    if (graph.initializers.contains(input.info.name)) {
      result.defaults.push_back(input.info);
    } else {
      result.unused_inputs.insert(input.info.name);
    }
  }
  take_defaults(graph, source.fed_defaults);
  count_operators(graph, result.operator_counts);
  if (source.decoder) {
    import_decoder(graph, source, result);
    return result;
  }

  Scope scope;
  for (const DeclaredType& input : graph.inputs) {
    validate(!scope.contains(input.info.name), "two inputs have the name '{}'", input.info.name);
    scope[input.info.name] = result.graph->add_input(input_type(input, *result.graph->dims()));
    result.input_names.push_back(input.info.name);
    result.declared.push_back(input.info);
    if (!used.contains(input.info.name)) result.unread_inputs.insert(input.info.name);
  }
  for (const DeclaredType& output : graph.outputs)
    result.output_hints.push_back(result.declared.emplace_back(output.info));

  Builder builder(*result.graph, source.memory);
  for (Value* output : lower_model(builder, graph, std::move(scope))) result.graph->add_output(output);
  return result;
}

}  // namespace redpoll::onnx
