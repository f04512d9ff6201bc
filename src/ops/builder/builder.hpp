#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "ops/builder/operator.hpp"

namespace redpoll {

/// Adds nodes to a graph, for the builder function of each operator. It folds small constants and follows the
/// elements of small integer tensors as Dims, so that shape arithmetic leaves no nodes behind.
class Builder {
 public:
  /// A Dim or a Shape for a guard's message. Most conditions are proved at once, so it is not copied until one is not.
  struct Detail {
    Detail(const Dim& value) : dim(value) {}
    Detail(int64_t number) : dim(number) {}
    Detail(const Shape& dims) : shape(&dims) {}

    Dim dim = 0;
    const Shape* shape = nullptr;
  };
  using Details = std::initializer_list<Detail>;

  /// A front end folds only small results, which shape rules may need. Weights wait for the passes, which can free
  /// each original as they go.
  enum class Folding { kSmall, kAll };

  Builder(Graph& graph, MemoryBudget memory, Folding folding = Folding::kSmall)
      : graph_(graph), memory_(std::move(memory)), folding_(folding), place_(graph.nodes().end()) {}

  Graph& graph() const { return graph_; }
  const MemoryBudget& memory() const { return memory_; }

  /// What new nodes and guards are attributed to.
  const OriginPtr& origin() const { return origin_; }
  void set_origin(OriginPtr origin) { origin_ = std::move(origin); }

  /// New nodes go before `place`; at first, at the end.
  void move_to(Graph::Position place) { place_ = place; }

  Value* constant(Tensor tensor);
  Value* scalar(DType dtype, double value);
  Value* integers(std::span<const int64_t> values);

  /// A tensor that holds Dims: a constant if they all are.
  Value* from_dims(DType dtype, const Extents& shape, Shape elements);
  Value* from_dims(const Shape& elements);
  Value* from_dim(const Dim& element, DType dtype = DType::kInt64) { return from_dims(dtype, {}, {element}); }

  Value* add(std::shared_ptr<const Operator> op, Values inputs, DType dtype, Shape shape);
  Values add(std::shared_ptr<const Operator> op, Values inputs, std::vector<Type> results);

  /// The node binds each symbol in its results that nothing has bound before it.
  Values add_dynamic(std::shared_ptr<const DynamicOperator> op, Values inputs, std::vector<Type> results);

  /// Adds a node just as it is given.
  Node& add_unfolded(std::shared_ptr<const Op> op, Values inputs, std::vector<Type> results);

  /// A new symbol for an extent that only a run can tell.
  Dim new_extent() { return graph_.dims()->symbol(); }

  /// Throws ModelError if `condition` never holds. If it cannot be proved, runs that break it get an InputError.
  /// Each "{}" in the message, which is a literal, shows the next detail.
  void require(const Dim& condition, std::string_view message, Details details = {});

  /// Requires two Dims to agree, and returns the simpler.
  Dim require_equal(const Dim& a, const Dim& b, std::string_view message, Details details);

  /// The elements of an integer tensor whose values a shape needs. Those that only a run can tell become symbols.
  Shape dims(Value* value);
  Dim dim(Value* value);

  /// Whether `add` would evaluate such a node at once.
  bool would_fold(const Op& op, const Values& inputs, std::span<const Type> results) const;

 private:
  void require_extent(const Dim& extent, const Shape& shape);
  Value* move_elements(const Operator& op, const Values& inputs, const Type& result);

  Graph& graph_;
  MemoryBudget memory_;
  Folding folding_;
  Graph::Position place_;
  OriginPtr origin_;
  std::map<const Value*, Shape> read_;  // The symbols that `dims` has made.
};

/// The elements of a small integer or bool tensor, if they are known at load as Dims.
std::optional<Shape> known_elements(const Value* value);

/// The value of a constant that has exactly one element.
std::optional<double> known_scalar(const Value* value);

/// The extents of a shape that holds no symbols.
Extents constant_extents(const Shape& shape);

void validate_same_dtype(const Value* a, const Value* b);
void validate_float(const Value* value);
void validate_integer(const Value* value, std::string_view role);

}  // namespace redpoll
