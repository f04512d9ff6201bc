// The parts of an ONNX file that are read, as plain structures that own their data.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "import/import.hpp"

namespace redpoll::onnx {

/// Subgraphs and function calls nest no deeper. Real models stay below 10.
inline constexpr int kMaxNesting = 32;

struct StoredTensor {
  Tensor tensor;
  std::string missing;  ///< If not empty, what Redpoll lacks to hold it.
};

struct DeclaredType {
  TensorInfo info;
  std::string missing;
};

struct GraphProto;

/// One field holds the value, or none if that is zero or empty.
struct Attribute {
  /// As in AttributeProto.AttributeType, which has more.
  enum class Kind : int64_t { kReal = 1, kInteger, kText, kTensor, kReals = 6, kIntegers, kTexts, kSparseTensor = 11 };

  Kind kind{};  ///< What the file declares. The oldest files do not.
  std::optional<int64_t> integer;
  std::optional<float> real;
  std::string text;  ///< This and `texts` are as the file has them, and may not be fit for a message.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  std::optional<StoredTensor> tensor;
  std::optional<DeclaredType> type;
  std::shared_ptr<GraphProto> graph;
  std::string reference;  ///< Inside a function, the attribute of the call that this one stands for.
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeProto {
  std::string name;
  std::string op;  ///< With its domain in front, unless that is the default one: "com.microsoft.Gelu".
  std::string domain;
  std::string overload;
  int64_t version = 0;              ///< Of the domain's operator set.
  std::vector<std::string> inputs;  ///< An empty name is an operand that is left out.
  std::vector<std::string> outputs;
  std::vector<std::string> captures;  ///< The outer values that its subgraphs read.
  Attributes attributes;
  std::shared_ptr<const CustomOperator> custom;  ///< If the caller supplies this operator.
};

struct GraphProto {
  std::vector<std::shared_ptr<NodeProto>> nodes;
  std::map<std::string, StoredTensor> initializers;
  std::vector<DeclaredType> inputs;
  std::vector<DeclaredType> outputs;
  std::vector<DeclaredType> defaults;  ///< Initializers that are listed as inputs. They are not among `inputs`.
};

/// Versions by domain.
using Opsets = std::map<std::string, int64_t>;

struct FunctionProto {
  GraphProto body;
  Attributes defaults;
  Opsets opsets;
};

struct ModelProto {
  Metadata metadata;
  GraphProto graph;
  int64_t ir_version = 0;
  Opsets opsets;
  std::map<std::pair<std::string, std::string>, FunctionProto> functions;  ///< By operator and overload.
};

ModelProto parse_model(const ModelSource& source);

/// Throws what protozero does.
Metadata metadata_of(std::string_view model);

/// Replaces each call of the model's own functions with its body, and gives every node its version.
void inline_functions(ModelProto& model);

/// Leaves the graph and its subgraphs with the nodes that their outputs need, in an order in which they can run, and
/// fills in the captures. Returns the names that the graph reads but no node or initializer of it defines.
std::set<std::string> order_nodes(GraphProto& graph);

/// The type with this number in TensorProto.DataType. Throws UnsupportedError for complex numbers.
DType dtype_from(int64_t code);

}  // namespace redpoll::onnx
