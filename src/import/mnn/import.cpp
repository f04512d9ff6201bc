#include "import/mnn/import.hpp"

#include "import/mnn/inputs.hpp"
#include "import/mnn/net_reader.hpp"
#include "import/mnn/unknown_fields.hpp"

namespace redpoll::mnn {
namespace {

const fb::Net& verified(std::string_view bytes) {
  validate(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "an MNN file cannot have {} bytes", bytes.size());
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  validate(fb::VerifyNetBuffer(verifier), "this looks like an MNN file, but it is damaged or cut short");
  return *fb::GetNet(bytes.data());
}

std::string version_of(const fb::Net& file) {
  return file.producer() != nullptr ? string_of(file.producer()->version()) : "";
}

Metadata metadata_of(const fb::Net& file) {
  Metadata metadata{{{"converted from", fb::EnumNameSource(file.source())}, {"producer version", version_of(file)}}};
  const std::string_view nested = bytes_of(file.producer() != nullptr ? file.producer()->data() : nullptr);
  if (nested.empty()) return metadata;
  const std::vector<std::uint8_t> aligned(nested.begin(), nested.end());
  validate(flatbuffers::Verifier(aligned.data(), aligned.size()).VerifyBuffer<fb::Extra>(nullptr),
           "the metadata is damaged");
  for (const fb::Attribute* pair : items_of(flatbuffers::GetRoot<fb::Extra>(aligned.data())->attributes())) {
    const std::string_view key = bytes_of<char>(pair->name());
    const std::string_view value = bytes_of<char>(pair->text());
    count_structure(2 * sizeof(std::string) + key.size() + value.size());
    metadata.custom[std::string(key)] = value;
  }
  return metadata;
}

// Old files do not list their outputs, which are then the tensors that no operator takes, constants among them.
std::vector<int64_t> own_outputs(const fb::Net& file, const StoredGraph& graph) {
  std::vector<int64_t> outputs;
  for (const flatbuffers::String* name : items_of(file.outputs())) {
    validate(outputs.emplace_back(graph.find(string_of(name))) >= 0, "nothing defines the output '{}'",
             string_of(name));
  }
  if (!outputs.empty()) return outputs;
  std::set<int64_t> unread;
  for (const fb::Op* op : graph.ops_in_order()) {
    for (const int64_t input : integers_of(op->inputs())) unread.erase(input);
    for (const int64_t output : integers_of(op->outputs())) unread.insert(output);
  }
  validate(!unread.empty(), "the graph has no outputs");
  return {unread.begin(), unread.end()};
}

std::vector<int64_t> chosen_outputs(const StoredGraph& graph, const std::vector<std::string>& names) {
  std::vector<int64_t> outputs;
  for (const std::string& name : names) {
    if (outputs.emplace_back(graph.find(name)) < 0) {
      fail<InputError>("the model has no tensor named '{}'", printable(name));
    }
  }
  return outputs;
}

// Adds the inputs to `graph` too.
std::vector<DeclaredInput> read_inputs(StoredGraph& graph, std::set<std::string>& missing) {
  std::vector<DeclaredInput> inputs;
  std::set<std::string> names;
  for (const fb::Op* op : graph.ops) {
    if (op->type() != fb::OpType::Input) continue;
    refuse_unknown_fields(*op);
    const fb::Input& options = required(op->options_as_Input(), "type for an input");
    const std::vector<int64_t> tensors = integers_of(op->outputs());
    validate(tensors.size() == 1, "an input defines {} tensors", tensors.size());
    graph.inputs.push_back(tensors[0]);
    DeclaredInput& input = inputs.emplace_back(DeclaredInput{graph.name(tensors[0]), {}, options.format()});
    validate(names.insert(input.name).second, "two inputs have the name '{}'", input.name);
    if (options.dims() != nullptr) input.extents = integers_of(options.dims());
    try {
      input.dtype = dtype_from(options.element());
    } catch (const UnsupportedError& error) {
      missing.insert(error.what());
    }
  }
  return inputs;
}

void drop_unused_inputs(Net& net, std::vector<DeclaredInput>& inputs, std::set<std::string>& dropped) {
  std::set<int64_t> used(net.outputs.begin(), net.outputs.end());
  for (const Net::Step& step : net.steps) used.insert(step.inputs.begin(), step.inputs.end());
  for (int64_t i = std::ssize(inputs); i-- > 0;) {
    if (used.contains(net.inputs[i])) continue;
    dropped.insert(inputs[i].name);
    inputs.erase(inputs.begin() + i);
    net.inputs.erase(net.inputs.begin() + i);
  }
}

// Strides and offsets in the file hold for one size alone.
bool addresses_elements(const fb::Op* op) {
  return op->type() == fb::OpType::Raster || op->options_as_Commands() != nullptr;
}

}  // namespace

std::vector<std::string> known_operators() {
  std::vector<std::string> names{"Input"};
  for (const auto& [type, entry] : operator_table()) names.emplace_back(fb::EnumNameOpType(type));
  std::ranges::sort(names);
  return names;
}

Metadata read_metadata(const ModelSource& source) { return metadata_of(verified(source.bytes)); }

Outline read_outline(const ModelSource& source) {
  const fb::Net& file = verified(source.bytes);
  const StoredGraph graph(file);
  Outline outline;
  for (const std::string& name : graph.names) outline.tensors.push_back({{name}});
  const auto present = [&](const List<std::int32_t>* list) {
    std::vector<size_t> tensors;
    for (const int64_t tensor : integers_of(list)) {
      if (tensor >= 0) tensors.push_back(graph.checked(tensor));
    }
    return tensors;
  };
  for (const fb::Op* op : graph.ops) {
    const bool is_input = op->type() == fb::OpType::Input;
    const bool is_constant = op->options_as_Blob() != nullptr;
    if (!is_input && !is_constant)
      outline.steps.push_back({origin_of(*op), present(op->inputs()), present(op->outputs())});
    for (const size_t tensor : present(op->outputs())) {
      outline.tensors[tensor].is_constant = is_constant;
      if (is_input) outline.inputs.emplace_back(graph.names[tensor], tensor);
    }
  }
  for (const int64_t tensor : own_outputs(file, graph)) outline.outputs.emplace_back(graph.name(tensor), tensor);
  return outline;
}

ImportedModel import_model(const ModelSource& source) {
  const fb::Net& file = verified(source.bytes);
  const std::string version = version_of(file);
  ImportedModel result{.format = version.empty() ? "MNN" : "MNN " + version};
  result.metadata = metadata_of(file);
  refuse_unknown_fields(file);
  NetReader reader(file, source);
  if (file.usage() == fb::Usage::Training) reader.missing().insert("training graphs");

  StoredGraph graph(file);
  graph.outputs = source.outputs.empty() ? own_outputs(file, graph) : chosen_outputs(graph, source.outputs);
  std::vector<DeclaredInput> inputs = read_inputs(graph, reader.missing());
  std::vector<Format> formats;
  formats.reserve(inputs.size());
  for (const DeclaredInput& input : inputs) formats.push_back(input.format);
  Net net = reader.read(graph, formats);
  refuse_missing(reader.missing());

  if (!source.outputs.empty()) drop_unused_inputs(net, inputs, result.unused_inputs);
  for (const DeclaredInput& input : inputs) result.input_names.push_back(input.name);
  for (const int64_t output : graph.outputs) result.output_hints.push_back({graph.name(output)});
  result.operator_counts = reader.operator_counts();
  const bool resizable = file.usage() != fb::Usage::FixedShapes && std::ranges::none_of(graph.ops, addresses_elements);
  build_graph(*result.graph, net, inputs, resizable, source.memory);
  return result;
}

}  // namespace redpoll::mnn
