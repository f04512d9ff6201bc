// Reading and writing at indices. A negative index counts from the end; one out of range is an InputError.
#pragma once

#include <optional>

#include "base/function_ref.hpp"
#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

/// How a tensor of indices picks blocks of a tensor of data.
struct Addressing {
  enum class Kind {
    kAxis,      ///< Each index picks a whole slice along `axis`.
    kElements,  ///< Each index replaces the coordinate on `axis` of its own position.
    kTuples,    ///< Each innermost row is a list of coordinates, starting at `axis`. The axes before are a batch.
  };

  Kind kind;
  int axis;
};

/// Inputs: data, indices.
struct Gather final : Operator {
  explicit Gather(Addressing how) : addressing(how) {}
  std::string_view name() const override { return "Gather"; }
  bool moves(size_t input) const override { return input == 0; }
  void evaluate(const Call& call) const override;

  Addressing addressing;
};

/// Inputs: data, indices, and updates in the shape that Gather would give.
struct Scatter final : Operator {
  Scatter(Addressing how, std::optional<BinaryKind> with) : addressing(how), combine(with) {}
  std::string_view name() const override { return "Scatter"; }
  bool takes_strings() const override { return !combine; }
  void evaluate(const Call& call) const override;

  Addressing addressing;
  std::optional<BinaryKind> combine;  ///< Absent if an update replaces what is there.
};

/// One of the indices into an axis of `length`, counted from the front.
int64_t read_index(const TensorRef& indices, int64_t position, int64_t length);

/// The first element of each block of `data` that the indices pick, in the order of the gathered tensor.
void for_each_pick(const Addressing& addressing, const Extents& data, const TensorRef& indices,
                   FunctionRef<void(int64_t)> visit);

Value* gather(Builder& b, Value* data, Value* indices, int64_t axis);
Value* gather_elements(Builder& b, Value* data, Value* indices, int64_t axis);
Value* gather_tuples(Builder& b, Value* data, Value* indices, int64_t batch_axes = 0);

/// One index along an axis, which is dropped.
Value* pick(Builder& b, Value* data, int64_t axis, const Dim& index);

Value* scatter(Builder& b, Value* data, Value* indices, Value* updates, int64_t axis,
               std::optional<BinaryKind> combine = {});
Value* scatter_elements(Builder& b, Value* data, Value* indices, Value* updates, int64_t axis,
                        std::optional<BinaryKind> combine = {});
Value* scatter_tuples(Builder& b, Value* data, Value* indices, Value* updates, std::optional<BinaryKind> combine = {});

}  // namespace redpoll
