#include "ops/composite/heads.hpp"

#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {

Value* unflatten_heads(Builder& b, Value* x, const Dim& heads) {
  validate(x->rank() == 3 && heads.upper() >= 1, "a tensor of {} axes cannot be split into {} heads", x->rank(),
           to_string(heads));
  return reshape(b, x, {x->dim(0), x->dim(1), heads, floor_div(x->dim(2), heads)});
}

Value* swap_heads(Builder& b, Value* x) { return transpose(b, x, {0, 2, 1, 3}); }

Value* split_heads(Builder& b, Value* x, const Dim& heads) { return swap_heads(b, unflatten_heads(b, x, heads)); }

Value* merge_heads(Builder& b, Value* x) {
  return reshape(b, swap_heads(b, x), {x->dim(0), x->dim(2), x->dim(1) * x->dim(3)});
}

// The heads that share a right operand become more rows of one product, so that nothing is repeated.
Value* grouped_matmul(Builder& b, Value* x, Value* y) {
  validate(x->rank() == 4 && y->rank() == 4, "attention needs 4 axes, but got {} and {}", x->rank(), y->rank());
  if (x->dim(1) == y->dim(1)) return matmul(b, x, y);
  const Dim sharing = floor_div(x->dim(1), y->dim(1));
  Value* result = matmul(b, reshape(b, x, {x->dim(0), y->dim(1), sharing * x->dim(2), x->dim(3)}), y);
  return reshape(b, result, {result->dim(0), x->dim(1), x->dim(2), y->dim(3)});
}

}  // namespace redpoll
