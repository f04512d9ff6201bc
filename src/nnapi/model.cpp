// The entry points that build a model.
#include "nnapi/model.hpp"

#include "nnapi/memory.hpp"
#include "nnapi/operation.hpp"
#include "nnapi/signature.hpp"

using namespace redpoll;
using namespace redpoll::nnapi;
using Source = Operand::Source;

namespace {

constexpr int kMaxNesting = 16;

Operand& operand_at(ModelDef& model, int64_t index) {
  validate(index >= 0 && index < std::ssize(model.operands), "there is no operand {}", index);
  return model.operands[index];
}

std::vector<uint32_t> checked_indices(ModelDef& model, std::span<const uint32_t> indices) {
  for (const uint32_t index : indices) operand_at(model, index);
  return {indices.begin(), indices.end()};
}

void set_source(Operand& operand, Source source) {
  validate(operand.source != Source::kInput, "an input of the model cannot be given a value");
  validate((operand.type.kind->letter == 'm') == (source == Source::kModel), "{} cannot have such a value",
           operand.type.kind->name);
  operand.source = source;
}

void set_constant(Operand& operand, std::shared_ptr<const void> elements, size_t length) {
  validate(operand.type.is_complete() && length == operand.type.bytes(), "{} bytes cannot be the value of {}", length,
           describe(operand.type));
  set_source(operand, Source::kConstant);
  operand.elements = std::move(elements);
}

std::shared_ptr<const void> keep_value(const void* buffer, size_t length) {
  if (length > ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES) return {std::shared_ptr<void>(), buffer};
  const auto copy = std::make_shared<std::string>(static_cast<const char*>(buffer), length);
  return {copy, copy->data()};
}

}  // namespace

ModelDef& ANeuralNetworksModel::open() {
  expect_state(state == State::kOpen, "the model can no longer be changed");
  return *def;
}

std::shared_ptr<const ModelDef> ANeuralNetworksModel::finished() const {
  expect_state(state == State::kFinished, "the model is not finished");
  return def;
}

int ANeuralNetworksModel_create(ANeuralNetworksModel** model) {
  return result_of(__func__, [&] {
    expect_given(model);
    *model = new ANeuralNetworksModel;
  });
}

void ANeuralNetworksModel_free(ANeuralNetworksModel* model) { delete model; }

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model, const ANeuralNetworksOperandType* type) {
  return result_of(__func__, [&] {
    expect_given(model, type);
    model->open().operands.push_back({OperandType(*type)});
  });
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index, const void* buffer,
                                         size_t length) {
  return result_of(__func__, [&] {
    expect_given(model);
    if (length > 0) expect_given(buffer);
    Operand& operand = operand_at(model->open(), index);
    if (buffer == nullptr) return set_source(operand, Source::kOmitted);
    set_constant(operand, keep_value(buffer, length), length);
  });
}

int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel* model, int32_t index,
                                                   const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return result_of(__func__, [&] {
    expect_given(model, memory);
    Operand& operand = operand_at(model->open(), index);
    validate(!memory->block->type, "memory from a description cannot hold a constant");
    set_constant(operand, {memory->block, memory->block->part(offset, length, Direction::kInput).data()}, length);
  });
}

int ANeuralNetworksModel_setOperandValueFromModel(ANeuralNetworksModel* model, int32_t index,
                                                  const ANeuralNetworksModel* value) {
  return result_of(__func__, [&] {
    expect_given(model, value);
    std::shared_ptr<const ModelDef> referenced = value->finished();
    Operand& operand = operand_at(model->open(), index);
    validate(referenced->nesting < kMaxNesting, "models nest more than {} deep", kMaxNesting);
    set_source(operand, Source::kModel);
    model->def->nesting = std::max(model->def->nesting, referenced->nesting + 1);
    operand.model = std::move(referenced);
  });
}

int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(ANeuralNetworksModel* model, int32_t index,
                                                             const ANeuralNetworksSymmPerChannelQuantParams* params) {
  return result_of(__func__, [&] {
    expect_given(model, params);
    operand_at(model->open(), index).type.set_channel_scales(*params);
  });
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model, ANeuralNetworksOperationType type,
                                      uint32_t input_count, const uint32_t* inputs, uint32_t output_count,
                                      const uint32_t* outputs) {
  return result_of(__func__, [&] {
    expect_given(model, inputs, outputs);
    ModelDef& def = model->open();
    OperationDef operation{&operation_entry(type),
                           checked_indices(def, {inputs, input_count}),
                           checked_indices(def, {outputs, output_count}),
                           {},
                           def.operations.size()};
    operation.requirements = match_signature(def, operation);
    def.operations.push_back(std::move(operation));
  });
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t input_count,
                                                  const uint32_t* inputs, uint32_t output_count,
                                                  const uint32_t* outputs) {
  return result_of(__func__, [&] {
    expect_given(model);
    const std::span given_inputs = list_of(inputs, input_count);
    const std::span given_outputs = list_of(outputs, output_count);
    ModelDef& def = model->open();
    std::set<uint32_t> seen;
    for (const std::span indices : {given_inputs, given_outputs}) {
      for (const uint32_t index : indices) {
        const Operand& operand = operand_at(def, index);
        validate(seen.insert(index).second && operand.source == Source::kOperation && operand.type.kind->letter != 'm',
                 "operand {} is a constant, a model, or already an input or an output", index);
      }
    }
    for (const uint32_t index : def.inputs) def.operands[index].source = Source::kOperation;
    def.inputs.assign(given_inputs.begin(), given_inputs.end());
    def.outputs.assign(given_outputs.begin(), given_outputs.end());
    for (const uint32_t index : def.inputs) def.operands[index].source = Source::kInput;
  });
}

// This only permits less precision, so float32 is always right.
int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model, bool /*allow*/) {
  return result_of(__func__, [&] {
    expect_given(model);
    model->open();
  });
}

int ANeuralNetworksModel_finish(ANeuralNetworksModel* model) {
  return result_of(__func__, [&] {
    expect_given(model);
    ModelDef& def = model->open();
    model->state = ANeuralNetworksModel::State::kInvalid;
    finish(def);
    model->state = ANeuralNetworksModel::State::kFinished;
  });
}
