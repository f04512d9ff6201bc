#include "import/tflite/import.hpp"

#include "import/tflite/operation.hpp"
#include "import/tflite/resizing.hpp"
#include "import/tflite/variables.hpp"

namespace redpoll::tflite {
namespace {

// Keeps the operators that the outputs or the variables depend on, and returns the tensors that those read.
std::set<TensorPtr> prune(Subgraph& graph) {
  std::set<TensorPtr> needed(graph.outputs.begin(), graph.outputs.end());
  for (size_t i = graph.operators.size(); i-- > 0;) {
    std::shared_ptr<const OperatorDef>& def = graph.operators[i];
    if (def->uses_state || std::ranges::any_of(def->outputs, [&](const TensorPtr& t) { return needed.contains(t); })) {
      needed.insert(def->inputs.begin(), def->inputs.end());
    } else {
      def = nullptr;
    }
  }
  std::erase(graph.operators, nullptr);
  return needed;
}

// Returns the names of the inputs that are then not needed.
std::set<std::string> choose_outputs(Model& model, const std::vector<std::string>& names) {
  Subgraph& main = model.main;
  std::map<std::string, TensorPtr> known;
  for (size_t i = 0; i < main.outputs.size(); ++i) known.emplace(model.output_names[i], main.outputs[i]);
  for (const TensorPtr& tensor : main.tensors) known.emplace(tensor->name, tensor);
  main.outputs.clear();
  for (const std::string& name : model.output_names = names) {
    if (!known.contains(name)) fail<InputError>("the model has no tensor named '{}'", printable(name));
    main.outputs.push_back(known.at(name));
  }
  const std::set<TensorPtr> needed = prune(main);
  std::set<std::string> unused;
  for (int64_t i = std::ssize(main.inputs); i-- > 0;) {
    if (needed.contains(main.inputs[i])) continue;
    unused.insert(model.input_names[i]);
    main.inputs.erase(main.inputs.begin() + i);
    model.input_names.erase(model.input_names.begin() + i);
  }
  return unused;
}

std::set<std::string> find_all_missing(const Model& model) {
  std::set<std::string> missing;
  find_missing(model.main, missing);
  for (const auto& initializer : model.initializers) find_missing(*initializer, missing);
  for (const auto* tensors : {&model.main.inputs, &model.main.outputs}) {
    for (const TensorPtr& tensor : *tensors) {
      if (!tensor->missing.empty()) missing.insert(tensor->missing);
      if (tensor->kind != TensorDef::Kind::kNumbers)
        missing.insert("complex numbers or resources as inputs or outputs");
    }
  }
  return missing;
}

void count_operators(const Subgraph& graph, std::map<std::string, int64_t>& counts) {
  for (const auto& def : graph.operators) {
    ++counts[def->name];
    for (const auto& body : def->subgraphs) count_operators(*body, counts);
  }
}

// Fills in the result's graph, and returns the variables as that has them.
Variables build(const Subgraph& main, const InputAxes& axes, Variables variables, const ModelSource& source,
                ImportedModel& result) {
  for (bool is_settled = false; !is_settled;) {
    Graph& graph = *(result.graph = std::make_unique<Graph>());
    Builder b(graph, source.memory);
    Values arguments;
    for (size_t i = 0; i < main.inputs.size(); ++i) {
      Type type = input_type(main, i, axes, *graph.dims());
      if (const TensorInfo* given = source.subgraph ? source.subgraph->find(main.inputs[i]->name) : nullptr)
        type.shape = exact_type(*given).shape;
      arguments.push_back(graph.add_input(std::move(type)));
    }
    const Values before = variables.enter(b);
    arguments.insert(arguments.end(), before.begin(), before.end());
    const Values results = lower_subgraph(b, main, arguments);
    for (size_t i = 0; i < main.outputs.size(); ++i) {
      results[i]->type.quantization = main.outputs[i]->encoding.quantization;
      graph.add_output(results[i]);
    }
    const Values after(results.begin() + std::ssize(main.outputs), results.end());
    is_settled = !variables.widen(before, after);
    variables.leave(graph, after);
  }
  return variables;
}

Variables build_resizable(const Model& model, const ModelSource& source, ImportedModel& result) {
  const Variables variables(model, source);
  const auto is_given = [&](const TensorPtr& input) { return source.subgraph->find(input->name) != nullptr; };
  if (source.subgraph && std::ranges::any_of(model.main.inputs, is_given))
    return build(model.main, {}, variables, source, result);
  InputAxes axes = marked_axes(model.main);
  if (const InputAxes candidates = candidate_axes(model.main); axes.empty() && !candidates.empty()) {
    try {
      Variables settled = build(model.main, candidates, variables, source, result);
      axes = resizable_axes(*result.graph, model.main, candidates);
      if (axes == candidates) return settled;
    } catch (const Error&) {
      axes.clear();  // If the file's own sizes fail too, the message will be in their terms.
    }
  }
  return build(model.main, axes, variables, source, result);
}

TensorInfo hint_of(const std::string& name, const TensorDef& tensor) {
  TensorInfo hint{name, tensor.encoding.dtype};
  if (tensor.encoding.quantization) hint.quantization = *tensor.encoding.quantization;
  return hint;
}

}  // namespace

std::vector<std::string> known_operators() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : operator_table()) names.emplace_back(name);
  return names;
}

ImportedModel import_model(const ModelSource& source) {
  Model model = parse_model(source);
  ImportedModel result{.format = "TFLite"};
  result.metadata = std::move(model.metadata);
  if (source.outputs.empty()) {
    prune(model.main);
  } else {
    result.unused_inputs = choose_outputs(model, source.outputs);
  }
  result.input_names = model.input_names;
  validate(std::set(model.input_names.begin(), model.input_names.end()).size() == model.input_names.size(),
           "two inputs have the same name");
  validate(source.subgraph || !model.main.outputs.empty(), "the graph has no outputs");
  for (size_t i = 0; i < model.main.outputs.size(); ++i)
    result.output_hints.push_back(hint_of(model.output_names[i], *model.main.outputs[i]));
  count_operators(model.main, result.operator_counts);

  std::set<std::string> missing = find_all_missing(model);
  try {
    build_resizable(model, source, result).describe(result);
  } catch (const UnsupportedError& error) {
    missing.insert(error.what());
  } catch (const Error&) {
    if (missing.empty()) throw;  // Otherwise this may only be a consequence.
  }
  refuse_missing(missing);
  return result;
}

}  // namespace redpoll::tflite
