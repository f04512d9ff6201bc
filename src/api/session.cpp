#include "api/session.hpp"

#include "api/devices.hpp"
#include "api/resources.hpp"
#include "base/allowance.hpp"
#include "base/error.hpp"
#include "import/gguf/import.hpp"

namespace redpoll {
namespace {

// What inference has found, with the file's own names for sizes that vary, and its word for whatever only a run tells.
TensorInfo info_of(const Type& type, TensorInfo hint) {
  if (type.kind == Type::Kind::kUnknown) return hint;
  if (type.holds_maps())
    return {hint.name, type.dtype, {}, {}, type.kind == Type::Kind::kMapSequence, false, type.key_dtype};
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

}  // namespace

Session::Session(const Options& options, Mode mode)
    : options_(options),
      memory_(options.memory_limit),
      isa_(choose_isa()),
      threads_(thread_count(options.threads)),
      backend_(mode == Mode::kFast ? make_backend(options.device, options.precision, isa_, threads_, memory_)
                                   : nullptr) {
  for (const auto& [name, op] : options.operators) {
    if (op == nullptr) fail<InputError>("the operator '{}' is null", name);
  }
}

Session::Session(const std::filesystem::path& path, const Options& options, Mode mode, bool maps_gguf,
                 const std::optional<SubgraphRequest>& subgraph)
    : Session(options, mode) {
  const Allowance allowance(memory_, 0);
  const auto read_file = [&] {
    const MappedFile file(path);
    const bool maps = options.mmap || (maps_gguf && gguf::recognises(file.bytes()));
    return read({file.bytes(), &file, path, options.outputs, memory_, options.signature, maps}, subgraph);
  };
  within_memory([&] { plan(read_file()); });
}

Session::Session(std::string_view bytes, const Options& options, Mode mode,
                 const std::optional<SubgraphRequest>& subgraph, const std::filesystem::path& folder)
    : Session(options, mode) {
  const Allowance allowance(memory_, 0);
  within_memory([&] {
    plan(read({bytes, nullptr, folder / "", options.outputs, memory_, options.signature}, subgraph));
  });
}

ImportedModel Session::read(ModelSource source, const std::optional<SubgraphRequest>& subgraph) {
  source.subgraph = subgraph;
  source.operators = &options_.operators;
  ImportedModel model = import_model(source);
  if (!model.defaults.empty()) source_.emplace(source);
  return model;
}

void Session::plan(ImportedModel model) {
  Graph& graph = *model.graph;
  for (size_t i = 0; i < model.input_names.size(); ++i) {
    TensorInfo hint{model.input_names[i]};
    if (model.resources.contains(hint.name)) hint.dtype = model.resources.at(hint.name).dtype();
    inputs_.push_back(info_of(graph.inputs()[i]->type, hint));
  }
  for (size_t i = 0; i < model.output_hints.size(); ++i)
    outputs_.push_back(info_of(graph.outputs()[i]->type, model.output_hints[i]));
  feeds_ = inputs_;
  feeds_.insert(feeds_.end(), model.defaults.begin(), model.defaults.end());
  feed_positions_ = positions_by_name(feeds_);
  output_positions_ = positions_by_name(outputs_);
  state_.start_from(std::move(model.initial_state));
  format_ = std::move(model.format);
  metadata_ = std::move(model.metadata);
  operator_counts_ = std::move(model.operator_counts);
  declared_ = std::move(model.declared);
  resources_ = std::move(model.resources);
  unused_inputs_ = std::move(model.unused_inputs);
  unread_inputs_ = std::move(model.unread_inputs);
  plan_ = std::make_unique<Plan>(graph, Target{memory_, backend_});
}

int Session::input_index(std::string_view name) const {
  if (const auto found = feed_positions_.find(name); found != feed_positions_.end()) return found->second;
  if (unused_inputs_.contains(std::string(name))) return -1;
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs_) names.push_back("'" + input.name + "'");
  fail<InputError>("the model has no input '{}'; {}", printable(name),
                   names.empty() ? "it has none" : "its inputs are " + join(names));
}

int Session::output_index(std::string_view name) const {
  const auto found = output_positions_.find(name);
  if (found == output_positions_.end()) fail<InputError>("the model has no output '{}'", printable(name));
  return found->second;
}

void Session::expect_one_input() const {
  if (inputs_.size() == 1) return;
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs_) names.push_back("'" + input.name + "'");
  fail<InputError>("the model has {} inputs, so they must be given by name: {}", inputs_.size(), join(names));
}

