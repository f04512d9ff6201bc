#include "import/tflite/variables.hpp"

#include "import/tflite/operation.hpp"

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

Variables::Variables(const Model& model, const MemoryBudget& memory) {
  Graph scratch;
  Builder b(scratch, memory, Builder::Folding::kAll);
  Values values;
  for (const Tensor& initial : model.variables) values.push_back(b.constant(initial));
  for (const auto& initializer : model.initializers) {
    validate(initializer->inputs.empty() && initializer->outputs.empty(), "what CALL_ONCE calls has inputs or outputs");
    values = lower_subgraph(b, *initializer, values);
  }
  for (const Value* value : values) {
    if (!value->constant) fail<UnsupportedError>("a CALL_ONCE whose results are not constants");
    variables_.push_back({*value->constant});
  }
}

Values Variables::enter(Builder& b) const {
  Values values;
  for (const Variable& variable : variables_) {
    Type type = variable.state.value_or(Type());
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      if ((*type.shape)[axis] == -1) (*type.shape)[axis] = b.new_extent();
    }
    values.push_back(variable.state ? b.graph().add_input(type) : b.constant(variable.initial));
  }
  return values;
}

bool Variables::widen(const Values& before, const Values& after) {
  bool widened = false;
  for (size_t i = 0; i < variables_.size(); ++i) {
    std::optional<Type>& state = variables_[i].state;
    if (after[i] == before[i]) continue;
    if (!state) {
      state = before[i]->type;
      widened = true;
    }
    widened = cover(*state, after[i]->type) || widened;
  }
  return widened;
}

std::vector<Data> Variables::leave(Graph& graph, const Values& after) const {
  std::vector<Data> initial;
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (!variables_[i].state) continue;
    graph.add_output(after[i]);
    initial.emplace_back(variables_[i].initial);
  }
  return initial;
}

}  // namespace redpoll::tflite
