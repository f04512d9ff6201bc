#include "base/allowance.hpp"
#include "base/error.hpp"
#include "import/tflite/import.hpp"
#include "import/tflite/tensor_reader.hpp"

namespace redpoll::tflite {
namespace {

// A string or a list of bytes, which may be absent. Any number of tables may share it.
template <class Byte>
std::string raw(const flatbuffers::Vector<Byte>* bytes) {
  if (bytes == nullptr) return {};
  count_structure(bytes->size());
  return {reinterpret_cast<const char*>(bytes->Data()), bytes->size()};
}

}  // namespace

Metadata metadata_of(const ModelSource& source, const schema::Model& file) {
  const FileReader reader(source, file);
  Metadata result{{{"description", raw(file.description())}}};
  for (size_t i = 0; file.metadata() != nullptr && i < file.metadata()->size(); ++i) {
    const schema::Note& note = *file.metadata()->Get(i);
    if (file.buffers() == nullptr || note.buffer() >= file.buffers()->size()) continue;  // As in LiteRT.
    const schema::Buffer& buffer = *file.buffers()->Get(note.buffer());
    const std::string_view value = reader.bytes(buffer.data(), buffer.offset(), buffer.size());
    count_structure(value.size());
    // The converter pads text with zeros, to have room for a longer version number.
    const std::string_view unpadded = value.substr(0, value.find_last_not_of('\0') + 1);
    result.custom[raw(note.name())] = !unpadded.empty() && is_text(unpadded) ? unpadded : value;
  }
  return result;
}

Metadata read_metadata(const ModelSource& source) { return metadata_of(source, verified(source.bytes)); }

Outline read_outline(const ModelSource& source) {
  const Model model = parse_model(source);
  const Subgraph& main = model.main;
  Outline outline;
  std::map<TensorPtr, size_t> positions;
  for (const TensorPtr& tensor : main.tensors) {
    positions.emplace(tensor, outline.tensors.size());
    TensorInfo info{tensor->name, tensor->encoding.dtype, {{tensor->shape.begin(), tensor->shape.end()}}};
    if (tensor->encoding.quantization) info.quantization = *tensor->encoding.quantization;
    outline.tensors.push_back({std::move(info), tensor->signature, main.constants.contains(tensor)});
  }
  const auto positions_of = [&](const std::vector<TensorPtr>& tensors) {
    std::vector<size_t> found;
    for (const TensorPtr& tensor : tensors) {
      if (tensor != nullptr) found.push_back(positions.at(tensor));
    }
    return found;
  };
  for (const auto& op : main.operators) {
    const std::vector<size_t> outputs = positions_of(op->outputs);
    outline.steps.push_back(
        {{op->name, outputs.empty() ? "" : outline.name(outputs[0])}, positions_of(op->inputs), outputs});
    for (size_t i = 0; i < op->inputs.size(); ++i) {
      if (op->inputs[i] == nullptr) outline.steps.back().omitted.push_back(i);
    }
  }
  for (size_t i = 0; i < main.inputs.size(); ++i)
    outline.inputs.emplace_back(model.input_names[i], positions.at(main.inputs[i]));
  for (size_t i = 0; i < main.outputs.size(); ++i)
    outline.outputs.emplace_back(model.output_names[i], positions.at(main.outputs[i]));
  const schema::Model& file = verified(source.bytes);
  outline.subgraph = model.main_index;
  outline.subgraphs = file.subgraphs()->size();
  const auto* signatures = file.signatures();
  for (size_t i = 0; signatures != nullptr && i < signatures->size(); ++i) {
    outline.signatures.push_back(printable(raw(signatures->Get(i)->name())));
  }
  return outline;
}

}  // namespace redpoll::tflite
