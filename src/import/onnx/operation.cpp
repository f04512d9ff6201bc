#include "import/onnx/operation.hpp"

namespace redpoll::onnx {
namespace {

constexpr std::string_view kHoldsInteger = "an integer";
constexpr std::string_view kHoldsReal = "a float";
constexpr std::string_view kHoldsText = "a string";
constexpr std::string_view kHoldsIntegers = "a list of integers";
constexpr std::string_view kHoldsReals = "a list of floats";
constexpr std::string_view kHoldsTexts = "a list of strings";
constexpr std::string_view kHoldsTensor = "a tensor";
constexpr std::string_view kHoldsType = "a type";
constexpr std::string_view kHoldsGraph = "a graph";

}  // namespace

Operation::Operation(std::shared_ptr<const NodeProto> node, const Values& values) : node_(std::move(node)) {
  auto next = values.begin();
  for (const std::string& name : node_->inputs) inputs_.push_back(name.empty() ? nullptr : *next++);
  captures_.assign(next, values.end());
}

Value* Operation::operator[](size_t input) const {
  validate(optional(input) != nullptr, "input {} is missing", input);
  return inputs_[input];
}

Values Operation::inputs_from(size_t first) const {
  Values values;
  for (size_t i = first; i < inputs_.size(); ++i) values.push_back((*this)[i]);
  return values;
}

Operation Operation::with_input(size_t input, Value* value) const {
  Operation changed = *this;
  changed.inputs_.resize(std::max(inputs_.size(), input + 1));
  changed.inputs_[input] = value;
  return changed;
}

const Attribute& Operation::attribute(std::string_view name, std::string_view wanted) const {
  validate(has(name), "the attribute '{}' is missing", name);
  const Attribute& found = node_->attributes.find(name)->second;
  const std::pair<bool, std::string_view> fields[]{
      {found.integer.has_value(), kHoldsInteger}, {found.real.has_value(), kHoldsReal},
      {!found.text.empty(), kHoldsText},          {!found.integers.empty(), kHoldsIntegers},
      {!found.reals.empty(), kHoldsReals},        {!found.texts.empty(), kHoldsTexts},
      {found.tensor.has_value(), kHoldsTensor},   {found.type.has_value(), kHoldsType},
      {found.graph != nullptr, kHoldsGraph}};
  for (const auto& [is_set, kind] : fields)
    validate(!is_set || kind == wanted, "the attribute '{}' must be {}, but is {}", name, wanted, kind);
  count_work(std::ssize(found.integers) + std::ssize(found.reals) + 16 * std::ssize(found.texts));
  return found;
}

DType Operation::dtype(std::string_view name, DType otherwise) const {
  return integer(name, 0) == 0 ? otherwise : dtype_from(integer(name));
}

int64_t Operation::integer(std::string_view name) const { return attribute(name, kHoldsInteger).integer.value_or(0); }
float Operation::real(std::string_view name) const { return attribute(name, kHoldsReal).real.value_or(0); }
const std::string& Operation::text(std::string_view name) const { return attribute(name, kHoldsText).text; }

std::vector<int64_t> Operation::required_integers(std::string_view name) const {
  return attribute(name, kHoldsIntegers).integers;
}

std::vector<int64_t> Operation::integers(std::string_view name) const {
  return has(name) ? required_integers(name) : std::vector<int64_t>();
}

std::vector<float> Operation::reals(std::string_view name) const {
  return has(name) ? attribute(name, kHoldsReals).reals : std::vector<float>();
}

std::vector<std::string> Operation::texts(std::string_view name) const {
  return has(name) ? attribute(name, kHoldsTexts).texts : std::vector<std::string>();
}

Value* Operation::real_tensor(Builder& b, std::string_view name) const {
  const std::vector<float>& values = attribute(name, kHoldsReals).reals;
  return b.constant(b.memory().copy(Tensor::view(values, {std::ssize(values)})));
}

Value* Operation::text_tensor(Builder& b, std::string_view name) const {
  const std::vector<std::string>& strings = attribute(name, kHoldsTexts).texts;
  const std::vector<std::string_view> views(strings.begin(), strings.end());
  return b.constant(b.memory().strings(views, {std::ssize(views)}));
}

const DeclaredType& Operation::type(std::string_view name) const {
  const std::optional<DeclaredType>& declared = attribute(name, kHoldsType).type;
  if (!declared) fail<ModelError>("the attribute '{}' is no type", name);
  return *declared;
}

const GraphProto& Operation::graph(std::string_view name) const {
  const std::shared_ptr<GraphProto>& nested = attribute(name, kHoldsGraph).graph;
  validate(nested != nullptr, "the attribute '{}' is no graph", name);
  return *nested;
}

const Tensor& Operation::tensor(std::string_view name) const {
  const std::optional<StoredTensor>& stored = attribute(name, kHoldsTensor).tensor;
  if (!stored) fail<ModelError>("the attribute '{}' is no tensor", name);
  return stored->tensor;
}

std::vector<int64_t> Operation::constant_list(std::string_view name, size_t input) const {
  return optional(input) != nullptr ? demand_integers(optional(input)) : integers(name);
}

Shape Operation::dim_list(Builder& b, std::string_view name, size_t input) const {
  return optional(input) != nullptr ? b.dims(optional(input)) : to_shape(integers(name));
}

Recipe Operation::body(std::string_view name) const {
  return [node = node_, graph = &graph(name)](Builder& b, const Values& values) {
    const size_t own = values.size() - node->captures.size();
    validate(own == graph->inputs.size(), "the subgraph has {} inputs, but is given {}", graph->inputs.size(), own);
    Scope scope;
    for (size_t i = 0; i < node->captures.size(); ++i) scope[node->captures[i]] = values[own + i];
    for (size_t i = 0; i < own; ++i) scope[graph->inputs[i].info.name] = values[i];
    const OriginPtr origin = b.origin();
    Values outputs = lower_graph(b, *graph, std::move(scope));
    b.set_origin(origin);
    return outputs;
  };
}

}  // namespace redpoll::onnx
