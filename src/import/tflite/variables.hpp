#pragma once

#include "import/tflite/model.hpp"

namespace redpoll::tflite {

/// How a graph holds the model's variables. Each starts as a constant. Where a run turns out to change it, it becomes
/// state, whose type then widens until it covers whatever a run leaves there.
class Variables {
 public:
  /// Runs the model's initializers.
  Variables(const Model& model, const ModelSource& source);

  /// Each variable's value at the start of a run. Adds an input to the graph for each that is state.
  Values enter(Builder& b) const;

  /// Returns whether the values at the end show that the graph must be built again.
  bool widen(const Values& before, const Values& after);

  /// Adds an output to the graph for each variable that is state.
  void leave(Graph& graph, const Values& after) const;

  /// Gives the result the names of those that its caller keeps, and the first values of all.
  void describe(ImportedModel& result) const;

 private:
  struct Variable {
    Tensor initial;
    size_t number;              // In the model.
    std::string name;           // Empty unless the caller keeps it.
    std::optional<Type> state;  // An extent of -1 varies.
  };

  std::vector<Variable> variables_;  // In the order of their inputs: those with names come first.
};

}  // namespace redpoll::tflite
