// Operations that move stored elements.
#include "nnapi/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/hash_projection.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::nnapi {
namespace {

Values lower_reshape(Builder& b, const Operation& n) { return {reshape_inferring(b, n[0], b.dims(n[1]))}; }
Values lower_expand_dims(Builder& b, const Operation& n) { return {unsqueeze(b, n[0], {n.integer(1)})}; }
Values lower_slice(Builder& b, const Operation& n) { return {slice(b, n[0], b.dims(n[1]), b.dims(n[2]))}; }
Values lower_tile(Builder& b, const Operation& n) { return {tile(b, n[0], b.dims(n[1]))}; }
Values lower_fill(Builder& b, const Operation& n) { return {broadcast_to(b, n[1], b.dims(n[0]))}; }
Values lower_rank(Builder& b, const Operation& n) { return {b.from_dim(n[0]->rank(), DType::kInt32)}; }
Values lower_gather(Builder& b, const Operation& n) {
  return {gather(b, n[0], forbid_negative(b, n[2]), n.integer(1))};
}
Values lower_embedding(Builder& b, const Operation& n) { return {gather(b, n[1], forbid_negative(b, n[0]), 0)}; }
Values lower_pack(Builder& b, const Operation& n) { return {stack(b, n.inputs_from(1), n.integer(0))}; }

// The begin and the size have an element for each axis, as far as either is known.
void check_slice(const Declaration& n) {
  for (const size_t list : {1, 2}) {
    OperandType type = n.input(list);
    type.refine({std::ssize(n.input(0).extents)});
  }
}

Values lower_squeeze(Builder& b, const Operation& n) {
  return {n[1] != nullptr ? squeeze(b, n[0], demand_integers(n[1])) : squeeze_all(b, n[0])};
}

Values lower_transpose(Builder& b, const Operation& n) {
  const std::vector<int64_t> given = n[1] != nullptr ? demand_integers(n[1]) : std::vector<int64_t>();
  const Permutation axes = identity_permutation(n[0]->rank());
  return {transpose(
      b, n[0], n[1] != nullptr ? Permutation(given.begin(), given.end()) : Permutation(axes.rbegin(), axes.rend()))};
}

// An axis that is dropped must be sliced forwards to exactly one element.
Values lower_strided_slice(Builder& b, const Operation& n) {
  const Subscripts subscripts{b.dims(n[1]), b.dims(n[2]), b.dims(n[3]), n.integer(4), n.integer(5)};
  validate(std::ssize(subscripts.step) == n[0]->rank(), "there must be a stride for each axis");
  std::vector<int64_t> dropped;
  for (int axis = 0; axis < n[0]->rank(); ++axis) {
    if ((n.integer(6) >> axis & 1) == 0) continue;
    b.require(less(0, subscripts.step[axis]), "axis {} is dropped, but its stride is not positive", {axis});
    dropped.push_back(axis);
  }
  return {squeeze(b, subscript(b, n[0], subscripts), dropped)};
}

Values lower_concat(Builder& b, const Operation& n) {
  Values parts;
  for (size_t i = 0; i + 1 < n.input_count(); ++i) parts.push_back(n.as_output(i));
  return {concat(b, parts, n.integer(parts.size()))};
}

Values lower_split(Builder& b, const Operation& n) {
  validate(std::cmp_equal(n.integer(2), n.output_count()), "there are {} outputs for {} pieces", n.output_count(),
           n.integer(2));
  return split_evenly(b, n[0], n.integer(1), n.integer(2));
}

Values lower_pad(Builder& b, const Operation& n) {
  const Margins margins = read_margins(b, n[1]);
  Value* fill = n[2] != nullptr ? cast(b, n[2], n[0]->dtype()) : encoded_zero(b, n.encoding(0));
  return {pad(b, n[0], margins.before, margins.after, PadMode::kConstant, fill)};
}

Values lower_mirror_pad(Builder& b, const Operation& n) {
  validate(n.integer(2) == 0 || n.integer(2) == 1, "there is no mode {}", n.integer(2));
  return {mirror_pad(b, n[0], read_margins(b, n[1]), n.flag(2))};
}

Values lower_reverse(Builder& b, const Operation& n) {
  const std::vector<int64_t> axes = demand_integers(n[1]);
  validate(axes.size() == 1 && axes[0] >= 0, "the axes cannot be {}", to_string(axes));
  return {flip(b, n[0], axes[0])};
}

Values lower_channel_shuffle(Builder& b, const Operation& n) {
  const int axis = n[0]->axis(n.integer(2));
  const int64_t groups = n.integer(1);
  validate(groups > 0, "there cannot be {} groups", groups);
  Shape grouped = n[0]->shape();
  grouped[axis] = floor_div(grouped[axis], groups);
  grouped.insert(grouped.begin() + axis, groups);
  return {reshape(b, move_axis(b, reshape(b, n[0], grouped), axis, axis + 1), n[0]->shape())};
}

Values lower_space_to_depth(Builder& b, const Operation& n) {
  return {n.in_layout(space_to_depth(b, n.channels_last(n[0], 2), n.integer(1)), 2)};
}

Values lower_depth_to_space(Builder& b, const Operation& n) {
  return {n.in_layout(depth_to_space(b, n.channels_last(n[0], 2), n.integer(1)), 2)};
}

Values lower_space_to_batch(Builder& b, const Operation& n) {
  Value* fill = encoded_zero(b, n.encoding(0));
  return {n.in_layout(space_to_batch(b, n.channels_last(n[0], 3), b.dims(n[1]), read_margins(b, n[2]), fill), 3)};
}

Values lower_batch_to_space(Builder& b, const Operation& n) {
  return {n.in_layout(batch_to_space(b, n.channels_last(n[0], 2), b.dims(n[1]), {{0, 0}, {0, 0}}), 2)};
}

Values lower_table_lookup(Builder& b, const Operation& n) { return look_up_rows(b, n[0], n[1], n[2]); }

Values lower_hash_projection(Builder& b, const Operation& n) {
  constexpr std::array kForms{HashOutput::kNumbers, HashOutput::kBits, HashOutput::kNumbersInSeries};
  const int64_t type = n.integer(3);
  validate(type >= 1 && type <= std::ssize(kForms), "there is no projection type {}", type);
  return {hash_projection(b, n[0], n[1], n[2], kForms[type - 1])};
}

constexpr OperationEntry kShapeTable[] = {
    {OPERATION(BATCH_TO_SPACE_ND), lower_batch_to_space, kReals, "T4 I1 [b -> =4"},
    {OPERATION(CHANNEL_SHUFFLE), lower_channel_shuffle, kReals, "T<4 i i -> ="},
    {OPERATION(CONCATENATION), lower_concat, kReals, "T<4+ i -> T"},
    {OPERATION(DEPTH_TO_SPACE), lower_depth_to_space, kReals, "T4 i [b -> =4"},
    {OPERATION(EMBEDDING_LOOKUP), lower_embedding, kNumbers, "I1 T -> ="},
    {OPERATION(EXPAND_DIMS), lower_expand_dims, kNumbers, "T i -> ="},
    {OPERATION(FILL), lower_fill, "FHI", "I1 v -> T"},
    {OPERATION(GATHER), lower_gather, kNumbers, "T i I -> ="},
    {OPERATION(HASHTABLE_LOOKUP), lower_table_lookup, "FIQ", "I1 I1 T -> = Q1"},
    {OPERATION(LSH_PROJECTION), lower_hash_projection, kFloats, "T2 X T1? i -> I1"},
    {OPERATION(MIRROR_PAD), lower_mirror_pad, kNumbers, "T I2 i -> ="},
    {OPERATION(PACK), lower_pack, kNumbers, "i T [=+ -> ="},
    {OPERATION(PAD), lower_pad, kReals, "T<4 I2 -> ="},
    {OPERATION(PAD_V2), lower_pad, kReals, "T<4 I2 v -> ="},
    {OPERATION(RANK), lower_rank, "", "X -> i"},
    {OPERATION(RESHAPE), lower_reshape, kNumbers, "T<4 I1 -> ="},
    {OPERATION(REVERSE), lower_reverse, kNumbers, "T<8 I1 -> ="},
    {OPERATION(SLICE), lower_slice, kNumbers, "T I1 I1 -> =", check_slice},
    {OPERATION(SPACE_TO_BATCH_ND), lower_space_to_batch, kReals, "T4 I1 I2 [b -> =4"},
    {OPERATION(SPACE_TO_DEPTH), lower_space_to_depth, kReals, "T4 i [b -> =4"},
    {OPERATION(SPLIT), lower_split, kNumbers, "T i i -> =+"},
    {OPERATION(SQUEEZE), lower_squeeze, kReals, "T<4 I1? -> ="},
    {OPERATION(STRIDED_SLICE), lower_strided_slice, kReals, "T<4 I1*3 i*3 -> ="},
    {OPERATION(TILE), lower_tile, kNumbers, "T I1 -> ="},
    {OPERATION(TRANSPOSE), lower_transpose, kReals, "T<4 I1? -> ="},
};

}  // namespace

OperationTable shape_operations() { return kShapeTable; }

}  // namespace redpoll::nnapi
