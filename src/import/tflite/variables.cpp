#include "import/tflite/variables.hpp"

#include "import/tflite/operation.hpp"
#include "import/tflite/resizing.hpp"

namespace redpoll::tflite {
namespace {

// Returns whether `state` had to change to cover `type`.
bool cover(Type& state, const Type& type) {
  if (!state.shape) return false;
  if (!type.is_ranked_tensor() || type.dtype != state.dtype || type.shape->size() != state.shape->size()) {
    state = {};
    return true;
  }
  const Shape before = *state.shape;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    if (before[axis] != (*type.shape)[axis]) (*state.shape)[axis] = -1;
  }
  return before != *state.shape;
}

}  // namespace

Variables::Variables(const Model& model, const ModelSource& source) {
  Graph scratch;
  Builder b(scratch, source.memory, Builder::Folding::kAll);
  Values values;
  for (const Tensor& initial : model.variables) values.push_back(b.constant(initial));
  for (const auto& initializer : model.initializers) {
    validate(initializer->inputs.empty() && initializer->outputs.empty(), "what CALL_ONCE calls has inputs or outputs");
    values = lower_subgraph(b, *initializer, values);
  }
  for (const Value* value : values) {
    if (!value->constant) fail<UnsupportedError>("a CALL_ONCE whose results are not constants");
    variables_.push_back({*value->constant, variables_.size()});
  }
  if (!source.subgraph) return;
  for (const auto& [name, number] : model.resources) {
    variables_[number].name = name;
    if (const TensorInfo* given = source.subgraph->find(name)) {
      variables_[number].state = exact_type(*given);
      variables_[number].initial = source.memory.tensor(*given->dtype, {0});  // The caller has its value.
    }
  }
  std::stable_partition(variables_.begin(), variables_.end(),
                        [](const Variable& variable) { return !variable.name.empty(); });
}

Values Variables::enter(Builder& b) const {
  Values values(variables_.size());
  for (const Variable& variable : variables_) {
    Type type = variable.state.value_or(Type());
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      if ((*type.shape)[axis] == -1) (*type.shape)[axis] = b.new_extent();
    }
    values[variable.number] = variable.state ? b.graph().add_input(type) : b.constant(variable.initial);
  }
  return values;
}

bool Variables::widen(const Values& before, const Values& after) {
  bool widened = false;
  for (auto& [initial, i, name, state] : variables_) {
    if (after[i] == before[i]) continue;
    if (!state) {
      state = before[i]->type;
      widened = true;
    }
    widened = cover(*state, after[i]->type) || widened;
  }
  return widened;
}

void Variables::leave(Graph& graph, const Values& after) const {
  for (const Variable& variable : variables_) {
    if (variable.state) graph.add_output(after[variable.number]);
  }
}

void Variables::describe(ImportedModel& result) const {
  for (const auto& [initial, number, name, state] : variables_) {
    if (name.empty()) {
      if (state) result.initial_state.emplace_back(initial);
      continue;
    }
    result.resources.emplace(name, initial);
    if (!state) continue;
    result.input_names.push_back(name);
    result.output_hints.push_back({name});
  }
}

}  // namespace redpoll::tflite
