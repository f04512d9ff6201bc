#include "api/session.hpp"

#include <cstring>

#include "api/resources.hpp"
#include "backends/cpu/cpu_backend.hpp"
#include "base/allowance.hpp"
#include "base/error.hpp"

namespace redpoll {
namespace {

// What inference has found, with the file's own names for sizes that vary, and its word for whatever only a run tells.
TensorInfo info_of(const Type& type, TensorInfo hint) {
  if (type.kind == Type::Kind::kUnknown) return hint;
  TensorInfo info{
      hint.name, type.dtype, hint.shape, {}, type.kind == Type::Kind::kSequence, type.optional || hint.is_optional};
  if (type.quantization) info.quantization = *type.quantization;
  if (!type.shape) return info;
  info.shape.emplace();
  const bool has_names = hint.shape && hint.shape->size() == type.shape->size();
  for (const Dim& dim : *type.shape) {
    const auto* name = has_names ? std::get_if<std::string>(&(*hint.shape)[info.shape->size()]) : nullptr;
    info.shape->push_back(dim.is_constant() ? Dimension(dim.constant())
                                            : (name != nullptr && !name->empty() ? *name : to_string(dim)));
  }
  return info;
}

std::string describe(const Tensor& tensor) { return text("{}{}", name_of(tensor.dtype()), to_string(tensor.shape())); }

void check_tensor(const TensorInfo& info, const Tensor& tensor) {
  check_rank(tensor.shape().size());
  const auto agrees = [](const Dimension& declared, int64_t extent) {
    return !std::holds_alternative<int64_t>(declared) || std::get<int64_t>(declared) == extent;
  };
  if (tensor.dtype() != info.dtype || (info.shape && !std::ranges::equal(*info.shape, tensor.shape(), agrees))) {
    fail<InputError>("input '{}' must be {}, but is {}", info.name, describe_type(info), describe(tensor));
  }
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.dtype()) != 0) {
    fail<InputError>("input '{}' is not aligned for {}", info.name, name_of(tensor.dtype()));
  }
}

void check_feed(const TensorInfo& info, const Data& feed) {
  if (feed.is_none()) {
    if (!info.is_optional) fail<InputError>("input '{}' is missing; it must be {}", info.name, describe_type(info));
  } else if (feed.is_sequence() != info.is_sequence) {
    fail<InputError>("input '{}' must be {}, but is a {}", info.name, describe_type(info),
                     info.is_sequence ? "tensor" : "sequence");
  } else if (feed.is_sequence()) {
    for (const Tensor& item : feed.sequence()) check_tensor(info, item);
  } else {
    check_tensor(info, feed.tensor());
  }
}

bool overlap(const Tensor& x, const Tensor& y) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data()); };
  return std::max(start(x), start(y)) < std::min(start(x) + x.bytes(), start(y) + y.bytes());
}

std::span<const Tensor> tensors_of(const Data& data) {
  if (data.is_none()) return {};
  return data.is_tensor() ? std::span(&data.tensor(), 1) : data.sequence();
}

}  // namespace

Session::Session(const Options& options)
    : memory_(options.memory_limit),
      isa_(choose_isa()),
      threads_(thread_count(options.threads)),
      uses_bfloats_(options.precision == Precision::kBFloat16 && multiplies_bfloats(isa_)) {
  if (options.precision != Precision::kFloat32 && options.precision != Precision::kBFloat16)
    fail<InputError>("there is no precision {}", static_cast<int>(options.precision));
}

Session::Session(const std::filesystem::path& path, const Options& options, Mode mode, bool maps_weights)
    : Session(options) {
  const Allowance allowance(memory_, 0);
  const auto read = [&] {
    const MappedFile file(path);
    return import_model({file.bytes(), &file, path, options.outputs, memory_, options.signature, maps_weights});
  };
  within_memory([&] { plan(read(), mode); });
}

Session::Session(std::string_view bytes, const Options& options, Mode mode) : Session(options) {
  const Allowance allowance(memory_, 0);
  within_memory([&] { plan(import_model({bytes, nullptr, {}, options.outputs, memory_, options.signature}), mode); });
}

