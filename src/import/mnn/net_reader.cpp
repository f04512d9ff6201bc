#include "import/mnn/net_reader.hpp"

#include "import/custom_operators.hpp"
#include "import/mnn/custom.hpp"
#include "import/mnn/int8_scales.hpp"
#include "import/mnn/unknown_fields.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

constexpr size_t kMaxNesting = 16;

std::string operator_name(const fb::Op& op) {
  const std::string name = fb::EnumNameOpType(op.type());
  if (op.type() == fb::OpType::Extra && op.options_as_Extra() != nullptr) {
    return text("Extra '{}'", string_of(op.options_as_Extra()->type()));
  }
  if (const fb::Plugin* plugin = op.options_as_Plugin()) return text("Plugin '{}'", string_of(plugin->type()));
  return name.empty() ? text("number {}", static_cast<int>(op.type())) : name;
}

// Null if the operator is unknown.
const OperatorEntry* entry_for(const fb::Op& op, const ModelSource& source) {
  static constexpr OperatorEntry kCustom{fb::OpType::Extra, read_custom};
  const std::string name = custom_name(op);
  if (!name.empty() && find_custom_operator(source, name)) return &kCustom;
  const auto found = operator_table().find(op.type());
  return found != operator_table().end() ? found->second : nullptr;
}

bool is_constant(const fb::Op& op) { return op.options_as_Blob() != nullptr; }

/// An operator and the tensors that it reads.
using Reading = std::pair<const fb::Op*, std::vector<int64_t>>;

// A loop of commands may write only a part of a tensor that is there already, so its outputs follow its inputs.
std::vector<Reading> readings_of(const StoredGraph& graph) {
  std::vector<Reading> readings;
  std::set<int64_t> written;
  for (const fb::Op* op : graph.ops_in_order()) {
    if (op->type() == fb::OpType::Input) continue;
    std::vector<int64_t>& inputs = readings.emplace_back(op, integers_of(op->inputs())).second;
    for (const int64_t output : integers_of(op->outputs())) {
      const bool is_new = written.insert(output).second;
      if (op->options_as_Commands() != nullptr) inputs.push_back(is_new ? -1 : output);
    }
  }
  return readings;
}

std::vector<Reading> needed_ops(const StoredGraph& graph) {
  const std::vector<Reading> all = readings_of(graph);
  std::set<size_t> wanted(graph.outputs.begin(), graph.outputs.end());
  std::vector<Reading> needed;
  for (auto reading = all.rbegin(); reading != all.rend(); ++reading) {
    size_t uses = 0;
    for (const int64_t output : integers_of(reading->first->outputs())) uses += wanted.erase(graph.checked(output));
    if (uses == 0) continue;
    needed.push_back(*reading);
    for (const int64_t input : reading->second) {
      if (input >= 0) wanted.insert(graph.checked(input));
    }
  }
  return {needed.rbegin(), needed.rend()};
}

// In a model with fixed shapes, operators give the right elements, and the file says in what shape.
Lowering with_shape(Lowering lowering, const fb::Blob& blob) {
  return [lowering = std::move(lowering), shape = to_shape(integers_of(blob.dims()))](Builder& b, const Operands& x) {
    Results results = lowering(b, x);
    results.values.at(0) = reshape(b, results.values.at(0), shape);
    return results;
  };
}

}  // namespace

Origin origin_of(const fb::Op& op) { return {operator_name(op), string_of(op.name())}; }

StoredGraph::StoredGraph(const fb::Net& net)
    : names(strings_of(net.tensors())), ops(items_of(net.ops())), descriptions(items_of(net.descriptions())) {}

StoredGraph::StoredGraph(const fb::Subgraph& graph)
    : stored(&graph),
      names(strings_of(graph.tensors())),
      ops(items_of(graph.ops())),
      descriptions(items_of(graph.descriptions())),
      inputs(integers_of(graph.inputs())),
      outputs(integers_of(graph.outputs())) {}

size_t StoredGraph::checked(int64_t tensor) const {
  validate(tensor >= 0 && tensor < std::ssize(names), "there is no tensor {} among {}", tensor, names.size());
  return tensor;
}

int64_t StoredGraph::find(const std::string& name) const {
  const auto found = std::ranges::find(names, name);
  count_work(8 * (found - names.begin()));
  return found == names.end() ? -1 : found - names.begin();
}

std::vector<const fb::Op*> StoredGraph::ops_in_order() const {
  std::vector<const fb::Op*> ordered = ops;
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const fb::Op* op) { return is_constant(*op) || op->type() == fb::OpType::Input; });
  return ordered;
}

struct NetReader::Facts {
  Format format = Format::NCHW;
  bool is_constant = false;
  std::optional<Int8Scale> scale;
  const fb::Description* description = nullptr;
};

