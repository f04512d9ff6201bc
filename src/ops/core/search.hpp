// Operators that find elements: by rank, by being nonzero, or by being the first of their kind.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The `count` greatest or least elements along an axis, in order, and their int64 indices. NaN is the greatest
/// value, and among equals the lower index comes first.
Values top_k(Builder& b, Value* x, int64_t axis, const Dim& count, bool greatest = true);

/// The coordinates of the nonzero elements, as int64 [count, rank].
Value* nonzero(Builder& b, Value* x);

/// The distinct slices along the first axis, sorted or in the order in which they appear. Gives three int64 vectors:
/// where each first occurs, which of them each slice is, and how often each occurs.
Values unique(Builder& b, Value* x, bool sorted);

}  // namespace redpoll
