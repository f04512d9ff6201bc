// Reductions, normalisations and searches.
#include "import/tflite/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"

namespace redpoll::tflite {
namespace {

template <ReduceKind kKind>
Values lower_reduce(Builder& b, Operation& n) {
  return {reduce(b, kKind, n.real(0), demand_integers(n[1]), n.options<schema::Reduce>().keeps_axes)};
}

template <ReduceKind kKind, class Table>
Values lower_arg_reduce(Builder& b, Operation& n) {
  return {cast(b, arg_reduce(b, kKind, n[0], n.integer(1), false), n.index_type(0, n.options<Table>().index_type))};
}

Values lower_cumsum(Builder& b, Operation& n) {
  const auto options = n.options<schema::Cumsum>();
  return {cumulate(b, ReduceKind::kSum, n.real(0), n.integer(1), options.is_exclusive, options.is_reverse)};
}

Values lower_softmax(Builder& b, Operation& n) {
  return {scaled_softmax(b, n.real(0), -1, n.options<schema::Softmax>().beta)};
}
Values lower_log_softmax(Builder& b, Operation& n) { return {softmax(b, n.real(0), -1, true)}; }

Values lower_l2_norm(Builder& b, Operation& n) {
  return {activate(b, l2_normalize(b, n.real(0), -1), activation_of(n.options<schema::L2Norm>().activation))};
}

Values lower_local_response_norm(Builder& b, Operation& n) {
  const auto options = n.options<schema::LocalResponseNorm>();
  const int64_t radius = std::min<int64_t>(options.radius, n.fixed_extent(0, -1));
  return {local_response_norm(b, n.real(0), radius, radius, options.bias, options.alpha, options.beta)};
}

Values lower_top_k(Builder& b, Operation& n) {
  const Values results = top_k(b, n[0], -1, b.dim(n[1]));
  return {results[0], cast(b, results[1], n.output(1).encoding.dtype)};
}

Values lower_where(Builder& b, Operation& n) { return {nonzero(b, n[0])}; }

Values lower_unique(Builder& b, Operation& n) {
  validate(n[0]->rank() == 1, "the operand must be a vector, but has {} axes", n[0]->rank());
  const Values results = unique(b, n[0], false);
  const DType dtype = n.index_type(1, n.options<schema::Unique>().index_type);
  return {gather(b, n[0], results[0], 0), cast(b, results[1], dtype)};
}

Values lower_bucketize(Builder& b, Operation& n) {
  const std::vector<float> limits = n.options<schema::Bucketize>().boundaries;
  validate(std::ranges::is_sorted(limits), "the boundaries are not in order");
  Value* boundaries = b.constant(b.memory().copy(Tensor::view(limits, {std::ssize(limits)})));
  const DType dtype = n[0]->dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  Value* is_below = binary(b, BinaryKind::kLess, unsqueeze(b, cast(b, n[0], dtype), {-1}), cast(b, boundaries, dtype));
  return {reduce(b, ReduceKind::kSum, cast(b, unary(b, UnaryKind::kNot, is_below), DType::kInt32), {-1}, false)};
}

constexpr OperatorEntry kReductionTable[] = {
    {"ARG_MAX", lower_arg_reduce<ReduceKind::kMax, schema::ArgMax>},
    {"ARG_MIN", lower_arg_reduce<ReduceKind::kMin, schema::ArgMin>},
    {"BUCKETIZE", lower_bucketize},
    {"CUMSUM", lower_cumsum},
    {"L2_NORMALIZATION", lower_l2_norm},
    {"LOCAL_RESPONSE_NORMALIZATION", lower_local_response_norm},
    {"LOG_SOFTMAX", lower_log_softmax},
    {"MEAN", lower_reduce<ReduceKind::kMean>},
    {"REDUCE_ALL", lower_reduce<ReduceKind::kMin>},
    {"REDUCE_ANY", lower_reduce<ReduceKind::kMax>},
    {"REDUCE_MAX", lower_reduce<ReduceKind::kMax>},
    {"REDUCE_MIN", lower_reduce<ReduceKind::kMin>},
    {"REDUCE_PROD", lower_reduce<ReduceKind::kProd>},
    {"SOFTMAX", lower_softmax},
    {"SUM", lower_reduce<ReduceKind::kSum>},
    {"TOPK_V2", lower_top_k},
    {"UNIQUE", lower_unique},
    {"WHERE", lower_where},
};

}  // namespace

OperatorTable reduction_operators() { return kReductionTable; }

}  // namespace redpoll::tflite
