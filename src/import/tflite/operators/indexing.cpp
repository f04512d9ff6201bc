// Reading and writing at indices.
#include <limits>

#include "import/tflite/operators/tables.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/hash_projection.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::tflite {
namespace {

Values lower_gather(Builder& b, Operation& n) {
  const auto options = n.options<schema::Gather>();
  Value* indices = forbid_negative(b, n[1]);
  const int axis = n[0]->axis(options.axis);
  const int batch = options.batch_axes + (options.batch_axes < 0 ? indices->rank() : 0);
  validate(batch >= 0 && batch <= std::min(axis, indices->rank()), "there cannot be {} batch axes", options.batch_axes);
  // int4 may come out as int8.
  const DType dtype =
      n[0]->dtype() == DType::kInt4 && n.output().encoding.dtype == DType::kInt8 ? DType::kInt8 : n[0]->dtype();
  if (batch == 0) return {cast(b, gather(b, n[0], indices, axis), dtype)};
  Value* picked = gather_tuples(b, move_axis(b, n[0], axis, batch), unsqueeze(b, indices, {-1}), batch);
  // The axes that came between the batch and `axis` go back before those of the indices.
  for (int i = 0; i < axis - batch; ++i) picked = move_axis(b, picked, indices->rank() + i, batch + i);
  return {cast(b, picked, dtype)};
}

Values lower_gather_tuples(Builder& b, Operation& n) { return {gather_tuples(b, n[0], forbid_negative(b, n[1]))}; }

Values lower_embedding(Builder& b, Operation& n) {
  Value* indices = forbid_negative(b, n[0]);
  if (Value* table = n.compressed_rows(1)) {
    Shape shape = indices->shape();
    shape.insert(shape.end(), n[1]->shape().begin() + 1, n[1]->shape().end());
    return {reshape(b, gather(b, table, indices, 0), shape)};
  }
  return {
      gather(b, is_float(n.output().encoding.dtype) && n.encoding(1).quantization ? n.weights(1) : n[1], indices, 0)};
}

// Inputs: numbers of rows, their places in a sparse tensor, its shape, their weights, the table. The rows along its
// last axis are added up, and divided by nothing, by the weights' sum or by their length.
Values lower_sparse_embedding(Builder& b, Operation& n) {
  constexpr int kMean = 1;
  const int combiner = n.options<schema::SparseLookup>().combiner;
  if (combiner < 0 || combiner > 2) fail<UnsupportedError>("the combiner number {}", combiner);
  Shape groups = b.dims(n[2]);
  validate(!groups.empty() && n[0]->rank() == 1 && n[4]->rank() > 0, "the operands have the wrong ranks");
  Value* places = forbid_negative(b, reshape(b, n[1], {n[0]->dim(0), std::ssize(groups)}));
  groups.pop_back();
  places = slice_axis(b, places, 1, 0, std::ssize(groups));
  const auto add_up = [&](Value* terms) {
    Shape shape = groups;
    shape.insert(shape.end(), terms->shape().begin() + 1, terms->shape().end());
    return scatter_tuples(b, filled(b, terms->dtype(), shape, 0), places, terms, BinaryKind::kAdd);
  };
  Value* weights = along_axis(b, n[3], 0, n[4]->rank());
  Value* sums = add_up(mul(b, gather(b, n.real(4), forbid_negative(b, n[0]), 0), weights));
  if (combiner == 0) return {sums};
  Value* divisors = combiner == kMean ? add_up(weights) : unary(b, UnaryKind::kSqrt, add_up(square(b, weights)));
  Value* is_empty = binary(b, BinaryKind::kEqual, add_up(filled(b, DType::kInt64, weights->shape(), 1)), 0.0);
  return {select(b, is_empty, sums, div(b, sums, divisors))};
}

Values lower_table_lookup(Builder& b, Operation& n) { return look_up_rows(b, n[0], n[1], n[2]); }

Values lower_hash_projection(Builder& b, Operation& n) {
  const int form = n.options<schema::LshProjection>().form;
  validate(form == 1 || form == 2, "there is no projection type {}", form);
  return {hash_projection(b, n[0], n[1], n.optional(2), form == 1 ? HashOutput::kNumbersInSeries : HashOutput::kBits)};
}

Values lower_scatter(Builder& b, Operation& n) {
  const DType dtype = n[1]->dtype();
  return {scatter_tuples(b, filled(b, dtype, b.dims(n[2]), 0), forbid_negative(b, n[0]), n[1],
                         dtype == DType::kBool ? BinaryKind::kOr : BinaryKind::kAdd)};
}

// Inputs: indices, the shape, values, the default value.
Values lower_sparse_to_dense(Builder& b, Operation& n) {
  const Shape shape = b.dims(n[1]);
  const Dim count = n[0]->rank() > 0 ? n[0]->dim(0) : 1;
  Value* indices = reshape(b, forbid_negative(b, n[0]), {count, std::ssize(shape)});
  return {scatter_tuples(b, broadcast_to(b, reshape(b, n[3], {}), shape), indices, broadcast_to(b, n[2], {count}))};
}

Value* combine_segments(Builder& b, BinaryKind kind, Value* x, Value* ids, const Dim& count) {
  validate(ids->rank() <= x->rank(), "the segment numbers have {} axes and the data {}", ids->rank(), x->rank());
  Shape shape{count};
  shape.insert(shape.end(), x->shape().begin() + ids->rank(), x->shape().end());
  const DType dtype = x->dtype();
  double start = kind == BinaryKind::kMul ? 1 : 0;
  if (kind == BinaryKind::kMin)
    start = is_float(dtype) ? std::numeric_limits<float>::max() : static_cast<double>(highest_integer(dtype));
  if (kind == BinaryKind::kMax)
    start = is_float(dtype) ? -std::numeric_limits<float>::max() : static_cast<double>(lowest_integer(dtype));
  return scatter_tuples(b, filled(b, dtype, shape, start), unsqueeze(b, ids, {-1}), x, kind);
}

Values lower_segment_sum(Builder& b, Operation& n) {
  Value* ids = forbid_negative(b, n[1]);
  const Dim count = max(b.dim(reduce(b, ReduceKind::kMax, ids, {0})), -1) + 1;
  return {combine_segments(b, BinaryKind::kAdd, n[0], ids, count)};
}

// What has a negative segment number goes to an extra first segment, which is then cut off.
template <BinaryKind kKind>
Values lower_unsorted_segments(Builder& b, Operation& n) {
  const Dim count = b.dim(n[2]);
  Value* ids = relu(b, add(b, cast(b, n[1], DType::kInt64), 1.0));
  return {slice_axis(b, combine_segments(b, kKind, n[0], ids, count + 1), 0, 1, count)};
}

// `x` and `update` agree on the axes before `axis`.
Value* splice(Builder& b, Value* x, Value* update, const Shape& wanted, int axis) {
  if (axis == x->rank()) return update;
  const Dim size = update->dim(axis);
  if (size == x->dim(axis)) return splice(b, x, update, wanted, axis + 1);
  const Dim start = clamp(wanted[axis], 0, max(x->dim(axis) - size, 0));
  Value* middle = splice(b, slice_axis(b, x, axis, start, size), update, wanted, axis + 1);
  return concat(b, {slice_axis(b, x, axis, 0, start), middle, slice_axis(b, x, axis, start + size, -1)}, axis);
}

Values lower_update_slice(Builder& b, Operation& n) {
  const Shape start = b.dims(n[2]);
  validate(n[1]->rank() == n[0]->rank() && std::ssize(start) == n[0]->rank(), "the operands differ in rank");
  return {splice(b, n[0], n[1], start, 0)};
}

constexpr OperatorEntry kIndexingTable[] = {
    {"DYNAMIC_UPDATE_SLICE", lower_update_slice},
    {.name = "EMBEDDING_LOOKUP", .lower = lower_embedding, .blockwise_input = 1},
    {"EMBEDDING_LOOKUP_SPARSE", lower_sparse_embedding},
    {"GATHER", lower_gather, kAnyType},
    {"GATHER_ND", lower_gather_tuples},
    {"HASHTABLE_LOOKUP", lower_table_lookup},
    {"LSH_PROJECTION", lower_hash_projection},
    {"SCATTER_ND", lower_scatter},
    {"SEGMENT_SUM", lower_segment_sum},
    {"SPARSE_TO_DENSE", lower_sparse_to_dense},
    {"UNSORTED_SEGMENT_MAX", lower_unsorted_segments<BinaryKind::kMax>},
    {"UNSORTED_SEGMENT_MIN", lower_unsorted_segments<BinaryKind::kMin>},
    {"UNSORTED_SEGMENT_PROD", lower_unsorted_segments<BinaryKind::kMul>},
    {"UNSORTED_SEGMENT_SUM", lower_unsorted_segments<BinaryKind::kAdd>},
};

}  // namespace

OperatorTable indexing_operators() { return kIndexingTable; }

}  // namespace redpoll::tflite
