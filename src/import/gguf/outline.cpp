#include "base/allowance.hpp"
#include "import/gguf/import.hpp"
#include "import/gguf/parts.hpp"
#include "import/gguf/transformer.hpp"

namespace redpoll::gguf {
namespace {

// An array is summed up as "string[49152]".
std::string field_text(const Field& field) {
  if (field.is_array) return text("{}[{}]", field.type_name(), field.count);
  count_structure(field.bytes.size());
  const Element element = field.scalar();
  if (field.type_name() == "float32") return text("{}", static_cast<float>(std::get<double>(element)));
  return std::visit([](const auto& value) { return text("{}", value); }, element);
}

// "blk.7" for "blk.7.attn_q.weight", and empty for a tensor outside the layers.
std::string_view layer_of(std::string_view name) {
  constexpr std::string_view kStart = "blk.";
  return name.starts_with(kStart) ? name.substr(0, name.find('.', kStart.size())) : "";
}

}  // namespace

Metadata metadata_of(const Header& header) {
  Metadata metadata;
  for (const auto& [key, field] : header.fields) metadata.custom[std::string(key)] = field_text(field);
  return metadata;
}

Metadata read_metadata(const ModelSource& source) { return metadata_of(Parts(source).header); }

// A chain of the embedding, the layers and the head. The tensors' names show it, whatever the architecture.
Outline read_outline(const ModelSource& source) {
  const Parts parts(source);
  Outline outline;
  Outline::Step embedding{{"Embedding", kEmbeddingName}};
  Outline::Step head{{"Head", kOutputName}};
  std::map<std::pair<size_t, std::string_view>, Outline::Step> layers;  // With shorter numbers first.
  for (const StoredTensor& tensor : parts.header.tensors) {
    count_structure(sizeof(Outline::Entry) + sizeof(Outline::Step) + 8 * tensor.name.size());
    const std::string_view layer = layer_of(tensor.name);
    Outline::Step& outside = tensor.name.starts_with("output") ? head : embedding;
    Outline::Step& step = layer.empty() ? outside : layers[{layer.size(), layer}];
    if (!layer.empty()) step.origin = {"Block", printable(layer)};
    step.inputs.push_back(outline.tensors.size());
    outline.tensors.push_back({{printable(tensor.name), {}, {{tensor.shape.begin(), tensor.shape.end()}}}, {}, true});
    int64_t& count = outline.parameters[tensor.type_name];
    count = checked_add(count, tensor.shape.product());
  }

  outline.inputs.emplace_back(kInputName, outline.tensors.size());
  outline.tensors.push_back({{kInputName, DType::kInt64}});
  const auto append = [&](Outline::Step& step) {
    step.inputs.push_back(outline.tensors.size() - 1);
    step.outputs.push_back(outline.tensors.size());
    outline.tensors.push_back({{step.origin.node, DType::kFloat32}});
    outline.steps.push_back(std::move(step));
  };
  append(embedding);
  for (auto& [name, step] : layers) append(step);
  append(head);
  outline.outputs.emplace_back(kOutputName, outline.tensors.size() - 1);
  return outline;
}

}  // namespace redpoll::gguf
