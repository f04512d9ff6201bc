#include "ops/composite/composites.hpp"

#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

void validate_blocks(const Value* x, int64_t block) {
  validate(x->rank() == 4, "the image must have 4 axes, but has {}", x->rank());
  validate(block >= 1, "the block size cannot be {}", block);
}

}  // namespace

Value* depth_to_space(Builder& b, Value* x, int64_t block, bool channel_first) {
  validate_blocks(x, block);
  const Shape in = x->shape();
  const Dim channels = floor_div(in[3], Dim(block) * block);
  x = channel_first ? transpose(b, reshape(b, x, {in[0], in[1], in[2], channels, block, block}), {0, 1, 4, 2, 5, 3})
                    : transpose(b, reshape(b, x, {in[0], in[1], in[2], block, block, channels}), {0, 1, 3, 2, 4, 5});
  return reshape(b, x, {in[0], in[1] * block, in[2] * block, channels});
}

Value* space_to_depth(Builder& b, Value* x, int64_t block, bool channel_first) {
  validate_blocks(x, block);
  const Shape in = x->shape();
  const Dim height = floor_div(in[1], block);
  const Dim width = floor_div(in[2], block);
  x = reshape(b, x, {in[0], height, block, width, block, in[3]});
  x = channel_first ? transpose(b, x, {0, 1, 3, 5, 2, 4}) : transpose(b, x, {0, 1, 3, 2, 4, 5});
  return reshape(b, x, {in[0], height, width, in[3] * block * block});
}

Value* one_hot(Builder& b, Value* indices, const Dim& depth, int64_t axis, Value* on, Value* off) {
  indices = unsqueeze(b, cast(b, indices, DType::kInt64), {axis});
  if (depth.upper() <= INT32_MAX)  // Narrower numbers are compared faster.
    indices = cast(b, clamp(b, indices, b.from_dim(-1), b.from_dim(depth)), DType::kInt32);
  Value* positions = along_axis(b, iota(b, depth, indices->dtype()), indices->axis(axis), indices->rank());
  return select(b, binary(b, BinaryKind::kEqual, indices, positions), reshape(b, on, {}), reshape(b, off, {}));
}

Value* flip(Builder& b, Value* x, int64_t axis) { return strided_slice(b, x, {{axis, -1, kInt64Min, -1}}); }

Value* reverse_sequences(Builder& b, Value* x, Value* lengths, int64_t time_axis, int64_t batch_axis) {
  validate(x->axis(time_axis) != x->axis(batch_axis), "the time and the batch cannot be the same axis");
  Permutation order{x->axis(time_axis), x->axis(batch_axis)};
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  // The two axes stay in their order, and pick whole blocks of the others.
  const int time = order[0] < order[1] ? 0 : 1;
  std::sort(order.begin(), order.begin() + 2);
  x = transpose(b, x, order);
  const Shape grid{x->dim(0), x->dim(1)};
  Value* steps = along_axis(b, iota(b, grid[time]), time, 2);
  Value* ends = along_axis(b, cast(b, reshape(b, lengths, {grid[1 - time]}), DType::kInt64), 1 - time, 2);
  Values tuple(2, broadcast_to(b, along_axis(b, iota(b, grid[1 - time]), 1 - time, 2), grid));
  tuple[time] = select(b, binary(b, BinaryKind::kLess, steps, ends), sub(b, sub(b, ends, 1.0), steps), steps);
  return transpose(b, gather_tuples(b, x, stack(b, tuple, -1)), inverse(order));
}

Value* local_response_norm(Builder& b, Value* x, int64_t before, int64_t after, float bias, float alpha, float beta) {
  Window window({checked_add(checked_add(before, after), 1)});
  window.pad_begin = {before};
  window.pad_end = {after};
  // With the pixels last, the channels are a signal and the pixels are its channels.
  Value* squares = flatten(b, mul(b, x, x), x->axis(-1));
  Value* sums = squeeze(b, pool(b, PoolKind::kSum, unsqueeze(b, transpose(b, squares, {1, 0}), {0}), window), {0});
  Value* base = unary(b, {UnaryKind::kAffine, alpha, bias}, reshape(b, transpose(b, sums, {1, 0}), x->shape()));
  return div(b, x, binary(b, BinaryKind::kPow, base, beta));
}

}  // namespace redpoll
