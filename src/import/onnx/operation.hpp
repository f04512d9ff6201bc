// What the files in operators/ are written against.
#pragma once

#include <initializer_list>
#include <span>

#include "import/onnx/proto.hpp"
#include "ops/builder/deferred.hpp"

namespace redpoll::onnx {

/// One node of the file, with the values of its operands. What is required and absent is a ModelError, and so is an
/// attribute of another type than it is read as.
class Operation {
 public:
  /// `values` holds the inputs that are given, then the captures.
  Operation(std::shared_ptr<const NodeProto> node, const Values& values);

  const NodeProto& node() const { return *node_; }
  int64_t version() const { return node_->version; }
  size_t output_count() const { return node_->outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !node_->outputs[output].empty(); }

  Value* operator[](size_t input) const;
  Value* optional(size_t input) const { return input < inputs_.size() ? inputs_[input] : nullptr; }
  Values inputs_from(size_t first) const;
  const Values& captures() const { return captures_; }

  /// The same node with another value at one input, which may be null.
  Operation with_input(size_t input, Value* value) const;

  bool has(std::string_view name) const { return node_->attributes.contains(name); }
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const { return has(name) ? integer(name) : otherwise; }
  bool flag(std::string_view name, bool otherwise = false) const { return has(name) ? integer(name) != 0 : otherwise; }
  float real(std::string_view name) const;
  float real(std::string_view name, float otherwise) const { return has(name) ? real(name) : otherwise; }
  DType dtype(std::string_view name, DType otherwise) const;
  const std::string& text(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const DeclaredType& type(std::string_view name) const;
  const GraphProto& graph(std::string_view name) const;

  /// These three are empty if the attribute is absent.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;

  std::vector<int64_t> required_integers(std::string_view name) const;
  Value* real_tensor(Builder& b, std::string_view name) const;  ///< A list of floats, as a constant.
  Value* text_tensor(Builder& b, std::string_view name) const;  ///< A list of strings, likewise.

  /// The meaning of a text attribute. If it is absent, that of the first option.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) const {
    for (const auto& [word, meaning] : options) {
      if (!has(name) || text(name) == word) return meaning;
    }
    fail<UnsupportedError>("{} '{}'", name, printable(text(name)));
  }

  /// Integers that older versions give as an attribute and newer ones as an input. Empty if there is neither.
  std::vector<int64_t> constant_list(std::string_view name, size_t input) const;
  Shape dim_list(Builder& b, std::string_view name, size_t input) const;

  /// Builds a subgraph from its own inputs followed by the captures.
  Recipe body(std::string_view name) const;

 private:
  /// The attribute, which must hold nothing but the `wanted` kind of value.
  const Attribute& attribute(std::string_view name, std::string_view wanted) const;

  std::shared_ptr<const NodeProto> node_;
  Values inputs_;
  Values captures_;
};

/// Gives the node's outputs in order. It may give more, and null or nothing for those that the node does not want.
using Lowering = Values (*)(Builder& b, const Operation& n);

struct OperatorEntry {
  std::string_view name;
  Lowering lower;
  std::string_view
      attributes;  ///< All that it knows, between spaces. Any other might change the meaning, and is refused.
};

using OperatorTable = std::span<const OperatorEntry>;

/// Every operator that can be imported, by name.
const std::map<std::string_view, const OperatorEntry*>& operator_table();

using Scope = std::map<std::string, Value*>;

/// Gives a node's outputs in place of its operator's lowering, or none to leave it to that. It is offered only nodes
/// whose operands have known ranks, and none of a subgraph.
using Override = std::function<Values(const NodeProto&, const Operation&)>;

/// Builds the graph's nodes, given its inputs and captures in `scope`, and returns its outputs.
Values lower_graph(Builder& b, const GraphProto& graph, Scope scope, const Override& special = {});

/// The same for a file's main graph. One UnsupportedError lists all that Redpoll lacks for it.
Values lower_model(Builder& b, const GraphProto& graph, Scope scope, const Override& special = {});

}  // namespace redpoll::onnx
