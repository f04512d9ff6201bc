#include "nnapi/compilation.hpp"

#include "backends/cpu/cpu_backend.hpp"
#include "base/allowance.hpp"
#include "base/os/machine.hpp"
#include "nnapi/deadline.hpp"
#include "nnapi/device.hpp"
#include "nnapi/operation.hpp"

using namespace redpoll;
using namespace redpoll::nnapi;

namespace {

// Each plan packs weights of its own. A program usually leaves the same inputs out every time.
constexpr size_t kMaxPlans = 4;

Type input_type(Builder& b, const OperandType& declared) {
  Type type = Type::tensor(declared.kind->dtype, std::nullopt);
  if (!declared.has_rank()) return type;
  type.shape.emplace();
  for (const int64_t extent : declared.extents) type.shape->push_back(extent != 0 ? extent : b.new_extent());
  return type;
}

bool has_optional_inputs(const ModelDef& model) {
  return std::ranges::any_of(model.operations, [&](const OperationDef& operation) {
    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      const bool is_input = model.operands[operation.inputs[i]].source == Operand::Source::kInput;
      if (is_input && operation.requirements[i].is_optional) return true;
    }
    return false;
  });
}

// About what a file would take that held the model, and once each those that it refers to.
int64_t bytes_of(const ModelDef& model, std::set<const ModelDef*>& counted) {
  constexpr int64_t kBytesPerOperand = 32;
  if (!counted.insert(&model).second) return 0;
  int64_t bytes = 0;
  for (const Operand& operand : model.operands) {
    bytes += kBytesPerOperand + (operand.model ? bytes_of(*operand.model, counted) : 0);
    if (operand.source == Operand::Source::kConstant) bytes += static_cast<int64_t>(operand.type.bytes());
  }
  return bytes;
}

void create(ANeuralNetworksModel* model, bool is_for_device, ANeuralNetworksCompilation** compilation) {
  expect_given(model, compilation);
  *compilation = nullptr;
  *compilation = new ANeuralNetworksCompilation{std::make_shared<Compiled>(model->finished(), is_for_device)};
}

int prefer(const char* function, const ANeuralNetworksCompilation* compilation, Direction direction, uint32_t index,
           uint32_t* answer, uint32_t bytes) {
  return result_of(function, [&] {
    expect_given(compilation, answer);
    compilation->finished()->type_of(direction, index);
    *answer = bytes;
  });
}

}  // namespace

Compiled::Compiled(std::shared_ptr<const ModelDef> model, bool is_for_device)
    : model_(std::move(model)), is_for_device_(is_for_device), target_{MemoryBudget(0)}, plans_(kMaxPlans) {
  target_.backend = std::make_shared<cpu::CpuBackend>(choose_isa(), Threads(physical_cores()), target_.memory);
}

const OperandType& Compiled::type_of(Direction direction, int64_t index) const {
  const bool is_input = direction == Direction::kInput;
  const std::vector<uint32_t>& operands = is_input ? model_->inputs : model_->outputs;
  validate(index >= 0 && index < std::ssize(operands), "there is no {} {}", is_input ? "input" : "output", index);
  return model_->operands[operands[index]].type;
}

void Compiled::expect_device() const {
  validate(is_for_device_, "this needs a compilation from ANeuralNetworksCompilation_createForDevices");
}

std::shared_ptr<const Plan> Compiled::plan(const std::vector<bool>& given) const {
  return plans_.find_or_make<Plan>(std::string(given.begin(), given.end()), [&] { return build(given); });
}

std::shared_ptr<const Plan> Compiled::build(const std::vector<bool>& given) const {
  std::set<const ModelDef*> counted;
  const Allowance allowance(target_.memory, bytes_of(*model_, counted));
  Graph graph;
  Builder b(graph, target_.memory);
  Values inputs;
  for (int64_t i = 0; i < std::ssize(given); ++i)
    inputs.push_back(given[i] ? graph.add_input(input_type(b, type_of(Direction::kInput, i))) : nullptr);
  for (Value* output : lower_model(b, model_, inputs)) graph.add_output(output);
  return std::make_shared<Plan>(graph, target_);
}

void ANeuralNetworksCompilation::expect_open() const {
  expect_state(is_open, "the compilation can no longer be changed");
}

const std::shared_ptr<const Compiled>& ANeuralNetworksCompilation::finished() const {
  expect_state(is_finished, "the compilation is not finished");
  return compiled;
}

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model, ANeuralNetworksCompilation** compilation) {
  return result_of(__func__, [&] { create(model, false, compilation); });
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices, uint32_t device_count,
                                                ANeuralNetworksCompilation** compilation) {
  return result_of(__func__, [&] {
    expect_given(model, compilation);
    validate_devices(devices, device_count);
    create(model, true, compilation);
  });
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) { delete compilation; }

// These three are hints. Compiling is too quick to be worth a cache, and there is only one way to run.

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation, const char* folder,
                                          const uint8_t* token) {
  return result_of(__func__, [&] {
    expect_given(compilation, folder, token);
    compilation->expect_open();
  });
}

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation, int32_t preference) {
  return result_of(__func__, [&] {
    expect_given(compilation);
    compilation->expect_open();
    validate(preference >= ANEURALNETWORKS_PREFER_LOW_POWER && preference <= ANEURALNETWORKS_PREFER_SUSTAINED_SPEED,
             "there is no preference {}", preference);
  });
}

int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority) {
  return result_of(__func__, [&] {
    expect_given(compilation);
    compilation->expect_open();
    validate(priority == ANEURALNETWORKS_PRIORITY_LOW || priority == ANEURALNETWORKS_PRIORITY_MEDIUM ||
                 priority == ANEURALNETWORKS_PRIORITY_HIGH,
             "there is no priority {}", priority);
  });
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation, uint64_t duration) {
  return result_of(__func__, [&] {
    expect_given(compilation);
    compilation->expect_open();
    compilation->compiled->expect_device();
    compilation->timeout = duration;
  });
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  return result_of(__func__, [&] {
    expect_given(compilation);
    compilation->expect_open();
    compilation->is_open = false;
    const uint64_t deadline = deadline_after(compilation->timeout);
    const ModelDef& model = compilation->compiled->model();
    // The model need only be valid with the inputs that executions give.
    if (!has_optional_inputs(model))
      run_until(deadline, [&] { compilation->compiled->plan(std::vector(model.inputs.size(), true)); });
    check_deadline(deadline);
    compilation->is_finished = true;
  });
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForInput(const ANeuralNetworksCompilation* compilation,
                                                                   uint32_t index, uint32_t* alignment) {
  return prefer(__func__, compilation, Direction::kInput, index, alignment, kAlignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForOutput(const ANeuralNetworksCompilation* compilation,
                                                                    uint32_t index, uint32_t* alignment) {
  return prefer(__func__, compilation, Direction::kOutput, index, alignment, kAlignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForInput(const ANeuralNetworksCompilation* compilation,
                                                                 uint32_t index, uint32_t* padding) {
  return prefer(__func__, compilation, Direction::kInput, index, padding, 1);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForOutput(const ANeuralNetworksCompilation* compilation,
                                                                  uint32_t index, uint32_t* padding) {
  return prefer(__func__, compilation, Direction::kOutput, index, padding, 1);
}
