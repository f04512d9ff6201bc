#include "nnapi/request.hpp"

#include <cstring>

#include "base/os/machine.hpp"

namespace redpoll::nnapi {
namespace {

using Argument = Request::Argument;

bool is_omitted(const Argument& argument) { return argument.buffer.data() == nullptr; }

bool is_aligned(const Argument& argument) {
  return redpoll::is_aligned(argument.buffer.data(), argument.type.kind->dtype);
}

bool overlap(std::span<std::byte> x, std::span<std::byte> y) {
  return std::less()(x.data(), y.data() + y.size()) && std::less()(y.data(), x.data() + x.size());
}

}  // namespace

Request::Request(std::shared_ptr<const Compiled> compiled)
    : compiled_(std::move(compiled)),
      inputs_(compiled_->model().inputs.size()),
      outputs_(compiled_->model().outputs.size()) {}

Request::Settings& Request::settings() {
  expect_state(state_ == State::kPreparing, "the execution can no longer be changed");
  return settings_;
}

Argument Request::describe_argument(Direction direction, int64_t index, const ANeuralNetworksOperandType* type) {
  settings();
  Argument argument{compiled_->type_of(direction, index)};
  expect_state(!arguments(direction)[index], "this input or output has been set already");
  if (type == nullptr) return argument;
  const OperandType given(*type);
  validate(given.has_elements_of(argument.type), "{} with the scale {} is not the model's type", describe(given),
           given.scale);
  argument.type.refine(given.extents);
  return argument;
}

void Request::accept(Direction direction, int64_t index, Argument argument) {
  const OperandType& type = argument.type;
  const size_t length = argument.buffer.size();
  if (!is_omitted(argument) && type.is_complete()) {
    validate(length == type.bytes() || (settings_.allows_padding && length > type.bytes()), "{} bytes cannot hold {}",
             length, describe(type));
    argument.buffer = argument.buffer.first(type.bytes());
  }
  validate(is_omitted(argument) || type.is_complete() || direction == Direction::kOutput,
           "the input {} has unknown dimensions", describe(type));
  arguments(direction)[index] = std::move(argument);
}

void Request::bind(Direction direction, int64_t index, const ANeuralNetworksOperandType* type,
                   std::span<std::byte> buffer) {
  Argument argument = describe_argument(direction, index, type);
  argument.buffer = buffer;
  accept(direction, index, std::move(argument));
}

void Request::bind(Direction direction, int64_t index, const ANeuralNetworksOperandType* type,
                   std::shared_ptr<Block> block, size_t offset, size_t length) {
  Argument argument = describe_argument(direction, index, type);
  if (block->type) {
    validate(offset == 0 && length == 0, "memory from a description is used whole, with an offset and a length of 0");
    validate(std::ranges::count(block->roles, Role{compiled_, direction, index}) > 0, "the memory lacks this role");
    argument.type.refine(block->type->extents);
    length = block->size;
  }
  argument.buffer = block->part(offset, length, direction);
  argument.block = std::move(block);
  accept(direction, index, std::move(argument));
}

bool Request::has_arguments() const {
  const auto is_set = [](const std::optional<Argument>& argument) { return argument.has_value(); };
  return std::ranges::any_of(inputs_, is_set) || std::ranges::any_of(outputs_, is_set);
}

bool Request::knows_output_sizes() const {
  return std::ranges::all_of(
      outputs_, [](const auto& output) { return !output || is_omitted(*output) || output->type.is_complete(); });
}

void Request::begin() {
  State state = state_;
  expect_state(state == State::kPreparing || settings_.is_reusable, "the execution is not reusable");
  const auto is_set = [](const std::optional<Argument>& argument) { return argument.has_value(); };
  for (const auto* list : {&inputs_, &outputs_})
    validate(std::ranges::all_of(*list, is_set), "an input or an output has not been set");
  expect_state(state != State::kComputing && state_.compare_exchange_strong(state, State::kComputing),
               "the execution is being computed");
  begun_ = now();
  deadline_ = deadline_after(settings_.timeout);
}

int Request::compute(const char* function, FunctionRef<uint64_t()> wait) {
  const int code = result_of(function, [&] {
    const uint64_t deadline = std::min(deadline_, wait());
    started_ = now();
    set_loop_timeout(settings_.loop_timeout);
    run_until(deadline, [&] { run(); });
  });
  for (const auto& output : outputs_) {
    if (output->block && output->block->type) output->block->has_value = code == ANEURALNETWORKS_NO_ERROR;
  }
  ended_ = now();
  state_ = code == ANEURALNETWORKS_NO_ERROR                   ? State::kSucceeded
           : code == ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE ? State::kTooShort
                                                              : State::kFailed;
  return code;
}

Tensor Request::feed_of(const Argument& input) const {
  expect(!input.block || input.block->has_value, ANEURALNETWORKS_OP_FAILED,
         "nothing has been written to an input's memory");
  const DType dtype = input.type.kind->dtype;
  const bool is_overwritten =
      std::ranges::any_of(outputs_, [&](const auto& output) { return overlap(output->buffer, input.buffer); });
  if (is_aligned(input) && dtype != DType::kBool && !is_overwritten)
    return {dtype, input.type.extents, input.buffer.data()};
  return import_elements(input.type, input.buffer.data(), compiled_->memory());
}

// Whether the plan may compute in the output's own buffer.
bool Request::is_direct(const Argument& output) const {
  const auto shares = [&](const auto& other) { return &*other != &output && overlap(other->buffer, output.buffer); };
  return !is_omitted(output) && is_aligned(output) && std::ranges::none_of(outputs_, shares);
}

void Request::run() {
  std::vector<bool> given;
  std::vector<Data> feeds;
  for (const auto& input : inputs_) {
    given.push_back(!is_omitted(*input));
    if (given.back()) feeds.emplace_back(feed_of(*input));
  }
  std::vector<Tensor> buffers(outputs_.size());
  std::vector<const Tensor*> targets(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!is_direct(*outputs_[i])) continue;
    buffers[i] = Tensor(DType::kUInt8, {std::ssize(outputs_[i]->buffer)}, outputs_[i]->buffer.data());
    targets[i] = &buffers[i];
  }
  const std::shared_ptr<const Plan> plan = compiled_->plan(given);
  const FlushDenormals flush;
  deliver(plan->run(feeds, targets));
}

