// Branches, loops, calls and resource variables. The variables go through subgraphs as extra operands and results.
#include "ops/core/control.hpp"
#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"

namespace redpoll::tflite {
namespace {

using SubgraphPtr = std::shared_ptr<const Subgraph>;

Values joined(Values first, std::span<Value* const> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

SubgraphPtr callee(const Operation& n, size_t index, size_t inputs, size_t outputs) {
  validate(index < n.def().subgraphs.size(), "the options name no subgraph");
  const SubgraphPtr& graph = n.def().subgraphs[index];
  validate(graph->inputs.size() == inputs && graph->outputs.size() == outputs,
           "a subgraph has {} inputs and {} outputs, but must have {} and {}", graph->inputs.size(),
           graph->outputs.size(), inputs, outputs);
  return graph;
}

Recipe call_of(SubgraphPtr graph) {
  return
      [graph = std::move(graph)](Builder& b, const Values& arguments) { return lower_subgraph(b, *graph, arguments); };
}

// Takes the variables off the end of a subgraph's results.
Values keep_variables(Operation& n, Values results) {
  n.variables().assign(results.begin() + std::ssize(n.def().outputs), results.end());
  results.resize(n.output_count());
  return results;
}

Values lower_if(Builder& b, Operation& n) {
  Value* condition = n[0];
  const Values inputs = n.inputs();
  const auto branch = [&](size_t index) { return call_of(callee(n, index, inputs.size() - 1, n.output_count())); };
  const Values arguments = joined({inputs.begin() + 1, inputs.end()}, n.variables());
  return keep_variables(n, if_then_else(b, condition, arguments, branch(0), branch(1)));
}

// Halves the branches at each step. The first argument is the number of the one to take, and theirs start at `first`.
Values take_branch(Builder& b, const std::vector<SubgraphPtr>& branches, int64_t first, const Values& arguments) {
  if (branches.size() == 1) return lower_subgraph(b, *branches[0], {arguments.begin() + 1, arguments.end()});
  const int64_t half = std::ssize(branches) / 2;
  const auto among = [&](int64_t begin, int64_t end) -> Recipe {
    return [part = std::vector(branches.begin() + begin, branches.begin() + end), number = first + begin](
               Builder& inner, const Values& values) {
      return lower(
          inner, values, values.size() - 1 - part[0]->inputs.size() + part[0]->outputs.size(),
          [part, number](Builder& later, const Values& known) { return take_branch(later, part, number, known); });
    };
  };
  Value* is_early = binary(b, BinaryKind::kLess, arguments[0], static_cast<double>(first + half));
  return if_then_else(b, is_early, arguments, among(0, half), among(half, std::ssize(branches)));
}

// A number that no branch has takes the last.
Values lower_case(Builder& b, Operation& n) {
  validate_integer(n[0], "the number of a branch");
  const std::vector<SubgraphPtr>& branches = n.def().subgraphs;
  for (size_t i = 0; i < std::max<size_t>(branches.size(), 1); ++i) callee(n, i, n.input_count() - 1, n.output_count());
  Values arguments = joined(n.inputs(), n.variables());
  Value* number = cast(b, n[0], DType::kInt64);
  arguments[0] = select(b, binary(b, BinaryKind::kLess, number, 0.0), b.from_dim(std::ssize(branches)), number);
  return keep_variables(n, take_branch(b, branches, 0, arguments));
}

Values lower_composite(Builder& b, Operation& n) {
  const SubgraphPtr graph = callee(n, 0, n.input_count(), n.output_count());
  return keep_variables(n, lower_subgraph(b, *graph, joined(n.inputs(), n.variables())));
}

// A loop's arguments are its operands and then the variables. Handles among them stay constants, so they are not
// carried from trip to trip.
struct While {
  Values arguments_from(Builder& b, std::span<Value* const> carried) const {
    Values arguments(carried.begin(), carried.end());
    for (const auto& [at, handle] : handles) arguments.insert(arguments.begin() + at, b.constant(handle));
    return arguments;
  }

  // The condition, and then what is carried.
  Values test(Builder& b, Values arguments) const {
    const Values results = lower_subgraph(b, *condition, arguments);
    std::copy(results.begin() + 1, results.end(), arguments.begin() + std::ssize(condition->inputs));
    for (auto entry = handles.rbegin(); entry != handles.rend(); ++entry) {
      if (known_scalar(arguments[entry->first]) != TensorRef(entry->second).get<double>(0))
        fail<UnsupportedError>("a resource that changes from trip to trip");
      arguments.erase(arguments.begin() + entry->first);
    }
    return joined({results[0]}, arguments);
  }

  Values run(Builder& b, const Values& tested) const {
    validate(tested[0]->dtype() == DType::kBool, "the condition must be bool, but is {}", name_of(tested[0]->dtype()));
    return loop(b, {nullptr, tested[0], {tested.begin() + 1, tested.end()}},
                [*this](Builder& inner, const Values& inputs) {
                  return test(inner, lower_subgraph(inner, *body, arguments_from(inner, std::span(inputs).subspan(2))));
                });
  }

  SubgraphPtr condition;
  SubgraphPtr body;
  std::map<int64_t, Tensor> handles;
};

Values lower_while(Builder& b, Operation& n) {
  const size_t count = n.output_count();
  validate(n.input_count() == count, "the loop has {} inputs and {} outputs", n.input_count(), count);
  While how{callee(n, 0, count, 1), callee(n, 1, count, count)};
  for (size_t i = 0; i < count; ++i) {
    if (n.input(i).kind == TensorDef::Kind::kHandle) how.handles[static_cast<int64_t>(i)] = demand_constant(n[i]);
  }
  const Values tested = how.test(b, joined(n.inputs(), n.variables()));
  const Values last = lower(b, tested, tested.size() - 1,
                            [how](Builder& inner, const Values& values) { return how.run(inner, values); });
  return keep_variables(n, how.arguments_from(b, last));
}

// The initializers have run by the time that the model is loaded.
Values lower_call_once(Builder& /*b*/, Operation& /*n*/) { return {}; }

Values lower_handle(Builder& b, Operation& n) {
  validate(n.def().options.AsVarHandle() != nullptr, "the options name no variable");
  return {b.from_dim(static_cast<int64_t>(n.def().handle), DType::kInt32)};
}

Value*& variable_of(Operation& n) {
  const int64_t number = n.integer(0);
  validate(n.input(0).kind == TensorDef::Kind::kHandle && number >= 0 && number < std::ssize(n.variables()),
           "input 0 is no handle of a variable");
  return n.variables()[number];
}

Values lower_read(Builder& /*b*/, Operation& n) {
  Value* value = variable_of(n);
  validate(value->dtype() != kUnassigned, "the variable is read before anything is assigned to it");
  return {value};
}

Values lower_assign(Builder& /*b*/, Operation& n) {
  variable_of(n) = n[1];
  return {};
}

constexpr OperatorEntry kControlTable[] = {
    {"ASSIGN_VARIABLE", lower_assign, kAnyType},
    {"CALL_ONCE", lower_call_once},
    {"IF", lower_if, kAnyType},
    {"READ_VARIABLE", lower_read, kAnyType},
    {"STABLEHLO_CASE", lower_case, kAnyType},
    {"STABLEHLO_COMPOSITE", lower_composite, kAnyType},
    {"VAR_HANDLE", lower_handle},
    {"WHILE", lower_while, kAnyType},
};

}  // namespace

OperatorTable control_operators() { return kControlTable; }

}  // namespace redpoll::tflite
