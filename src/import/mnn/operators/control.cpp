// Branches and loops. A subgraph's inputs have the formats of the values that they are given.
#include "ops/core/control.hpp"
#include "import/mnn/net_reader.hpp"
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

using Names = std::vector<std::string>;

std::vector<Names> name_lists(const List<flatbuffers::Offset<fb::Names>>* lists) {
  std::vector<Names> result;
  for (const fb::Names* list : items_of(lists)) result.push_back(strings_of(list->names()));
  return result;
}

/// A subgraph, and for each of its inputs the operand that it takes.
struct Callee {
  Values operator()(Builder& b, const Values& operands) const {
    Values arguments;
    for (const size_t source : sources) arguments.push_back(operands.at(source));
    return net->build(b, arguments);
  }

  std::shared_ptr<const Net> net;
  std::vector<size_t> sources;
};

// `aliases` has, for each operand, the names under which subgraphs know it.
Callee read_callee(Operation& n, const StoredGraph& graph, const std::vector<Names>& aliases) {
  Callee callee;
  std::vector<Format> formats;
  for (const int64_t input : graph.inputs) {
    const auto has_name = [&](const Names& names) { return std::ranges::count(names, graph.name(input)) > 0; };
    const size_t source = std::ranges::find_if(aliases, has_name) - aliases.begin();
    validate(source < std::min(aliases.size(), n.formats.size()), "the subgraph's input '{}' is not given",
             graph.name(input));
    callee.sources.push_back(source);
    formats.push_back(n.format(source));
  }
  callee.net = std::make_shared<Net>(n.reader.read(graph, formats));
  return callee;
}

int64_t tensor_of(const StoredGraph& graph, const std::string& name) {
  const int64_t tensor = graph.find(name);
  validate(tensor >= 0, "the subgraph has no tensor '{}'", name);
  return tensor;
}

// A condition is a result of a subgraph, whose type may not be known yet.
Value* truth_later(Builder& b, Value* condition) {
  return lower(b, {condition}, 1,
               [](Builder& inner, const Values& x) { return Values{reshape(inner, truth(inner, x[0]), {})}; })[0];
}

Lowering read_if(Operation& n) {
  const auto& options = n.options<fb::If>();
  const auto branch = [&](const flatbuffers::String* name, size_t side) {
    StoredGraph graph = n.reader.subgraph(name);
    if (options.outputs() != nullptr) graph.outputs.clear();
    for (const Names& pair : name_lists(options.outputs())) {
      validate(pair.size() == 2, "an output has {} names for two branches", pair.size());
      graph.outputs.push_back(tensor_of(graph, pair[side]));
    }
    validate(graph.outputs.size() >= n.output_count(), "a branch has only {} outputs", graph.outputs.size());
    graph.outputs.resize(n.output_count());
    return read_callee(n, graph, name_lists(options.inputs()));
  };
  const Callee if_true = branch(options.if_true(), 0);
  const Callee if_false = branch(options.if_false(), 1);
  n.output_formats = if_true.net->output_formats;
  return [if_true, if_false](Builder& b, const Operands& x) {
    return if_then_else(b, truth(b, x[0]), x.from(0), if_true, if_false);
  };
}

/// The operands of a loop. The file carries even those that never change, which lose nothing if they are captured.
struct LoopState {
  /// From the carried values, in a body's inputs or among a loop's results, and the captured ones.
  Values merge(std::span<Value* const> carried, std::span<Value* const> captured) const {
    Values all;
    for (auto from = std::array{captured.begin(), carried.begin()}; const bool varies : changes)
      all.push_back(*from[varies]++);
    return all;
  }
  Values merge_inputs(const Values& inputs) const {
    return merge(std::span(inputs).subspan(2), std::span(inputs).subspan(2 + carried()));
  }

  Values select(std::span<Value* const> all, bool varies) const {
    Values chosen;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (changes[i] == varies) chosen.push_back(all[i]);
    }
    return chosen;
  }

  size_t carried() const { return std::ranges::count(changes, true); }

  std::vector<bool> changes;
};

