// Builds models through NNAPI, and compiles and runs the last. The input is a series of calls, each a byte that says
// which and then its arguments. Result codes are not looked at: the next call must cope with whatever is left.
#include <android/NeuralNetworks.h>

#include <deque>
#include <memory>
#include <vector>

#include "stream.hpp"

namespace redpoll::fuzz {
namespace {

constexpr uint64_t kTimeout = 50'000'000;
constexpr size_t kMaxElements = 1 << 18;  // The API has no memory limit.

enum Step : uint8_t { kAddOperand, kSetValue, kSetScales, kSetModel, kAddOperation, kFinish, kSteps };

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

class Script {
 public:
  explicit Script(std::string_view bytes) : stream_(bytes) {}

  void play() {
    while (!stream_.empty()) {
      if (drafts_.empty() || drafts_.back().is_finished) begin_model();
      const auto step = static_cast<Step>(stream_.next<uint8_t>() % kSteps);
      if (step == kAddOperand) add_operand();
      if (step == kSetValue) set_value();
      if (step == kSetScales) set_scales();
      if (step == kSetModel) set_model();
      if (step == kAddOperation) add_operation();
      if (step == kFinish && finish()) return compile_and_run();
    }
  }

 private:
  struct Operand {
    ANeuralNetworksOperandType type_with(const std::vector<uint32_t>& shape) const {
      return {code, static_cast<uint32_t>(shape.size()), shape.data(), scale, zero_point};
    }

    int32_t code;
    std::vector<uint32_t> extents;
    float scale;
    int32_t zero_point;
  };

  struct Draft {
    Handle<ANeuralNetworksModel> model;
    std::vector<Operand> operands;
    std::vector<uint32_t> inputs;
    std::vector<uint32_t> outputs;
    bool is_finished = false;
  };

  static size_t count_of(const std::vector<uint32_t>& extents) {
    size_t count = 1;
    for (const uint32_t extent : extents) count = std::min(count * std::max(extent, 1U), kMaxElements + 1);
    return count;
  }

  static size_t bytes_of(int32_t code, const std::vector<uint32_t>& extents) {
    constexpr std::string_view kSizes = "4444411221212111";  // By OperandCode.
    return count_of(extents) * (kSizes[code] - '0');
  }

  ANeuralNetworksModel* model() const { return drafts_.back().model.get(); }

  std::vector<uint32_t> list() {
    std::vector<uint32_t> numbers(stream_.next<uint8_t>() % 64);
    numbers.reserve(1);  // The API takes no null pointers.
    for (uint32_t& number : numbers) number = stream_.next<uint16_t>();
    return numbers;
  }

  // It lives as long as the script, because the API may not copy it.
  std::vector<char>& buffer(size_t size) {
    std::vector<char>& bytes = buffers_.emplace_back(size);
    stream_.fill(bytes.data(), size);
    return bytes;
  }

  void begin_model() {
    ANeuralNetworksModel* created = nullptr;
    ANeuralNetworksModel_create(&created);
    drafts_.push_back({{created, ANeuralNetworksModel_free}});
  }

  void add_operand() {
    const Operand operand{stream_.next<uint8_t>(), list(), stream_.next<float>(), stream_.next<int32_t>()};
    const ANeuralNetworksOperandType type = operand.type_with(operand.extents);
    if (count_of(operand.extents) <= kMaxElements && ANeuralNetworksModel_addOperand(model(), &type) == 0)
      drafts_.back().operands.push_back(operand);
  }

  void set_value() {
    const auto index = stream_.next<uint16_t>();
    const std::vector<Operand>& operands = drafts_.back().operands;
    const bool is_given = stream_.next<uint8_t>() != 0 && index < operands.size();
    const std::vector<char>& value = buffer(is_given ? bytes_of(operands[index].code, operands[index].extents) : 0);
    ANeuralNetworksModel_setOperandValue(model(), index, value.data(), value.size());
  }