void Session::plan(ImportedModel model, Mode mode) {
  Graph& graph = *model.graph;
  for (size_t i = 0; i < model.input_names.size(); ++i)
    inputs_.push_back(info_of(graph.inputs()[i]->type, {model.input_names[i]}));
  for (size_t i = 0; i < model.output_hints.size(); ++i)
    outputs_.push_back(info_of(graph.outputs()[i]->type, model.output_hints[i]));
  state_.start_from(std::move(model.initial_state));
  format_ = std::move(model.format);
  operator_counts_ = std::move(model.operator_counts);
  unused_inputs_ = std::move(model.unused_inputs);
  if (mode == Mode::kFast)
    backend_ = std::make_shared<cpu::CpuBackend>(isa_, Threads(threads_), memory_, uses_bfloats_);
  plan_ = std::make_unique<Plan>(graph, Target{memory_, backend_});
}

int Session::input_index(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &TensorInfo::name);
  if (found != inputs_.end()) return static_cast<int>(found - inputs_.begin());
  if (unused_inputs_.contains(std::string(name))) return -1;
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs_) names.push_back("'" + input.name + "'");
  fail<InputError>("the model has no input '{}'; {}", printable(name),
                   names.empty() ? "it has none" : "its inputs are " + join(names));
}

void Session::expect_one_input() const {
  if (inputs_.size() == 1) return;
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs_) names.push_back("'" + input.name + "'");
  fail<InputError>("the model has {} inputs, so they must be given by name: {}", inputs_.size(), join(names));
}

std::vector<Data> Session::run(std::span<const Data> feeds, std::span<const Tensor* const> buffers) const {
  for (size_t i = 0; i < inputs_.size(); ++i) check_feed(inputs_[i], feeds[i]);
  check_buffers(feeds, buffers);
  return within_memory([&] {
    const FlushDenormals flush;
    std::vector<Data> results = state_.run(*plan_, feeds, buffers);
    for (size_t i = 0; i < results.size(); ++i) {
      if (Tensor buffer; i < buffers.size() && buffers[i] != nullptr) {
        buffer = *buffers[i];
        const Tensor& result = results[i].tensor();
        if (result.dtype() != buffer.dtype() || result.shape() != buffer.shape()) {
          fail<InputError>("output '{}' is {}, but its buffer is {}", outputs_[i].name, describe(result),
                           describe(buffer));
        }
        if (result.size() > 0 && result.data() != buffer.data())
          std::memcpy(buffer.data(), result.data(), result.bytes());
        results[i] = std::move(buffer);
      } else if (results[i].is_tensor()) {
        results[i] = detach(results[i].tensor());
      } else if (results[i].is_sequence()) {
        std::vector<Tensor> items;
        for (const Tensor& item : results[i].sequence()) items.push_back(detach(item));
        results[i] = std::move(items);
      }
    }
    return results;
  });
}

void Session::check_buffers(std::span<const Data> feeds, std::span<const Tensor* const> buffers) const {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] == nullptr) continue;
    bool is_shared = std::ranges::any_of(
        buffers.first(i), [&](const Tensor* other) { return other != nullptr && overlap(*other, *buffers[i]); });
    for (const Data& feed : feeds) {
      for (const Tensor& tensor : tensors_of(feed)) is_shared = is_shared || overlap(tensor, *buffers[i]);
    }
    if (is_shared) fail<InputError>("the buffer of output '{}' overlaps an input or another buffer", outputs_[i].name);
    if (reinterpret_cast<std::uintptr_t>(buffers[i]->data()) % size_of(buffers[i]->dtype()) != 0) {
      fail<InputError>("the buffer of output '{}' is not aligned", outputs_[i].name);
    }
  }
}

// The caller may write to a result, so one that an input, a constant or another result shares is copied.
Tensor Session::detach(const Tensor& result) const {
  Tensor own = result.owner().use_count() == 1 ? result : memory_.copy(result);
  MemoryBudget::hand_over(own);
  return own;
}

std::string describe_type(const TensorInfo& info) {
  std::vector<std::string> extents;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>())) {
    const auto* name = std::get_if<std::string>(&dimension);
    extents.push_back(name == nullptr ? std::to_string(std::get<int64_t>(dimension)) : (name->empty() ? "?" : *name));
  }
  return text("{}{}{}{}", info.is_optional ? "optional " : "", info.is_sequence ? "sequence of " : "",
              info.dtype ? name_of(*info.dtype) : "unknown", info.shape ? "[" + join(extents) + "]" : "");
}

}  // namespace redpoll
