#include "import/custom_operators.hpp"
#include "import/graph_lowering.hpp"
#include "import/tflite/custom.hpp"
#include "import/tflite/operation.hpp"
#include "import/tflite/operators/tables.hpp"

namespace redpoll::tflite {
namespace {

Recipe recipe_of(std::shared_ptr<const OperatorDef> def, Lowering lowering) {
  return [def = std::move(def), lowering](Builder& b, const Values& operands) {
    Operation operation(b, *def, operands);
    Values results = lowering(b, operation);
    validate(results.size() == def->outputs.size(), "the operator has {} outputs, not {}", results.size(),
             def->outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]->type.is_ranked_tensor()) results[i] = encode(b, results[i], def->outputs[i]->encoding);
    }
    results.insert(results.end(), operation.variables().begin(), operation.variables().end());
    return results;
  };
}

// The present value of each tensor of a subgraph.
class Scope {
 public:
  Scope(Builder& b, const Subgraph& graph, Values variables) : b_(b), graph_(graph), variables_(std::move(variables)) {}

  Value* get(const TensorPtr& tensor) {
    if (tensor->variable) return variable(*tensor);
    Value*& value = values_[tensor.get()];
    if (value != nullptr) return value;
    const auto constant = graph_.constants.find(tensor);
    validate(constant != graph_.constants.end(), "the tensor '{}' is read before anything writes it", tensor->name);
    return value = b_.constant(constant->second);
  }

  void set(const TensorPtr& tensor, Value* value) {
    (tensor->variable ? variable(*tensor) : values_[tensor.get()]) = value;
  }

  /// The values of those tensors that are given, followed by the variables if these are wanted.
  Values get(const std::vector<TensorPtr>& tensors, bool with_variables) {
    Values values;
    for (const TensorPtr& tensor : tensors) {
      if (tensor) values.push_back(get(tensor));
    }
    if (with_variables) values.insert(values.end(), variables_.begin(), variables_.end());
    return values;
  }

  /// Values beyond the tensors' own are the variables.
  void set(const std::vector<TensorPtr>& tensors, const Values& values) {
    std::copy(values.begin() + std::ssize(tensors), values.end(), variables_.begin());
    for (size_t i = 0; i < tensors.size(); ++i) set(tensors[i], values[i]);
  }

  size_t variable_count() const { return variables_.size(); }

 private:
  Value*& variable(const TensorDef& tensor) {
    validate(*tensor.variable < variables_.size(), "no operator uses the variable '{}'", tensor.name);
    return variables_[*tensor.variable];
  }

  Builder& b_;
  const Subgraph& graph_;
  Values variables_;
  std::map<const TensorDef*, Value*> values_;
};

// Null if the operator is unknown.
const OperatorEntry* entry_for(const OperatorDef& def) {
  static constexpr OperatorEntry kCustom{{}, lower_custom};
  if (def.custom) return &kCustom;
  const auto found = operator_table().find(def.name);
  return found != operator_table().end() ? found->second : nullptr;
}

Values lower_operator(Builder& b, const std::shared_ptr<const OperatorDef>& def, Scope& scope) {
  const OperatorEntry* entry = entry_for(*def);
  if (entry == nullptr) return {};
  return lower(b, scope.get(def->inputs, def->uses_state),
               def->outputs.size() + (def->uses_state ? scope.variable_count() : 0), recipe_of(def, entry->lower));
}

void find_missing(const OperatorDef& def, std::set<std::string>& missing) {
  const OperatorEntry* entry = entry_for(def);
  const bool is_known = entry != nullptr;
  if (!is_known) {
    const bool is_custom = def.name.starts_with("custom.");
    missing.insert(is_custom ? "custom operator " + def.name.substr(def.name.find('.') + 1) : "operator " + def.name);
    if (is_custom) missing.insert(kCustomOperatorHint);
  }
  if (is_known && !def.missing.empty()) missing.insert(def.missing + " in " + def.name);
  for (const auto* tensors : {&def.inputs, &def.outputs}) {
    for (const TensorPtr& tensor : *tensors) {
      if (tensor && !tensor->missing.empty()) missing.insert(tensor->missing);
      const bool takes_blocks =
          is_known && tensors == &def.inputs && entry->blockwise_input == &tensor - tensors->data();
      if (tensor && tensor->blocks && !takes_blocks) missing.insert("blockwise quantization in " + def.name);
      const bool is_complex = tensor && tensor->kind == TensorDef::Kind::kComplex;
      if (is_complex && is_known && entry->complex == OperatorEntry::Complex::kRefused)
        missing.insert("complex numbers in " + def.name);
    }
  }
  for (const auto& body : def.subgraphs) tflite::find_missing(*body, missing);
}

}  // namespace

const std::map<std::string_view, const OperatorEntry*>& operator_table() {
  static const auto table = [] {
    std::map<std::string_view, const OperatorEntry*> entries;
    for (const auto family : kFamilies) {
      for (const OperatorEntry& entry : family()) entries[entry.name] = &entry;
    }
    return entries;
  }();
  return table;
}

Values lower_subgraph(Builder& b, const Subgraph& graph, const Values& arguments) {
  Scope scope(b, graph, Values(arguments.size() - graph.inputs.size()));
  scope.set(graph.inputs, arguments);
  const OriginPtr caller = b.origin();
  GraphLowering lowering(b);
  for (const auto& def : graph.operators) {
    // Operators have no names of their own.
    const Origin origin{def->name, def->outputs.empty() ? "" : def->outputs[0]->name};
    scope.set(def->outputs, lowering.add(origin, def->outputs.size(), [&] { return lower_operator(b, def, scope); }));
  }
  lowering.finish();
  if (caller) b.set_origin(caller);
  return scope.get(graph.outputs, true);
}

void find_missing(const Subgraph& graph, std::set<std::string>& missing) {
  for (const auto& def : graph.operators) find_missing(*def, missing);
}

}  // namespace redpoll::tflite
