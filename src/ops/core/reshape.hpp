// New shapes for the same bytes. A reshape copies nothing in a run.
#pragma once

#include <span>

#include "ops/builder/builder.hpp"

namespace redpoll {

struct Reshape final : Operator {
  std::string_view name() const override { return "Reshape"; }
  bool moves(size_t /*input*/) const override { return true; }
  void evaluate(const Call& call) const override;
};

Value* reshape(Builder& b, Value* x, Shape shape);

/// The same bytes as another type of the same width.
Value* bit_cast(Builder& b, Value* x, DType to);

/// One extent may be -1, for whatever is left. With `zero_copies`, an extent of 0 stands for x's own on that axis.
Value* reshape_inferring(Builder& b, Value* x, Shape target, bool zero_copies = false);

/// Axes are counted in x, and must have the extent 1.
Value* squeeze(Builder& b, Value* x, const std::vector<int64_t>& axes);

/// Axes are counted in the result.
Value* unsqueeze(Builder& b, Value* x, const std::vector<int64_t>& axes);

/// Adds axes of extent 1 in front until there are `rank`.
Value* raise_rank(Builder& b, Value* x, int rank);

/// A matrix, whose rows span the axes before `axis`.
Value* flatten(Builder& b, Value* x, int axis);

/// The vector `x` shaped to broadcast along one axis of a tensor of `rank`.
Value* along_axis(Builder& b, Value* x, int axis, int rank);

}  // namespace redpoll