// ONNX's form. Operands: the most trips, the condition, the state. The body takes the trip, the condition and the
// state, and gives the condition, the state and tensors to stack.
Lowering read_counted_loop(Operation& n, const StoredGraph& graph) {
  validate(
      n.formats.size() >= 2 && graph.outputs.size() + 1 >= n.formats.size() && graph.outputs.size() > n.output_count(),
      "a body with {} outputs does not fit a loop of {} inputs and {} outputs", graph.outputs.size(), n.formats.size(),
      n.output_count());
  const auto body = std::make_shared<const Net>(n.reader.read(graph, n.formats));
  std::copy_n(body->output_formats.begin() + 1, n.output_count(), n.output_formats.begin());
  LoopState state;
  for (size_t i = 2; i < graph.inputs.size(); ++i) state.changes.push_back(graph.outputs[i - 1] != graph.inputs[i]);

  const Recipe trip = [body, state](Builder& b, const Values& inputs) {
    Values arguments = state.merge_inputs(inputs);
    arguments.insert(arguments.begin(), {as_int32(b, inputs[0]), as_int32(b, inputs[1])});
    const Values outputs = body->build(b, arguments);
    Values results = state.select(std::span(outputs).subspan(1), true);
    results.insert(results.begin(), truth_later(b, outputs[0]));
    results.insert(results.end(), outputs.begin() + 1 + std::ssize(state.changes), outputs.end());
    return results;
  };
  return [trip, state](Builder& b, const Operands& x) {
    const Values captured = state.select(x.from(2), false);
    const Values last = loop(b, {x[0], truth(b, x[1]), state.select(x.from(2), true), captured}, trip);
    Values results = state.merge(last, captured);
    results.insert(results.end(), last.begin() + static_cast<int64_t>(state.carried()), last.end());
    return results;
  };
}

// TensorFlow's form, with a subgraph for the condition. All is tied together by names: an update is a pair of the
// body's output and the input that it replaces.
Lowering read_conditional_loop(Operation& n, const fb::While& options, StoredGraph graph) {
  const std::vector<Names> aliases = name_lists(options.inputs());
  validate(aliases.size() == n.formats.size(), "{} inputs have {} lists of names", n.formats.size(), aliases.size());
  std::map<std::string, size_t> operand_named;
  for (size_t i = 0; i < aliases.size(); ++i) {
    for (const std::string& name : aliases[i]) operand_named.emplace(name, i);
  }
  // Each name gets a variable of its own, since two that start from one operand can change in different ways.
  std::vector<Names> variables;
  std::vector<size_t> starts;
  std::vector<Format> formats;
  for (const auto& [name, operand] : operand_named) {
    variables.push_back({name});
    starts.push_back(operand);
    formats.push_back(n.format(operand));
  }
  n.formats = formats;
  const auto variable = [&](const std::string& name) {
    validate(operand_named.contains(name), "the loop has no variable '{}'", name);
    return static_cast<size_t>(std::distance(operand_named.begin(), operand_named.find(name)));
  };

  std::map<size_t, int64_t> updates;
  std::map<std::string, size_t> updated_by;
  for (const Names& pair : name_lists(options.updates())) {
    validate(pair.size() == 2, "an update has {} names", pair.size());
    if (graph.find(pair[0]) < 0) fail<UnsupportedError>("a variable that the condition updates");
    updates[updated_by[pair[0]] = variable(pair[1])] = graph.find(pair[0]);
  }
  LoopState state{std::vector<bool>(variables.size())};
  graph.outputs.clear();
  for (const auto& [target, tensor] : updates) {
    state.changes[target] = true;
    graph.outputs.push_back(tensor);
  }
  std::vector<size_t> outputs;
  for (const std::string& name : strings_of(options.outputs())) {
    if (!operand_named.contains(name) && !updated_by.contains(name))
      fail<UnsupportedError>("an output that is no variable");
    outputs.push_back(operand_named.contains(name) ? variable(name) : updated_by[name]);
    if (outputs.size() <= n.output_count()) n.output_formats[outputs.size() - 1] = formats[outputs.back()];
  }
  const Callee body = read_callee(n, graph, variables);
  const Callee test = read_callee(n, n.reader.subgraph(options.condition()), variables);
  validate(!test.net->outputs.empty(), "the condition has no output");

  const Recipe trip = [body, test, state](Builder& b, const Values& inputs) {
    Values results = body(b, state.merge_inputs(inputs));
    const Values next = state.merge(results, std::span(inputs).subspan(2 + state.carried()));
    results.insert(results.begin(), truth_later(b, test(b, next)[0]));
    return results;
  };
  return [trip, test, state, starts, outputs](Builder& b, const Operands& x) {
    Values first;
    for (const size_t operand : starts) first.push_back(x[operand]);
    first.push_back(truth_later(b, test(b, first)[0]));
    return lower(b, first, outputs.size(), [trip, state, outputs](Builder& inner, const Values& all) {
      const Values captured = state.select(all, false);
      const Values last =
          state.merge(loop(inner, {nullptr, all.back(), state.select(all, true), captured}, trip), captured);
      Values results;
      for (const size_t output : outputs) results.push_back(last[output]);
      return results;
    });
  };
}

Lowering read_while(Operation& n) {
  if (n.find<fb::Commands>() != nullptr) return read_commands(n);
  const auto& options = n.options<fb::While>();
  StoredGraph body = n.reader.subgraph(options.body());
  return bytes_of<char>(options.condition()).empty() ? read_counted_loop(n, body)
                                                     : read_conditional_loop(n, options, std::move(body));
}

constexpr OperatorEntry kControlTable[] = {
    {OpType::If, read_if},
    {OpType::While, read_while},
};

}  // namespace

OperatorTable control_operators() { return kControlTable; }

}  // namespace redpoll::mnn
