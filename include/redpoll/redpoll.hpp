#pragma once

#include <redpoll/export.h>
#include <redpoll/device.hpp>
#include <redpoll/error.hpp>
#include <redpoll/language.hpp>
#include <redpoll/run_options.hpp>
#include <redpoll/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace redpoll {

/// The library's version, such as "0.1.0".
REDPOLL_API std::string_view version();

/// One extent of a declared shape: a number, or the name of a size that varies.
using Dimension = std::variant<std::int64_t, std::string>;

/// An input or output of a model.
struct TensorInfo {
  std::string name;
  std::optional<DType> dtype;                   ///< Absent only for an output whose type a run decides.
  std::optional<std::vector<Dimension>> shape;  ///< Absent where even the rank can vary.
  std::optional<Quantization> quantization;
  bool is_sequence = false;
  bool is_optional = false;
  std::optional<DType> key_dtype{};  ///< Present for a map or a sequence of maps, whose values have `dtype`.
};

/// A node's attributes. A number, a string or a list of those is a tensor of int64, float64 or strings, of rank 0 or 1.
using AttributeMap = std::map<std::string, Tensor>;

/// An operator that the caller supplies, as docs/custom-operators.md describes. An input is absent where the node
/// leaves it out. Several threads may call it at once, and what it throws becomes an Error that names the node.
class REDPOLL_API CustomOperator {
 public:
  virtual ~CustomOperator() = default;

  /// The type and shape of each output. An extent is a number, the name of an input's size, or "" if the kernel
  /// decides.
  virtual std::vector<TensorInfo> shape_rule(std::span<const std::optional<TensorInfo>> inputs,
                                             const AttributeMap& attributes) const = 0;

  /// Computes the outputs. The inputs must not change, and last only until it returns.
  virtual std::vector<Tensor> kernel(std::span<const std::optional<Tensor>> inputs,
                                     const AttributeMap& attributes) const = 0;
};

/// By name, such as "acme.Frob".
using CustomOperators = std::map<std::string, std::shared_ptr<const CustomOperator>>;

struct Options {
  int threads = 0;                   ///< The most threads that one run uses; 0 for one on each physical core.
  std::size_t memory_limit = 0;      ///< Bytes of weights and working memory; 0 for the machine's memory.
  std::vector<std::string> outputs;  ///< Any tensors of the file, to return in place of its own outputs.
  std::string signature;             ///< One of a TFLite file's signatures, whose names then apply.
  Precision precision = Precision::kFloat32;
  CustomOperators operators{};  ///< They come before Redpoll's own.
  bool mmap = false;            ///< Leave weights in the file where its layout serves. The file must then not change.
  std::string device = "cpu";   ///< Or "gpu" for the best one, or "gpu:NAME" for the one whose name holds NAME.
};

/// Inputs or outputs by name, in order.
class REDPOLL_API NamedData {
 public:
  using Entry = std::pair<std::string, Data>;

  NamedData() = default;
  NamedData(std::initializer_list<Entry> entries) : entries_(entries) {}

  void add(std::string name, Data data) { entries_.emplace_back(std::move(name), std::move(data)); }
  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  /// Throws InputError if there is no such entry.
  const Data& at(std::string_view name) const;

  /// The tensor with this name or position. Throws InputError if there is none.
  const Tensor& operator[](std::string_view name) const { return at(name).tensor(); }
  const Tensor& operator[](std::size_t index) const;

 private:
  std::vector<Entry> entries_;
};

/// One step of a run, after all fusions.
struct StepProfile {
  std::string op;
  std::string kernel;              ///< The method that ran it; "plain" where there is no fast one.
  std::vector<std::string> nodes;  ///< Those of the file whose work it does.
  std::string shapes;              ///< Such as "[1, 384], [384, 10] -> [1, 10]".
  std::string note;                ///< Why it was not fused with the step before it, where it might have been.
  double start = 0;                ///< Seconds into the run.
  double seconds = 0;              ///< Without the steps that ran inside it.
  double share_of_ceiling = 0;     ///< The time that this processor needs at best, over the time taken.
  bool is_memory_bound = false;    ///< Whether that best time is set by the bytes, rather than by the arithmetic.
  bool is_on_gpu = false;          ///< Its time is then by the GPU's own clock, and it has no ceiling.
  std::string fallback{};          ///< Why it ran on the CPU, if the model was loaded for a GPU.
};

class Session;

/// A loaded model. Copies share it, and any number of threads may run it at once.
class REDPOLL_API Model {
 public:
  /// Opens a model file, whose format is told from its content. Without `mmap`, the file is not needed afterwards.
  /// Throws std::filesystem::filesystem_error if it cannot be read, and otherwise only redpoll::Error.
  static Model load(const std::filesystem::path& path, const Options& options = {});
  static Model load(std::span<const std::byte> bytes, const Options& options = {});

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// The file's own key-value pairs. A value may hold any bytes.
  const std::map<std::string, std::string>& metadata() const;

  /// Returns every output, in the model's order. The results belong to the caller.
  NamedData run(const NamedData& feeds) const;

  /// For a model with one input.
  NamedData run(const Tensor& input) const;

  /// Writes the outputs that `buffers` names into those tensors, and allocates the others. Each buffer must have
  /// its output's type and shape, and may not overlap another buffer. It may be an input's memory, and a cache that is
  /// given as both past and present is updated in place.
  NamedData run(const NamedData& feeds, const NamedData& buffers) const;

  /// The same, for a run that a timeout or another thread can stop. `buffers` may be empty.
  NamedData run(const NamedData& feeds, const NamedData& buffers, const RunOptions& options) const;

  /// Runs the model once, and times each step. The first run at a size is slower than later ones.
  std::vector<StepProfile> profile(const NamedData& feeds) const;

  /// Puts a model that keeps state between runs back as it was loaded. The runs of such a model take turns.
  void reset_state() const;

 private:
  explicit Model(std::shared_ptr<const Session> session) : session_(std::move(session)) {}

  std::shared_ptr<const Session> session_;
};

}  // namespace redpoll