void Request::deliver(const std::vector<Data>& results) {
  bool all_fit = true;
  for (size_t i = 0; i < results.size(); ++i) {
    Argument& output = *outputs_[i];
    const Tensor& result = results[i].tensor();
    const auto agrees = [](int64_t declared, int64_t extent) { return declared == 0 || declared == extent; };
    expect(!output.type.has_rank() || std::ranges::equal(output.type.extents, result.shape(), agrees),
           ANEURALNETWORKS_OP_FAILED, "an output does not have the dimensions that were given for it");
    output.result_shape = result.shape();
    output.is_too_short = !is_omitted(output) && result.bytes() > output.buffer.size();
    all_fit = all_fit && !output.is_too_short;
    if (!is_omitted(output) && !output.is_too_short && result.size() > 0 && result.data() != output.buffer.data())
      copy_bytes(output.buffer.data(), result.data(), TensorRef(result).bytes());
  }
  expect(all_fit, ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE, "an output's buffer is too short");
}

const Argument& Request::result(int64_t output) const {
  expect_state(state_ == State::kSucceeded || state_ == State::kTooShort, "the execution has not ended, or has failed");
  compiled_->type_of(Direction::kOutput, output);
  return *outputs_[output];
}

uint64_t Request::duration(bool includes_waiting) const {
  expect_state(state_ == State::kSucceeded || state_ == State::kTooShort, "the execution has not ended, or has failed");
  return settings_.is_measured && state_ == State::kSucceeded ? ended_ - (includes_waiting ? begun_ : started_)
                                                              : UINT64_MAX;
}

}  // namespace redpoll::nnapi
