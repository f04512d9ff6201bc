// From the bytes of a model file, in any format, to a graph.
#pragma once

#include <redpoll/redpoll.hpp>

#include <map>
#include <memory>
#include <set>

#include "base/memory.hpp"
#include "base/os/mapped_file.hpp"
#include "base/strings.hpp"
#include "import/decoder.hpp"
#include "ir/graph.hpp"

namespace redpoll {

/// The most nodes that a file may have, with its functions and subgraphs written out.
inline constexpr int64_t kMaxNodes = 1'000'000;

/// The file could not even be parsed.
class UnreadableError : public ModelError {
 public:
  using ModelError::ModelError;
};

/// One subgraph of a TFLite file, as LiteRT's interpreter has it. Its resource variables belong to the interpreter, so
/// those that a run changes become inputs and outputs.
struct SubgraphRequest {
  /// Null if it is not given.
  const TensorInfo* find(std::string_view name) const;

  int64_t index = 0;
  /// Exact types and shapes for inputs, in place of the file's own, and for variables that other subgraphs have
  /// changed.
  std::vector<TensorInfo> given;
};

struct ModelSource {
  /// Copies `part` of the bytes, and lets go of the pages behind it.
  void take(std::string_view part, void* target) const;

  /// A tensor whose elements are `part`, if the weights are to stay in the file and these can.
  std::optional<Tensor> map(DType dtype, const std::vector<int64_t>& shape, std::string_view part) const;

  /// Opens a file that the model refers to. Throws ModelError unless it lies in the model's folder.
  std::unique_ptr<MappedFile> open_beside(const std::string& name) const;

  std::string_view bytes;
  const MappedFile* file = nullptr;  ///< Null for a model given as bytes.
  std::filesystem::path path;        ///< With a separator at its end, it is only the folder of external data.
  std::vector<std::string> outputs;  ///< See Options.
  MemoryBudget memory;
  std::string signature;
  bool maps_weights = false;  ///< Whether weights may stay in the file, where its layout serves.
  std::optional<DecoderRequest> decoder;
  std::vector<std::string> fed_defaults;  ///< These become inputs, after the others and in this order.
  const CustomOperators* operators = nullptr;
  std::optional<SubgraphRequest> subgraph;
};

/// Text as the file has it, which may hold any bytes.
struct Metadata {
  std::map<std::string, std::string> standard;  ///< Fields of the format, such as "producer".
  std::map<std::string, std::string> custom;    ///< Those whose names the author chose.
};

/// It owns or shares all that it needs, so the source can be closed.
struct ImportedModel {
  std::string format;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<std::string> input_names;  ///< One for each of the graph's inputs.
  std::vector<TensorInfo> output_hints;  ///< The names of its outputs, and what the file says of them.
  std::set<std::string> unused_inputs;   ///< Inputs of the file that the chosen outputs do not need.
  std::set<std::string> unread_inputs;   ///< Of ONNX: inputs that must be fed, though no output depends on them.
  std::vector<TensorInfo> defaults;      ///< Inputs that the file has values for. The graph holds them as constants.
  std::vector<TensorInfo> declared;      ///< Of ONNX: the inputs and the outputs as the file has them.
  std::map<std::string, int64_t> operator_counts;
  Metadata metadata;

  /// For a SubgraphRequest: the first value of each resource variable that the subgraph uses.
  std::map<std::string, Tensor> resources;

  /// What the model keeps between runs. For each entry the graph has one more input and one more output, after the
  /// named ones: what a run gives there, the next run is given.
  std::vector<Data> initial_state;

  std::optional<DecoderInfo> decoder;  ///< If the source asks for one, and the format has them.
};

ImportedModel import_model(const ModelSource& source);

/// The operators that each format's importer knows, for the manual.
std::map<std::string, std::vector<std::string>> known_operators();

/// Throws UnsupportedError, listing all that is `missing`, unless nothing is.
void refuse_missing(const std::set<std::string>& missing);

/// Whether a value of metadata is UTF-8 without a zero byte.
bool is_text(std::string_view raw);

}  // namespace redpoll
