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
  Value* positions = along_axis(b, iota(b, depth), indices->axis(axis), indices->rank());
  return select(b, binary(b, BinaryKind::kEqual, indices, positions), reshape(b, on, {}), reshape(b, off, {}));
}

Value* flip(Builder& b, Value* x, int64_t axis) { return strided_slice(b, x, {{axis, -1, kInt64Min, -1}}); }

Value* reverse_sequences(Builder& b, Value* x, Value* lengths, int64_t time_axis, int64_t batch_axis) {
  validate(x->axis(time_axis) != x->axis(batch_axis), "the time and the batch cannot be the same axis");
  Value* steps = along_axis(b, iota(b, x->dim(time_axis)), x->axis(time_axis), x->rank());
  Value* ends =
      along_axis(b, cast(b, reshape(b, lengths, {x->dim(batch_axis)}), DType::kInt64), x->axis(batch_axis), x->rank());
  Value* sources = select(b, binary(b, BinaryKind::kLess, steps, ends), sub(b, sub(b, ends, 1.0), steps), steps);
  return gather_elements(b, x, broadcast_to(b, sources, x->shape()), time_axis);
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
