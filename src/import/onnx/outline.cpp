#include "import/onnx/import.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/wire.hpp"

namespace redpoll::onnx {
namespace {

// Two text fields of a message, by their numbers.
std::pair<std::string, std::string> text_fields(std::string_view message, std::uint32_t first, std::uint32_t second) {
  std::pair<std::string, std::string> found;
  for (Fields in(message); const auto field = in.next();) {
    if (field == first) found.first = in.bytes();
    if (field == second) found.second = in.bytes();
  }
  count_structure(sizeof found + found.first.size() + found.second.size());
  return found;
}

}  // namespace

Metadata metadata_of(std::string_view model) {
  static const std::map<std::uint32_t, std::string> texts{
      {2, "producer"}, {3, "producer version"}, {4, "domain"}, {6, "description"}};
  Metadata result;
  for (Fields in(model); const auto field = in.next();) {
    if (texts.contains(field)) result.standard[texts.at(field)] = in.bytes();
    if (field == 5) result.standard["version"] = std::to_string(in.integer());
    if (field == 7)
      std::tie(result.standard["graph"], result.standard["graph description"]) = text_fields(in.bytes(), 2, 10);
    if (field != 14) continue;
    auto [key, value] = text_fields(in.bytes(), 1, 2);
    result.custom[key] = std::move(value);
  }
  return result;
}

Metadata read_metadata(const ModelSource& source) {
  try {
    return metadata_of(source.bytes);
  } catch (const protozero::exception&) {
    fail<ModelError>("the file is damaged, or is no model in a format that Redpoll reads");
  }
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
