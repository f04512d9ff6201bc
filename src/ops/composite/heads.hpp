// Tensors with heads, which are [batch, heads, positions, size].
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// From [batch, positions, heads * size] to [batch, positions, heads, size].
Value* unflatten_heads(Builder& b, Value* x, const Dim& heads);

/// Between that and [batch, heads, positions, size], either way.
Value* swap_heads(Builder& b, Value* x);

/// Both steps at once, and back.
Value* split_heads(Builder& b, Value* x, const Dim& heads);
Value* merge_heads(Builder& b, Value* x);

/// A matrix product for each head of `x`. Several may share one head of `y`.
Value* grouped_matmul(Builder& b, Value* x, Value* y);

}  // namespace redpoll
