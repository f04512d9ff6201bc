#pragma once

#include <redpoll/redpoll.hpp>

#include <unordered_map>

#include "api/feeds.hpp"
#include "api/source_record.hpp"
#include "api/state.hpp"
#include "base/lru_cache.hpp"
#include "base/os/machine.hpp"
#include "import/import.hpp"
#include "runtime/plan.hpp"

namespace redpoll {

/// A loaded model: what stands behind Model, the command and the Python package.
class Session {
 public:
  /// kPlain fuses nothing and uses no kernel. It is the oracle for kFast.
  enum class Mode { kFast, kPlain };

  /// With `maps_gguf`, a GGUF file is mapped whatever the options say, since that costs it no speed.
  Session(const std::filesystem::path& path, const Options& options, Mode mode = Mode::kFast, bool maps_gguf = false,
          const std::optional<SubgraphRequest>& subgraph = {});
  /// `folder` is where any external data lies.
  Session(std::string_view bytes, const Options& options, Mode mode = Mode::kFast,
          const std::optional<SubgraphRequest>& subgraph = {}, const std::filesystem::path& folder = {});

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  /// These are as in ImportedModel.
  const std::vector<TensorInfo>& declared() const { return declared_; }
  const std::set<std::string>& unread_inputs() const { return unread_inputs_; }
  const std::map<std::string, Tensor>& resources() const { return resources_; }

  /// The inputs, and then those that have a default value in the file.
  const std::vector<TensorInfo>& feeds() const { return feeds_; }

  /// The position among `feeds`, or -1 for one that is accepted but not needed. Other names get an InputError.
  int input_index(std::string_view name) const;

  /// The position among `outputs`. Other names get an InputError.
  int output_index(std::string_view name) const;

  /// Throws InputError unless the model has exactly one input.
  void expect_one_input() const;

  /// One feed for each input, or for each of `feeds`, and one result for each output. `buffers` is empty, or has a
  /// tensor or null for each.
  std::vector<Data> run(std::span<const Data> feeds, std::span<const Tensor* const> buffers = {}) const;

  void reset_state() const { state_.reset(); }

  const std::string& format() const { return format_; }
  const Metadata& metadata() const { return metadata_; }
  const std::map<std::string, int64_t>& operator_counts() const { return operator_counts_; }
  const MemoryBudget& memory() const { return memory_; }
  const Program& program() const { return plan_->program(); }
  const Backend* backend() const { return backend_.get(); }
  Isa isa() const { return isa_; }
  int threads() const { return threads_; }

 private:
  Session(const Options& options, Mode mode);

  ImportedModel read(ModelSource source, const std::optional<SubgraphRequest>& subgraph);
  void plan(ImportedModel model);
  std::vector<Data> run_with_defaults(std::span<const Data> feeds, std::span<const Tensor* const> buffers) const;
  void deliver(Data& result, const TensorInfo& output, const Tensor* buffer) const;
  Tensor detach(const Tensor& result) const;

  Options options_;
  MemoryBudget memory_;
  Isa isa_;
  int threads_;
  std::shared_ptr<const Backend> backend_;
  std::string format_;
  Metadata metadata_;
  std::map<std::string, int64_t> operator_counts_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> feeds_;
  std::vector<TensorInfo> outputs_;
  std::unordered_map<std::string_view, int> feed_positions_;    // The names are those in `feeds_`.
  std::unordered_map<std::string_view, int> output_positions_;  // The names are those in `outputs_`.
  std::vector<TensorInfo> declared_;
  std::map<std::string, Tensor> resources_;
  std::set<std::string> unused_inputs_;
  std::set<std::string> unread_inputs_;
  std::unique_ptr<Plan> plan_;
  mutable State state_;

  // Defaults are folded and packed like any constant, so each choice of them that is fed needs a plan of its own.
  std::optional<SourceRecord> source_;
  mutable LruCache plans_for_defaults_{4};
};

}  // namespace redpoll
