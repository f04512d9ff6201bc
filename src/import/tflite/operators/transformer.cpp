// The custom operators of language models.
#include <bit>
#include <cmath>

#include "import/tflite/custom_options.hpp"
#include "import/tflite/operators/tables.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/windows.hpp"

namespace redpoll::tflite {
namespace {

// The normalised Walsh-Hadamard transform of each run of neighbours.
Values lower_hadamard(Builder& b, Operation& n) {
  const int64_t size = CustomOptions(n).integer("hadamard_size");
  validate(size >= 1 && std::has_single_bit(static_cast<uint64_t>(size)), "the size {} is no power of two", size);
  Value* x = n.real(0);
  validate_float(x);
  b.require(equal(floor_div(x->dim(-1), size) * size, x->dim(-1)), "runs of {} do not divide {}", {size, x->dim(-1)});
  for (int64_t half = 1; half < size; half *= 2) {
    const Values halves = split_evenly(b, reshape_inferring(b, x, {-1, 2 * half}), 1, 2);
    x = concat(b, {add(b, halves[0], halves[1]), sub(b, halves[0], halves[1])}, 1);
  }
  return {reshape(b, mul(b, x, 1 / std::sqrt(static_cast<double>(size))), n[0]->shape())};
}

// Inputs: queries, keys and values of [batch, positions, heads, size], and a mask to add.
Values lower_dot_product_attention(Builder& b, Operation& n) {
  const CustomOptions options(n);
  for (size_t i = 0; i < 3; ++i) validate(n[i]->rank() == 4, "input {} must have 4 axes, but has {}", i, n[i]->rank());
  AttentionOperands operands{swap_heads(b, n.real(0)), swap_heads(b, n.real(1)), swap_heads(b, n.real(2))};
  if (n.optional(3) != nullptr) operands.masks.push_back({n.real(3), {}});
  AttentionOptions how{.cap = options.real("logit_cap", 0), .undefined = AttentionOptions::Undefined::kNaN};
  if (const float scale = options.real("scale", 0); scale > 0) how.scale = scale;
  return {swap_heads(b, attention(b, operands, how))};
}

// Inputs: the caches of keys and of values, positions, and the new keys and values. The first position that is less
// than the one before starts the padding, which is not written.
Values lower_cache_update(Builder& b, Operation& n) {
  validate(n[2]->rank() == 1, "the positions must be a vector, but have {} axes", n[2]->rank());
  Value* positions = cast(b, n[2], DType::kInt64);
  Value* falls = binary(b, BinaryKind::kLess, positions, pad(b, positions, {1}, {-1}));
  Value* is_used = binary(b, BinaryKind::kEqual, cumulate(b, ReduceKind::kSum, cast(b, falls, DType::kInt64), 0), 0.0);
  positions = select(b, is_used, positions, b.from_dim(-1));
  const Dim last = b.dim(reduce(b, ReduceKind::kMax, positions, {0}));
  b.require(less(last, n[0]->dim(1)), "a cache of {} has no position {}", {n[0]->dim(1), last});
  const WindowAddressing how{.indexed_axes = {1}, .dropped_axes = {1}, .window_axes = {0, 2, 3}, .tuple_axis = 1};
  return {scatter_windows(b, n[0], positions, n[3], how, {}), scatter_windows(b, n[1], positions, n[4], how, {})};
}

constexpr OperatorEntry kTransformerTable[] = {
    {"custom.aeq.hadamard_rotation", lower_hadamard},
    {"custom.odml.scaled_dot_product_attention", lower_dot_product_attention},
    {"custom.odml.update_external_kv_cache", lower_cache_update},
};

}  // namespace

OperatorTable transformer_operators() { return kTransformerTable; }

}  // namespace redpoll::tflite
