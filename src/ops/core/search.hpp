// Operators that find elements: by rank, by being nonzero, or by being the first of their kind.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

struct TopK final : Operator {
  TopK(int along, bool takes_greatest) : axis(along), greatest(takes_greatest) {}
  std::string_view name() const override { return "TopK"; }
  int64_t working_bytes(const Call& call) const override { return 16 * call.input(0).shape[axis]; }
  void evaluate(const Call& call) const override;

  int axis;
  bool greatest;
};

/// The `count` greatest or least elements along an axis, in order, and their int64 indices. NaN is the greatest
/// value, and among equals the lower index comes first.
Values top_k(Builder& b, Value* x, int64_t axis, const Dim& count, bool greatest = true);

/// The coordinates of the nonzero elements, as int64 [count, rank].
Value* nonzero(Builder& b, Value* x);

/// The distinct slices along the first axis, sorted or in the order in which they appear. Gives three int64 vectors:
/// where each first occurs, which of them each slice is, and how often each occurs.
Values unique(Builder& b, Value* x, bool sorted);

}  // namespace redpoll