std::vector<Data> Session::run(std::span<const Data> feeds, std::span<const Tensor* const> buffers) const {
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (i < inputs_.size() || !feeds[i].is_none()) check_feed(feeds_[i], feeds[i]);
  }
  check_buffers(outputs_, buffers);
  return within_memory([&] {
    const FlushDenormals flush;
    const auto deliver_all = [&](std::span<Data> results) {
      for (size_t i = 0; i < results.size(); ++i)
        deliver(results[i], outputs_[i], i < buffers.size() ? buffers[i] : nullptr);
    };
    const std::span<const Data> inputs = feeds.first(inputs_.size());
    if (std::ranges::all_of(feeds.subspan(inputs.size()), &Data::is_none))
      return state_.run(*plan_, inputs, buffers, deliver_all);
    std::vector<Data> results = run_with_defaults(feeds, buffers);
    deliver_all(results);
    return results;
  });
}

std::vector<Data> Session::run_with_defaults(std::span<const Data> feeds,
                                             std::span<const Tensor* const> buffers) const {
  std::vector<Data> given(feeds.begin(), feeds.begin() + std::ssize(inputs_));
  std::vector<std::string> names;
  for (size_t i = inputs_.size(); i < feeds.size(); ++i) {
    if (feeds[i].is_none()) continue;
    given.push_back(feeds[i]);
    names.push_back(feeds_[i].name);
  }
  const auto build = [&] {
    const Allowance allowance(memory_, 0);
    std::shared_ptr<const Plan> plan;
    source_->read([&](std::string_view bytes, const MappedFile* file, const std::filesystem::path& path) {
      ModelSource source{bytes, file, path, options_.outputs, memory_};
      source.maps_weights = options_.mmap;
      source.fed_defaults = names;
      source.operators = &options_.operators;
      plan = std::make_shared<Plan>(*import_model(source).graph, Target{memory_, backend_});
    });
    return plan;
  };
  return plans_for_defaults_.find_or_make<Plan>(join(names, "\n"), build)->run(given, buffers);
}

// Puts a result in its buffer, if there is one, or else makes it the caller's own.
void Session::deliver(Data& result, const TensorInfo& output, const Tensor* buffer) const {
  if (buffer != nullptr) {
    Tensor target = *buffer;
    const Tensor& source = result.tensor();
    if (source.dtype() != target.dtype() || source.shape() != target.shape())
      fail<InputError>("output '{}' is {}, but its buffer is {}", output.name, describe(source), describe(target));
    if (source.data() != target.data()) copy_bytes(target.data(), source.data(), TensorRef(source).bytes());
    result = std::move(target);
  } else if (result.is_tensor()) {
    result = detach(result.tensor());
  } else if (result.is_map()) {
    result = Map{detach(result.map().keys), detach(result.map().values)};
  } else if (result.is_sequence()) {
    std::vector<Tensor> items = std::exchange(result, {}).sequence();
    for (Tensor& item : items) item = detach(item);
    result = std::move(items);
  }
}

// The caller may write to a result, so one that an input, a constant or another result shares is copied.
Tensor Session::detach(const Tensor& result) const {
  Tensor own = result.owner().use_count() == 1 ? result : memory_.copy(result);
  MemoryBudget::hand_over(own);
  return own;
}

}  // namespace redpoll
