#include "onnxruntime/request.hpp"

#include "base/watch.hpp"
#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

Data placeholder_for(const TensorInfo& input) {
  if (input.key_dtype) return Map{Tensor(*input.key_dtype, {0}), Tensor(*input.dtype, {0})};
  if (input.is_sequence) return std::vector<Tensor>();
  std::vector<int64_t> shape;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>()))
    shape.push_back(std::holds_alternative<int64_t>(dimension) ? std::get<int64_t>(dimension) : 0);
  return Tensor(*input.dtype, std::move(shape));
}

}  // namespace

Request::Request(std::shared_ptr<const LoadedModel> model, const OrtRunOptions* options)
    : model_(std::move(model)),
      cancellation_(options != nullptr ? options->termination.cancellation() : nullptr),
      feeds_(model_->feeds.size()) {
  fetches_.reserve(model_->outputs.size());
}

void Request::feed(Text name, const OrtValue& value) {
  const int index = model_->engine->input_index(name);
  if (index < 0) return;
  feeds_[index] = to_engine(value);
  if (model_->has_fixed_sizes) check_feed(model_->feeds[index], feeds_[index]);
}

void Request::fetch(Text name, const OrtValue* target) {
  Fetch& wanted = fetches_.emplace_back(Fetch{model_->engine->output_index(name)});
  if (target != nullptr && target->as_tensor() != nullptr) wanted.target = target->tensor();
}

// ONNX Runtime misses an input only when a node reads it.
void Request::complete_feeds() {
  for (size_t i = 0; i < model_->inputs().size(); ++i) {
    const TensorInfo& input = model_->feeds[i];
    if (!feeds_[i].is_none() || input.is_optional) continue;
    if (!model_->engine->unread_inputs().contains(input.name))
      throw Failure(ErrorCode::kFail, text("input '{}' is missing; it must be {}", input.name, describe_type(input)));
    feeds_[i] = placeholder_for(input);
  }
}

std::vector<OrtValue> Request::run() {
  if (fetches_.empty()) fail<InputError>("no output is asked for");
  complete_feeds();
  std::vector<const Tensor*> buffers;
  for (const Fetch& wanted : fetches_) {
    if (!wanted.target) continue;
    buffers.resize(model_->outputs.size());
    buffers[wanted.output] = wanted.target->view();
  }
  const Watch watch({.cancellation = cancellation_.get()});
  const std::vector<Data> results = model_->engine->run(feeds_, buffers);

  std::vector<OrtValue> values;
  values.reserve(fetches_.size());
  for (const auto& [output, target] : fetches_) {
    if (target) target->assign(results[output].tensor());
    values.push_back(target ? OrtValue{*target} : from_engine(results[output], model_->outputs[output].dtype));
  }
  return values;
}

}  // namespace redpoll::ort