StoredGraph NetReader::subgraph(const flatbuffers::String* name) const {
  for (const fb::Subgraph* graph : items_of(file_.subgraphs())) {
    if (bytes_of<char>(graph->name()) == bytes_of<char>(name)) return StoredGraph(*graph);
  }
  fail<ModelError>("there is no subgraph '{}'", string_of(name));
}

Net NetReader::read(const StoredGraph& graph, const std::vector<Format>& input_formats) {
  validate(std::ranges::count(callers_, graph.stored) == 0, "subgraphs contain themselves");
  if (callers_.size() > kMaxNesting) fail<LimitError>("subgraphs nest more than {} deep", kMaxNesting);
  validate(input_formats.size() == graph.inputs.size(), "the subgraph has {} inputs, but is given {}",
           graph.inputs.size(), input_formats.size());
  std::vector<Facts> tensors(graph.names.size());
  const auto facts = [&](int64_t tensor) -> Facts& { return tensors[graph.checked(tensor)]; };
  for (const fb::Description* description : graph.descriptions) {
    // The converter leaves descriptions of tensors that it has removed.
    if (description->tensor() < 0 || description->tensor() >= std::ssize(tensors)) continue;
    facts(description->tensor()) = {.scale = read_scale(description->calibration()), .description = description};
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) facts(graph.inputs[i]).format = input_formats[i];

  Net net{graph.inputs, graph.outputs};
  callers_.push_back(graph.stored);
  for (const auto& [op, inputs] : needed_ops(graph)) net.steps.push_back(read_step(*op, inputs, tensors));
  callers_.pop_back();
  for (const int64_t output : graph.outputs) net.output_formats.push_back(facts(output).format);
  return net;
}

Net::Step NetReader::read_step(const fb::Op& op, const std::vector<int64_t>& inputs, std::vector<Facts>& tensors) {
  if (++steps_ > kMaxNodes) fail<LimitError>("the model has more than {} operators", kMaxNodes);
  count_structure<Net::Step>();
  Net::Step step{std::make_shared<Origin>(origin_of(op)), inputs, integers_of(op.outputs())};
  ++counts_[step.origin->op];
  const OperatorEntry* entry = entry_for(op, storage_.source());
  if (entry == nullptr) {
    missing_.insert("operator " + step.origin->op);
    if (!custom_name(op).empty()) missing_.insert(kCustomOperatorHint);
    return step;
  }

  // MNN takes the format of the operand with the most axes. Ranks may not be known yet, but the others are constants
  // or come from shape arithmetic, which leaves them in no particular format.
  const bool is_channels_last = file_.source() == fb::Source::TensorFlow || file_.source() == fb::Source::TFLite;
  const auto weight = [&](const Facts& x) {
    return x.is_constant ? 0
                         : (x.format == Format::NC4HW4 ? 3 : ((x.format == Format::NHWC) == is_channels_last ? 2 : 1));
  };
  std::vector<Facts> operands;
  for (const int64_t input : step.inputs) operands.push_back(input < 0 ? Facts{} : tensors[input]);
  Facts& result = tensors[step.outputs[0]];
  Operation n{op, storage_, *this, file_.source()};
  for (const int64_t output : step.outputs) {
    n.described.push_back(file_.usage() == fb::Usage::FixedShapes ? tensors[output].description : nullptr);
  }
  for (const Facts& operand : operands) n.formats.push_back(operand.format);
  n.output_formats.assign(step.outputs.size(), n.format());
  n.int8_role = entry->int8_role;
  n.leading_operand = std::ranges::max_element(operands, {}, weight) - operands.begin();
  try {
    refuse_unknown_fields(op);
    if (!bytes_of<char>(op.weights_file()).empty()) fail<UnsupportedError>("a weights file of its own");
    step.lowering = entry->read(n);
    if (!n.has_read_options) refuse_options(op);
  } catch (const UnsupportedError& error) {
    missing_.insert(text("{} in {}", error.what(), step.origin->op));
  } catch (const Error&) {
    rethrow_with_context(to_string(*step.origin));
  }
  if (const fb::Blob* blob = n.described[0] != nullptr ? n.described[0]->blob() : nullptr) {
    step.lowering = with_shape(std::move(step.lowering), *blob);
    n.output_formats[0] = blob->format();
  }

  std::vector<std::optional<Int8Scale>> scales;
  for (const Facts& operand : operands) scales.push_back(operand.scale);
  step.lowering = with_scales(std::move(step.lowering), n.int8_role, scales, result.scale);
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    tensors[step.outputs[i]].format = n.output_formats[i];
    tensors[step.outputs[i]].is_constant = is_constant(op);
  }
  return step;
}

}  // namespace redpoll::mnn
