// The two kinds of operator.
//
// An operator's builder function validates its operands and applies its shape rule, at load. The class holds the
// attributes and the plain evaluation, which folds constants, runs what no backend accelerates, and is the oracle
// for every fast kernel. It is written to be obviously right, and computes floats in double precision.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/memory.hpp"
#include "base/paged_cache.hpp"
#include "base/tensor_ref.hpp"
#include "base/watch.hpp"
#include "ir/dim_values.hpp"
#include "ir/graph.hpp"

namespace redpoll {

/// The operands of one node in one run.
struct Call {
  const TensorRef& input(size_t index) const { return *inputs[index]; }
  const TensorRef& output(size_t index = 0) const { return *outputs[index]; }

  std::span<const TensorRef* const> inputs;
  std::span<const TensorRef* const> outputs;
  DimValues& dims;
  const Segments* segments = nullptr;  ///< Of a language model. Like the addresses, they change from run to run.
};

/// An operator whose output shapes are known before it runs, so the caller supplies the outputs.
class Operator : public Op {
 public:
  /// Never called when every output is empty.
  virtual void evaluate(const Call& call) const = 0;

  /// What `evaluate` allocates for these shapes, where that can be much more than its operands take.
  virtual int64_t working_bytes(const Call& /*call*/) const { return 0; }

  /// If it is not negative, so many last axes of the first input are an item, and the others a batch that the result
  /// has too. Any part of that batch can then be evaluated by itself, with no Dims.
  virtual int item_rank() const { return -1; }

  /// False if constant inputs and output shapes do not fix the result, as when an attribute holds a symbol.
  virtual bool is_foldable() const { return true; }

  /// True if the operator only moves the elements of this input about. Symbolic elements then pass through it.
  virtual bool moves(size_t /*input*/) const { return false; }

  /// Whether an operand or a result may hold strings. A result may only take its strings from the operands.
  virtual bool takes_strings() const { return moves(0); }

  /// True if its 16-bit floats cannot be replaced with float32: it reads their bits, or its purpose is to round.
  virtual bool depends_on_width() const { return false; }
};

/// What the executor lends to a dynamic operator.
class Host {
 public:
  virtual const MemoryBudget& memory() const = 0;

  /// Runs one of the operator's bodies. The results own their elements.
  virtual std::vector<Data> run_body(size_t index, std::span<const Data> inputs) const = 0;

 protected:
  ~Host() = default;
};

/// An operator that allocates its own results, because their sizes depend on data or they are not tensors.
/// Afterwards the executor binds each new symbol in the outputs' types to what it finds there.
class DynamicOperator : public Op {
 public:
  /// The inputs may only borrow their elements. The results must own theirs, which MemoryBudget::keep ensures.
  virtual std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const = 0;

  virtual std::vector<std::shared_ptr<Graph>> bodies() const { return {}; }
};

}  // namespace redpoll
