#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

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

const Attribute& Operation::attribute(std::string_view name) const {
  validate(has(name), "the attribute '{}' is missing", name);
  return node_->attributes.find(name)->second;
}

DType Operation::dtype(std::string_view name, DType otherwise) const {
  return integer(name, 0) == 0 ? otherwise : dtype_from(integer(name));
}

std::vector<int64_t> Operation::integers(std::string_view name) const {
  if (!has(name)) return {};
  count_work(std::ssize(attribute(name).integers));
  return attribute(name).integers;
}

const Tensor& Operation::tensor(std::string_view name) const {
  const std::optional<StoredTensor>& stored = attribute(name).tensor;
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
  validate(attribute(name).graph != nullptr, "the attribute '{}' is no graph", name);
  return [node = node_, graph = attribute(name).graph](Builder& b, const Values& values) {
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