  void set_scales() {
    const auto index = stream_.next<uint16_t>();
    const auto axis = stream_.next<uint8_t>();
    std::vector<float> scales(stream_.next<uint8_t>());
    stream_.fill(scales.data(), scales.size() * sizeof(float));
    const ANeuralNetworksSymmPerChannelQuantParams params{axis, static_cast<uint32_t>(scales.size()), scales.data()};
    ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(model(), index, &params);
  }

  void set_model() {
    const auto index = stream_.next<uint16_t>();
    const Draft& other = drafts_[stream_.next<uint8_t>() % drafts_.size()];
    ANeuralNetworksModel_setOperandValueFromModel(model(), index, other.model.get());
  }

  void add_operation() {
    const auto code = stream_.next<uint8_t>();
    const std::vector<uint32_t> inputs = list();
    const std::vector<uint32_t> outputs = list();
    ANeuralNetworksModel_addOperation(model(), code, inputs.size(), inputs.data(), outputs.size(), outputs.data());
  }

  // Returns whether this is the model to run.
  bool finish() {
    Draft& draft = drafts_.back();
    draft.inputs = list();
    draft.outputs = list();
    draft.is_finished = true;
    ANeuralNetworksModel_identifyInputsAndOutputs(model(), draft.inputs.size(), draft.inputs.data(),
                                                  draft.outputs.size(), draft.outputs.data());
    ANeuralNetworksModel_finish(model());
    return stream_.next<uint8_t>() != 0;
  }

  void compile_and_run() {
    ANeuralNetworksDevice* device = nullptr;
    ANeuralNetworks_getDevice(0, &device);
    ANeuralNetworksCompilation* compilation = nullptr;
    ANeuralNetworksCompilation_createForDevices(model(), &device, 1, &compilation);
    const Handle<ANeuralNetworksCompilation> owner(compilation, ANeuralNetworksCompilation_free);
    ANeuralNetworksCompilation_setTimeout(compilation, kTimeout);
    if (ANeuralNetworksCompilation_finish(compilation) != ANEURALNETWORKS_NO_ERROR) return;
    run(compilation);
    run(compilation);
  }

  // For each input: whether it is left out, the extents that the model leaves open, and the elements.
  void run(ANeuralNetworksCompilation* compilation) {
    ANeuralNetworksExecution* execution = nullptr;
    ANeuralNetworksExecution_create(compilation, &execution);
    const Handle<ANeuralNetworksExecution> owner(execution, ANeuralNetworksExecution_free);
    ANeuralNetworksExecution_setTimeout(execution, kTimeout);
    const Draft& draft = drafts_.back();
    for (int32_t i = 0; i < std::ssize(draft.inputs); ++i) {
      const Operand& operand = draft.operands[draft.inputs[i]];
      const bool is_omitted = stream_.next<uint8_t>() == 1;
      std::vector<uint32_t> extents = list();
      if (!operand.extents.empty()) extents.resize(operand.extents.size(), 2);
      for (size_t axis = 0; axis < operand.extents.size(); ++axis)
        extents[axis] = operand.extents[axis] != 0 ? operand.extents[axis] : extents[axis];
      const ANeuralNetworksOperandType type = operand.type_with(extents);
      const std::vector<char>& value = buffer(is_omitted ? 0 : bytes_of(operand.code, extents));
      ANeuralNetworksExecution_setInput(execution, i, is_omitted ? nullptr : &type, value.data(), value.size());
    }
    for (int32_t i = 0; i < std::ssize(draft.outputs); ++i) {
      const Operand& operand = draft.operands[draft.outputs[i]];
      std::vector<char>& result = buffers_.emplace_back(bytes_of(operand.code, operand.extents));
      ANeuralNetworksExecution_setOutput(execution, i, nullptr, result.data(), result.size());
    }
    ANeuralNetworksExecution_compute(execution);
  }

  Stream stream_;
  std::deque<std::vector<char>> buffers_;
  std::vector<Draft> drafts_;
};

}  // namespace
}  // namespace redpoll::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(readability-identifier-naming)
  redpoll::fuzz::Script({data, size}).play();
  return 0;
}
