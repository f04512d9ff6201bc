#include "nnapi/operation.hpp"
#include "nnapi/operators/tables.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::nnapi {
namespace {

// Gives a result its operand's encoding, and holds it to the dimensions that are declared.
Value* conform(Builder& b, Value* result, const OperandType& type) {
  if (!result->type.is_ranked_tensor()) return result;  // It is a referenced model's, and has been through this there.
  if (type.kind->is_tensor()) result = raise_rank(b, result, 1);
  if (type.has_rank()) {
    Dim fits = result->rank() == std::ssize(type.extents) ? 1 : 0;
    for (int axis = 0; fits != 0 && axis < result->rank(); ++axis) {
      if (type.extents[axis] != 0) fits = both(fits, equal(result->dim(axis), type.extents[axis]));
    }
    b.require(fits, "a result has the shape {}, but is declared as {}", {result->shape(), to_shape(type.extents)});
  }
  return encode(b, result, type.encoding);
}

// `operands` shows which inputs are given. The recipe receives those alone.
Recipe recipe_of(std::shared_ptr<const ModelDef> model, const OperationDef& def, const Values& operands) {
  return [model = std::move(model), &def, given = std::vector<bool>(operands.begin(), operands.end())](
             Builder& b, const Values& values) {
    Values inputs;
    auto next = values.begin();
    for (size_t i = 0; i < given.size(); ++i) {
      const Value* input = inputs.emplace_back(given[i] ? *next++ : nullptr);
      if (input != nullptr)
        validate(def.requirements[i].allows(input->rank()), "input {} cannot have {} axes", i, input->rank());
    }
    const Operation operation(b, {*model, def}, std::move(inputs));
    Values results = def.entry->lower(b, operation);
    validate(results.size() >= def.outputs.size(), "there are {} results, not {}", results.size(), def.outputs.size());
    results.resize(def.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = conform(b, results[i], operation.output(i));
    return results;
  };
}

Values lower_operation(Builder& b, const std::shared_ptr<const ModelDef>& model, const OperationDef& def,
                       Values& values) {
  Values operands;
  for (const uint32_t index : def.inputs) {
    const Operand& operand = model->operands[index];
    if (operand.source == Operand::Source::kConstant && values[index] == nullptr)
      values[index] = b.constant(import_elements(operand.type, operand.elements.get(), b.memory()));
    validate(values[index] != nullptr || operand.model || def.requirements[operands.size()].is_optional,
             "input {} cannot be left out", operands.size());
    operands.push_back(values[index]);
  }
  const Recipe recipe = recipe_of(model, def, operands);
  std::erase(operands, nullptr);
  return lower(b, operands, def.outputs.size(), recipe);
}

}  // namespace

const OperationEntry& operation_entry(int32_t code) {
  for (const auto family : kFamilies) {
    for (const OperationEntry& entry : family()) {
      if (entry.code == code) return entry;
    }
  }
  fail<ModelError>("there is no operation {}", code);
}

Values lower_model(Builder& b, const std::shared_ptr<const ModelDef>& model, const Values& inputs) {
  Values values(model->operands.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[model->inputs[i]] = inputs[i];
  const OriginPtr caller = b.origin();
  for (const OperationDef& def : model->operations) {
    const auto origin = std::make_shared<Origin>(Origin{std::string(def.entry->name), std::to_string(def.number)});
    b.set_origin(origin);
    try {
      const Values results = lower_operation(b, model, def, values);
      for (size_t i = 0; i < results.size(); ++i) values[def.outputs[i]] = results[i];
    } catch (const Error&) {
      rethrow_with_context(to_string(*origin));
    }
  }
  if (caller) b.set_origin(caller);
  Values outputs;
  for (const uint32_t index : model->outputs) outputs.push_back(values[index]);
  return outputs;
}

}  // namespace redpoll::nnapi
