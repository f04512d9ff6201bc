// Branches and loops, whose first operands are other models.
#include "ops/core/control.hpp"
#include "nnapi/deadline.hpp"
#include "nnapi/operators/tables.hpp"

namespace redpoll::nnapi {
namespace {

using ModelPtr = std::shared_ptr<const ModelDef>;

const ModelDef& referenced(const Declaration& n, size_t input) {
  validate(n.operand(input).model != nullptr, "input {} of {} has not been given a model", input, n.def.entry->name);
  return *n.operand(input).model;
}

// Operands of two models that stand for the same values.
void validate_match(const ModelDef& outer, std::span<const uint32_t> outer_operands, const ModelDef& inner,
                    std::span<const uint32_t> inner_operands) {
  validate(outer_operands.size() == inner_operands.size(), "a referenced model has {} operands where {} are needed",
           inner_operands.size(), outer_operands.size());
  for (size_t i = 0; i < outer_operands.size(); ++i) {
    OperandType type = outer.operands[outer_operands[i]].type;
    const OperandType& other = inner.operands[inner_operands[i]].type;
    validate(type.has_elements_of(other), "a referenced model has {} in place of {}", describe(other), describe(type));
    type.refine(other.extents);
  }
}

void validate_condition(const OperandType& type) {
  validate(type.kind->letter == 'B' && type.extents == std::vector<int64_t>{1}, "a condition cannot be {}",
           describe(type));
}

void check_if(const Declaration& n) {
  validate_condition(n.input(0));
  for (const size_t branch : {1, 2}) {
    const ModelDef& inner = referenced(n, branch);
    validate_match(n.model, std::span(n.def.inputs).subspan(3), inner, inner.inputs);
    validate_match(n.model, n.def.outputs, inner, inner.outputs);
  }
}

// The body gives new values for the first of the arguments, and the loop returns the first of those.
void check_while(const Declaration& n) {
  const std::span arguments = std::span(n.def.inputs).subspan(2);
  const ModelDef& condition = referenced(n, 0);
  const ModelDef& body = referenced(n, 1);
  validate(condition.outputs.size() == 1 && n.output_count() <= body.outputs.size() &&
               body.outputs.size() <= arguments.size(),
           "a model of the loop has the wrong number of outputs");
  validate_condition(condition.operands[condition.outputs[0]].type);
  validate_match(n.model, arguments, condition, condition.inputs);
  validate_match(n.model, arguments, body, body.inputs);
  validate_match(body, std::span(body.inputs).first(body.outputs.size()), body, body.outputs);
  validate_match(n.model, n.def.outputs, body, std::span(body.outputs).first(n.output_count()));
}

Values lower_if(Builder& b, const Operation& n) {
  const auto branch = [&](size_t input) -> Recipe {
    return [model = n.operand(input).model](Builder& inner, const Values& arguments) {
      return lower_model(inner, model, arguments);
    };
  };
  return if_then_else(b, n[0], n.inputs_from(3), branch(1), branch(2));
}

struct While {
  // `operands` holds the first condition and then the arguments.
  Values operator()(Builder& b, const Values& operands) const {
    const auto carried = operands.begin() + 1 + std::ssize(body->outputs);
    LoopOperands parts{nullptr, operands[0], {operands.begin() + 1, carried}, {carried, operands.end()}};
    parts.captured.push_back(read_clock(b, operands[0]));
    return loop(b, parts, [*this](Builder& inner, const Values& inputs) { return trip(inner, inputs); });
  }

  Values trip(Builder& b, const Values& inputs) const {
    Values arguments(inputs.begin() + 2, inputs.end() - 1);
    Values results = lower_model(b, body, arguments);
    std::ranges::copy(results, arguments.begin());
    const Values goes_on =
        lower(b, {lower_model(b, condition, arguments)[0], inputs.back()}, 1,
              [](Builder& inner, const Values& pair) { return Values{within_time(inner, pair[0], pair[1])}; });
    results.insert(results.begin(), goes_on[0]);
    return results;
  }

  ModelPtr condition;
  ModelPtr body;
};

Values lower_while(Builder& b, const Operation& n) {
  const While how{n.operand(0).model, n.operand(1).model};
  Values operands = n.inputs_from(2);
  operands.insert(operands.begin(), lower_model(b, how.condition, operands)[0]);
  return lower(b, operands, how.body->outputs.size(), how);
}

constexpr OperationEntry kControlTable[] = {
    {OPERATION(IF), lower_if, "", "B1 m m [.+ -> .+", check_if},
    {OPERATION(WHILE), lower_while, "", "m m .+ -> .+", check_while},
};

}  // namespace

OperationTable control_operations() { return kControlTable; }

}  // namespace redpoll::nnapi
