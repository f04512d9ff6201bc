#include "onnxruntime/binding.hpp"

#include <algorithm>

#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

using Bound = OrtIoBinding::Bound;

void rebind(std::vector<Bound>& list, Bound bound) {
  const auto earlier = std::ranges::find(list, bound.name, &Bound::name);
  (earlier != list.end() ? *earlier : list.emplace_back()) = std::move(bound);
}

// A caller may take an output once, and read each later run's result from it. That holds while the shape is the same.
void keep_result(Bound& output, OrtValue result) {
  const DenseTensor* before = output.value.as_tensor();
  const DenseTensor* now = result.as_tensor();
  if (before != nullptr && now != nullptr && before->is_shared() && before->dtype() == now->dtype() &&
      before->shape() == now->shape()) {
    before->assign(now->to_engine());
  } else {
    output.value = std::move(result);
  }
}

}  // namespace

void CreateIoBinding(OrtSession& session, OrtIoBinding*& out) { out = new OrtIoBinding{session.model}; }

void BindInput(OrtIoBinding& binding, Text name, const OrtValue& value) {
  try {
    binding.model->engine->input_index(name);
  } catch (const InputError& error) {
    throw Failure(ErrorCode::kFail, error.what());
  }
  rebind(binding.inputs, {std::string(name), value});
}

void BindOutput(OrtIoBinding& binding, Text name, const OrtValue& value) {
  rebind(binding.outputs, {std::string(name), value});
}

void BindOutputToDevice(OrtIoBinding& binding, Text name, const OrtMemoryInfo& memory) {
  memory.expect_on_host();
  rebind(binding.outputs, {std::string(name), {}, true});
}

void ClearBoundInputs(OrtIoBinding* binding) noexcept {
  if (binding != nullptr) binding->inputs.clear();
}

void ClearBoundOutputs(OrtIoBinding* binding) noexcept {
  if (binding != nullptr) binding->outputs.clear();
}

void RunWithBinding(OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
  Request request(session.model, options);
  for (const Bound& input : binding.inputs) request.feed(input.name, input.value);
  for (const Bound& output : binding.outputs)
    request.fetch(output.name, output.is_allocated_by_runs ? nullptr : &output.value);
  for (size_t i = 0; OrtValue & result : request.run()) keep_result(binding.outputs[i++], std::move(result));
}

void GetBoundOutputNames(const OrtIoBinding& binding, OrtAllocator& allocator, char*& characters, size_t*& lengths,
                         size_t& count) {
  Allocated<size_t> sizes = allocate<size_t>(allocator, binding.outputs.size());
  std::string joined;
  for (size_t i = 0; const Bound& output : binding.outputs) {
    sizes[i++] = output.name.size();
    joined += output.name;
  }
  characters = binding.outputs.empty() ? nullptr : allocate_text(allocator, joined).release();
  lengths = sizes.release();
  count = binding.outputs.size();
}

void GetBoundOutputValues(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  for (const Bound& output : binding.outputs) copies.push_back(std::make_unique<OrtValue>(output.value));
  values = hand_over(allocator, std::move(copies));
  count = binding.outputs.size();
}

}  // namespace redpoll::ort
