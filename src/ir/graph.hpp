// The graph that every front end builds and every backend runs.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <memory_resource>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "ir/type.hpp"

namespace redpoll {

/// What a node computes, with its attributes. Immutable, so nodes and plans can share one.
class Op {
 public:
  virtual ~Op() = default;
  virtual std::string_view name() const = 0;
};

/// Where a node came from, in the words of the user's file.
struct Origin {
  std::string op;
  std::string node;
};
using OriginPtr = std::shared_ptr<const Origin>;

/// Such as "Gather node 'lookup'".
std::string to_string(const Origin& origin);

struct Node;

/// An input of the graph, a constant, or an output of a node.
struct Value {
  /// These four need a ranked tensor, and throw ModelError for anything else.
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end.
  const Dim& dim(int64_t axis) const { return shape()[this->axis(axis)]; }
  /// The axis counted from the front. Throws ModelError if it is out of range.
  int axis(int64_t axis) const;

  DType dtype() const { return type.dtype; }

  /// The producer's operator if it is a T, else null.
  template <class T>
  const T* made_by() const;

  /// Whether exactly one operand of one node reads it, and the graph does not return it.
  bool has_one_use() const { return users.size() == 1 && !is_output; }

  Type type;
  std::optional<Tensor> constant;
  std::optional<Shape> elements;  ///< The contents of a small integer tensor, where they are known as Dims.
  Node* producer = nullptr;
  std::pmr::vector<Node*> users;  ///< One entry per use, in no order.
  std::pmr::vector<int> used_as;  ///< For each use, which input of that node it is.
  bool is_output = false;
};

using Values = std::vector<Value*>;

struct Node {
  template <class T>
  const T* as() const {
    const Op& held = *op;
    return typeid(held) == typeid(T) ? static_cast<const T*>(&held) : nullptr;
  }
  Value* output() const { return outputs[0]; }
  std::vector<Type> output_types() const;

  std::shared_ptr<const Op> op;
  Values inputs;
  Values outputs;
  OriginPtr origin;
  std::vector<OriginPtr> absorbed;  ///< Other nodes of the file whose work rewrites gave to this one.
  std::string_view note;            ///< A literal that says why it was not fused with the node before it.
  std::string_view fallback;        ///< One that says why a device has left it to the host.
  bool binds_symbols = false;       ///< Shapes depend on this node, so it stays even when no node reads its outputs.
  bool erased = false;
  std::pmr::vector<int> use_numbers;  ///< Where it is among each input's users, which may be too many to search.
};

template <class T>
const T* Value::made_by() const {
  return producer != nullptr ? producer->as<T>() : nullptr;
}

/// A condition on sizes that could not be proved at load, and is checked whenever its symbols change.
struct Guard {
  /// A Dim or a Shape to show in the message.
  struct Detail {
    Shape dims;
    bool is_shape = false;
  };

  /// The message, with each "{}" replaced by the next detail.
  std::string explain() const;

  Dim condition;
  std::string_view message;  ///< A string literal.
  std::vector<Detail> details;
  OriginPtr origin;
};

/// Nodes in an order in which they can run. A node that binds a symbol comes before all that mention the symbol.
class Graph {
 public:
  using Position = std::list<Node>::iterator;

  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::vector<Guard>& guards() const { return guards_; }
  const std::shared_ptr<DimTable>& dims() const { return dims_; }

  /// Includes erased nodes until `sweep`, so that erasing never invalidates a position.
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }

  /// A value with no producer.
  Value* add_value(Type type);
  Value* add_input(Type type);
  void add_output(Value* value);
  Node& insert(Position before, std::shared_ptr<const Op> op, Values inputs, std::vector<Type> results,
               OriginPtr origin);

  /// Keeps the first guard of each condition, which is the one nearest to the user's own terms.
  void add_guard(Guard guard);

  /// Makes every use of `old_value` a use of `new_value`, and erases what is then unused. Returns those nodes.
  std::vector<const Node*> replace(Value* old_value, Value* new_value);

  /// Erases a node, frees the constants that only it read, and goes on with producers that are then unused.
  std::vector<const Node*> erase(Node& node);

  /// Erases all that the outputs do not need, and removes erased nodes from the list.
  void sweep();

 private:
  std::shared_ptr<DimTable> dims_ = std::make_shared<DimTable>();
  std::pmr::monotonic_buffer_resource pool_;  // For the values and the lists of uses, which are many and short.
  std::pmr::deque<Value> values_{&pool_};
  Values unswept_;  // Those that still have a producer or a constant.
  std::list<Node> nodes_;
  std::vector<Node*> pending_;  // For `erase`.
  Values inputs_;
  Values outputs_;
  std::vector<Guard> guards_;
  std::set<Dim, DimOrder> guarded_;
};

}  // namespace redpoll
