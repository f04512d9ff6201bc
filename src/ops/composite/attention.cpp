#include "ops/composite/attention.hpp"

#include <cmath>

#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// The heads that share a right operand become more rows of one product, so that nothing is repeated.
Value* grouped_product(Builder& b, Value* x, Value* y) {
  validate(x->rank() == 4 && y->rank() == 4, "attention needs 4 axes, but got {} and {}", x->rank(), y->rank());
  if (x->dim(1) == y->dim(1)) return matmul(b, x, y);
  const Dim sharing = floor_div(x->dim(1), y->dim(1));
  Value* result = matmul(b, reshape(b, x, {x->dim(0), y->dim(1), sharing * x->dim(2), x->dim(3)}), y);
  return reshape(b, result, {result->dim(0), x->dim(1), x->dim(2), y->dim(3)});
}

}  // namespace

Value* split_heads(Builder& b, Value* x, int64_t heads) {
  validate(x->rank() == 3 && heads >= 1, "a tensor of {} axes cannot be split into {} heads", x->rank(), heads);
  return transpose(b, reshape(b, x, {x->dim(0), x->dim(1), heads, floor_div(x->dim(2), heads)}), {0, 2, 1, 3});
}

Value* merge_heads(Builder& b, Value* x) {
  return reshape(b, transpose(b, x, {0, 2, 1, 3}), {x->dim(0), x->dim(2), x->dim(1) * x->dim(3)});
}

Value* attention_scores(Builder& b, Value* queries, Value* keys, float scale) {
  Value* scores = grouped_product(b, queries, transpose_matrices(b, keys));
  if (scale != 0) return mul(b, scores, scale);
  return div(b, scores, unary(b, UnaryKind::kSqrt, cast(b, b.from_dim(queries->dim(3)), scores->dtype())));
}

Value* soft_cap(Builder& b, Value* scores, float cap) {
  return cap == 0 ? scores : unary(b, {UnaryKind::kScaledTanh, cap, 1 / cap}, scores);
}

Value* mask_scores(Builder& b, Value* scores, Value* allowed, double penalty) {
  return add(b, scores, select(b, allowed, b.scalar(scores->dtype(), 0), b.scalar(scores->dtype(), penalty)));
}

Value* causal_mask(Builder& b, const Value* scores, Value* past) {
  return binary(b, BinaryKind::kLessEqual, iota(b, scores->dim(-1)),
                add(b, unsqueeze(b, iota(b, scores->dim(-2)), {1}), past));
}

Value* weigh_values(Builder& b, Value* weights, Value* values) { return grouped_product(b, weights, values); }

Value* rotary_embedding(Builder& b, Value* x, Value* cosines, Value* sines, bool interleaved) {
  const Dim pairs = cosines->dim(-1);
  const auto member = [&](int64_t which) {
    return interleaved ? strided_slice(b, x, {{-1, which, 2 * pairs, 2}}) : slice_axis(b, x, -1, which * pairs, pairs);
  };
  Value* first = sub(b, mul(b, member(0), cosines), mul(b, member(1), sines));
  Value* second = add(b, mul(b, member(0), sines), mul(b, member(1), cosines));
  Value* rest = slice_axis(b, x, -1, 2 * pairs, -1);
  if (!interleaved) return concat(b, {first, second, rest}, -1);
  Shape shape = first->shape();
  shape.back() = 2 * pairs;
  return concat(b, {reshape(b, stack(b, {first, second}, -1), shape), rest}, -1);
}

}  // namespace redpoll
