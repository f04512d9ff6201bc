// A TFLite file as plain structures, which own their contents and in which every reference has been checked.
#pragma once

#include "import/import.hpp"
#include "import/tflite/schema.hpp"
#include "ops/composite/encoding.hpp"

namespace redpoll::tflite {

struct TensorDef {
  enum class Kind {
    kNumbers,
    kComplex,  ///< Each pair of float32 is held as one uint64, so that data movement need not know.
    kHandle,   ///< Of a variable, or a hash table's keys and values: the number in Model::variables, as an int32.
  };

  /// Of a tensor with a scale for each block of `shape`.
  struct Blocks {
    std::vector<int64_t> shape;
    Tensor scales;
    std::optional<Tensor> zero_points;
  };

  std::string name;
  Kind kind = Kind::kNumbers;
  Encoding encoding;
  std::optional<Blocks> blocks;
  std::vector<int64_t> shape;
  std::vector<int64_t> signature;  ///< The shape, with -1 for each extent that is meant to vary.
  std::optional<size_t> variable;  ///< Its number in Model::variables, if an operator updates it in place.
  std::string missing;             ///< What Redpoll lacks to hold it, if anything.
};

using TensorPtr = std::shared_ptr<const TensorDef>;

struct Subgraph;

/// It refers to no weights but those of its own subgraphs, so keeping it for later keeps little alive.
struct OperatorDef {
  std::string name;               ///< Such as "CONV_2D", or "custom." and the name of a custom operator.
  std::vector<TensorPtr> inputs;  ///< Null where one is left out.
  std::vector<TensorPtr> outputs;
  std::vector<TensorPtr> intermediates;
  schema::OptionsUnion options;
  schema::MoreOptionsUnion more_options;
  std::string custom_options;
  std::shared_ptr<const CustomOperator> custom;  ///< If the caller supplies this operator.
  std::vector<std::shared_ptr<const Subgraph>> subgraphs;
  size_t handle = 0;        ///< The variable that a VAR_HANDLE or a HASHTABLE names.
  bool uses_state = false;  ///< Whether it may read or write any variable.
  std::string missing;      ///< What the file says about it that Redpoll does not understand, if anything.
};

struct Subgraph {
  std::vector<TensorPtr> tensors;
  std::vector<TensorPtr> inputs;
  std::vector<TensorPtr> outputs;
  std::vector<std::shared_ptr<const OperatorDef>> operators;
  std::map<TensorPtr, Tensor> constants;
  bool uses_state = false;
};

/// The type of a resource variable to which nothing has been assigned. No tensor of a file has it.
inline constexpr DType kUnassigned = DType::kFloat4E2M1;

/// The part of a file that one signature needs.
struct Model {
  Metadata metadata;
  Subgraph main;
  int64_t main_index = 0;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::vector<Tensor> variables;                              ///< Their values before the initializers run.
  std::map<std::string, size_t> resources;                    ///< Those of them that VAR_HANDLE names.
  std::vector<std::shared_ptr<const Subgraph>> initializers;  ///< What CALL_ONCE calls.
};

/// Throws ModelError if the file is damaged.
const schema::Model& verified(std::string_view bytes);

Metadata metadata_of(const ModelSource& source, const schema::Model& file);

/// Reads the source's signature, or else its subgraph or the first one, under its tensors' names.
Model parse_model(const ModelSource& source);

}  // namespace redpoll::tflite
