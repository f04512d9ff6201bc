#include "import/onnx/import.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/wire.hpp"

namespace redpoll::onnx {
namespace {

std::string text_field(std::string_view message, std::uint32_t number) {
  std::string found;
  for (Fields in(message); const auto field = in.next();) {
    if (field == number) found = in.bytes();
  }
  return found;
}

}  // namespace

Metadata read_metadata(const ModelSource& source) {
  static const std::map<std::uint32_t, std::string> texts{
      {2, "producer"}, {3, "producer version"}, {4, "domain"}, {6, "description"}};
  Metadata result;
  try {
    for (Fields in(source.bytes); const auto field = in.next();) {
      if (texts.contains(field)) result.standard[texts.at(field)] = in.bytes();
      if (field == 5) result.standard["version"] = std::to_string(in.integer());
      const std::string_view message = field == 7 || field == 14 ? in.bytes() : "";
      if (field == 7) result.standard["graph"] = text_field(message, 2);
      if (field == 7) result.standard["graph description"] = text_field(message, 10);
      if (field == 14) result.custom[text_field(message, 1)] = text_field(message, 2);
    }
  } catch (const protozero::exception&) {
    fail<ModelError>("the file is damaged, or is no model in a format that Redpoll reads");
  }
  return result;
}

Outline read_outline(const ModelSource& source) {
  ModelProto model = parse_model(source);
  inline_functions(model);
  GraphProto& graph = model.graph;
  order_nodes(graph);

  Outline outline;
  std::map<std::string, size_t> positions;
  const auto tensor = [&](const std::string& name) {
    const auto [entry, is_new] = positions.emplace(name, positions.size());
    if (is_new) outline.tensors.push_back({{name}, {}, graph.initializers.contains(name)});
    return entry->second;
  };
  const auto append = [&](std::vector<size_t>& list, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (!name.empty()) list.push_back(tensor(name));
    }
  };
  for (const DeclaredType& input : graph.inputs) outline.inputs.emplace_back(input.info.name, tensor(input.info.name));
  for (const auto& node : graph.nodes) {
    Outline::Step& step = outline.steps.emplace_back(Outline::Step{{node->op, node->name}});
    append(step.inputs, node->inputs);
    append(step.inputs, node->captures);
    append(step.outputs, node->outputs);
  }
  for (const DeclaredType& output : graph.outputs)
    outline.outputs.emplace_back(output.info.name, tensor(output.info.name));
  return outline;
}

}  // namespace redpoll::onnx
