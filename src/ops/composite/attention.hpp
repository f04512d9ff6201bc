// The steps of attention, which the formats' operators put together in their own ways. A backend that has a fused
// kernel finds the products and the softmax again, as it must for the models that spell attention out.
//
// With heads, a tensor is [batch, heads, positions, size]. Several query heads may share one of keys and values.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// From [batch, positions, heads * size], and back.
Value* split_heads(Builder& b, Value* x, int64_t heads);
Value* merge_heads(Builder& b, Value* x);

/// [batch, heads, queries, keys]. A `scale` of 0 stands for one over the root of the size.
Value* attention_scores(Builder& b, Value* queries, Value* keys, float scale);

/// cap * tanh(scores / cap), or the scores themselves if the cap is 0.
Value* soft_cap(Builder& b, Value* scores, float cap);

/// Adds `penalty` to the scores where the bool `allowed` does not hold.
Value* mask_scores(Builder& b, Value* scores, Value* allowed, double penalty);

/// [queries, keys]: whether a key is at most `past` positions after the query. `past` broadcasts against that.
Value* causal_mask(Builder& b, const Value* scores, Value* past);

/// The sums of the values under each row of weights.
Value* weigh_values(Builder& b, Value* weights, Value* values);

/// Turns pairs among the first elements of each head by the given angles, of which there is one per pair.
/// A pair is two neighbours if `interleaved`, and otherwise one element from each half.
Value* rotary_embedding(Builder& b, Value* x, Value* cosines, Value* sines, bool interleaved);

}  // namespace redpoll
