// The rules that only a whole model can meet.
#include <queue>

#include "nnapi/model.hpp"
#include "nnapi/operation.hpp"

namespace redpoll::nnapi {
namespace {

using Source = Operand::Source;

void validate_writes(const ModelDef& model) {
  std::vector<bool> is_written(model.operands.size());
  for (const OperationDef& operation : model.operations) {
    for (const uint32_t index : operation.outputs) {
      validate(model.operands[index].source == Source::kOperation && !is_written[index],
               "operand {} is written by an operation, but has a value already", index);
      is_written[index] = true;
    }
  }
  for (const uint32_t index : model.outputs)
    validate(is_written[index], "the output operand {} is never written", index);
  for (const OperationDef& operation : model.operations) {
    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      const uint32_t index = operation.inputs[i];
      const Operand& operand = model.operands[index];
      validate(operand.source != Source::kOperation || is_written[index], "operand {} is read but never written",
               index);
      validate(operand.source != Source::kOmitted || operation.requirements[i].is_optional,
               "input {} of {} cannot be left out", i, operation.entry->name);
    }
  }
}

void sort_operations(ModelDef& model) {
  std::vector<std::vector<size_t>> readers(model.operands.size());
  std::vector<size_t> waits_for(model.operations.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;  // Keeps an order that is right already.
  for (const OperationDef& operation : model.operations) {
    for (const uint32_t index : operation.inputs) {
      if (model.operands[index].source != Source::kOperation) continue;
      readers[index].push_back(operation.number);
      ++waits_for[operation.number];
    }
    if (waits_for[operation.number] == 0) ready.push(operation.number);
  }
  std::vector<OperationDef> sorted;
  while (!ready.empty()) {
    sorted.push_back(model.operations[ready.top()]);
    ready.pop();
    for (const uint32_t index : sorted.back().outputs) {
      for (const size_t reader : readers[index]) {
        if (--waits_for[reader] == 0) ready.push(reader);
      }
    }
  }
  validate(sorted.size() == model.operations.size(), "the operations form a cycle");
  model.operations = std::move(sorted);
}

}  // namespace

void finish(ModelDef& model) {
  validate(!model.outputs.empty(), "the model has no outputs");
  for (const Operand& operand : model.operands) {
    validate(!operand.type.kind->is_quantized() || operand.type.encoding.quantization,
             "an operand with a scale per channel was given no scales");
  }
  validate_writes(model);
  sort_operations(model);
}

}  // namespace redpoll::nnapi
