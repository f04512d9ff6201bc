// Reductions, normalisations and searches.
#include "nnapi/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/random.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/search.hpp"

namespace redpoll::nnapi {
namespace {

template <ReduceKind kKind>
Values lower_reduce(Builder& b, const Operation& n) {
  return {reduce(b, kKind, n.real(0), demand_integers(n[1]), n.integer(2) > 0)};
}

template <ReduceKind kKind>
Values lower_arg_reduce(Builder& b, const Operation& n) {
  return {cast(b, arg_reduce(b, kKind, n[0], n.integer(1), false), DType::kInt32)};
}

template <bool kIsLogarithmic>
Values lower_softmax(Builder& b, const Operation& n) {
  validate(n.number(1) > 0, "beta must be positive, but is {}", n.number(1));
  return {scaled_softmax(b, n.real(0), n.integer(2, -1), n.number(1), kIsLogarithmic)};
}

Values lower_l2_norm(Builder& b, const Operation& n) { return {l2_normalize(b, n.real(0), n.integer(1, -1))}; }

Values lower_local_response_norm(Builder& b, const Operation& n) {
  const int64_t axis = n.integer(5, -1);
  const int64_t radius = std::min(n.integer(1), n[0]->dim(axis).upper());
  Value* x = move_axis(b, n.real(0), axis, -1);
  return {move_axis(b, local_response_norm(b, x, radius, radius, n.number(2), n.number(3), n.number(4)), -1, axis)};
}

// Inputs: x, a scale, a bias, epsilon, the layout.
Values lower_instance_norm(Builder& b, const Operation& n) {
  Value* normed = norm(b, to_channels_first(b, n.channels_last(n.real(0), 4)), 2, n.number(3));
  return {n.in_layout(to_channels_last(b, unary(b, {UnaryKind::kAffine, n.number(1), n.number(2)}, normed)), 4)};
}

Values lower_top_k(Builder& b, const Operation& n) {
  const Dim count = b.dim(n[1]);
  b.require(less(0, count), "k must be positive, but is {}", {count});
  const Values results = top_k(b, n[0], -1, count);
  return {results[0], cast(b, results[1], DType::kInt32)};
}

Values lower_multinomial(Builder& b, const Operation& n) {
  const std::vector<int64_t> seeds = demand_integers(n[2]);
  validate(seeds.size() == 2, "there must be 2 seeds, not {}", seeds.size());
  return {cast(b, draw_classes(b, n.real(0), b.dim(n[1]), seed_from(seeds[0], seeds[1])), DType::kInt32)};
}

constexpr OperationEntry kReductionTable[] = {
    {OPERATION(ARGMAX), lower_arg_reduce<ReduceKind::kMax>, kNumbers, "T i -> I"},
    {OPERATION(ARGMIN), lower_arg_reduce<ReduceKind::kMin>, kNumbers, "T i -> I"},
    {OPERATION(INSTANCE_NORMALIZATION), lower_instance_norm, kFloats, "T4 x*3 b -> T4"},
    {OPERATION(L2_NORMALIZATION), lower_l2_norm, kReals, "T<4 [i -> T", check_output_range<128, 128>},
    {OPERATION(LOCAL_RESPONSE_NORMALIZATION), lower_local_response_norm, kFloats, "T<4 i x*3 [i -> T"},
    {OPERATION(LOG_SOFTMAX), lower_softmax<true>, kFloats, "T x i -> T"},
    {OPERATION(MEAN), lower_reduce<ReduceKind::kMean>, kReals, "T<4 I1 i -> ="},
    {OPERATION(RANDOM_MULTINOMIAL), lower_multinomial, kFloats, "T2 i I1 -> I2"},
    {OPERATION(REDUCE_ALL), lower_reduce<ReduceKind::kMin>, "", "B<4 I1 b -> B"},
    {OPERATION(REDUCE_ANY), lower_reduce<ReduceKind::kMax>, "", "B<4 I1 b -> B"},
    {OPERATION(REDUCE_MAX), lower_reduce<ReduceKind::kMax>, kReals, "T<4 I1 b -> ="},
    {OPERATION(REDUCE_MIN), lower_reduce<ReduceKind::kMin>, kReals, "T<4 I1 b -> ="},
    {OPERATION(REDUCE_PROD), lower_reduce<ReduceKind::kProd>, kFloats, "T<4 I1 b -> T"},
    {OPERATION(REDUCE_SUM), lower_reduce<ReduceKind::kSum>, kFloats, "T<4 I1 b -> T"},
    {OPERATION(SOFTMAX), lower_softmax<false>, kReals, "T<4 x [i -> T", check_output_range<256, 0>},
    {OPERATION(TOPK_V2), lower_top_k, kNumbers, "T i -> = I"},
};

}  // namespace

OperationTable reduction_operations() { return kReductionTable; }

}  // namespace redpoll::nnapi
