#include <cmath>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/running_log_sum.hpp"

namespace redpoll::onnx {
namespace {

Value* reduce_as_given(Builder& b, const Operation& n, ReduceKind kind, Value* x, bool keep_axes) {
  std::vector<int64_t> axes = n.constant_list("axes", 1);
  // As in PyTorch, a scalar may be reduced as if it were a vector.
  if (x->rank() == 0) std::erase_if(axes, [](int64_t axis) { return axis == 0 || axis == -1; });
  return reduce(b, kind, x, axes.empty() && !n.flag("noop_with_empty_axes") ? axes_from(x) : axes, keep_axes);
}

Value* total(Builder& b, const Operation& n, Value* x) {
  return reduce_as_given(b, n, ReduceKind::kSum, x, n.flag("keepdims", true));
}

template <ReduceKind kKind>
Values lower_reduce(Builder& b, const Operation& n) {
  return {reduce_as_given(b, n, kKind, n[0], n.flag("keepdims", true))};
}

// Roots and logarithms of integers are taken in float64.
Value* as_real(Builder& b, Value* x) {
  return is_float(x->dtype()) ? at_least_float32(b, x) : cast(b, x, DType::kFloat64);
}

Values lower_l1(Builder& b, const Operation& n) { return {total(b, n, unary(b, UnaryKind::kAbs, n[0]))}; }

Values lower_sum_square(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  return {cast(b, total(b, n, mul(b, x, x)), n[0]->dtype())};
}

Values lower_l2(Builder& b, const Operation& n) {
  Value* x = as_real(b, n[0]);
  return {cast(b, unary(b, UnaryKind::kSqrt, total(b, n, mul(b, x, x))), n[0]->dtype())};
}

Values lower_log_sum(Builder& b, const Operation& n) {
  return {cast(b, unary(b, UnaryKind::kLog, total(b, n, as_real(b, n[0]))), n[0]->dtype())};
}

Values lower_log_sum_exp(Builder& b, const Operation& n) {
  Value* x = as_real(b, n[0]);
  Value* highest = reduce_as_given(b, n, ReduceKind::kMax, x, true);
  Value* shift = select(b, binary(b, BinaryKind::kLess, unary(b, UnaryKind::kAbs, highest), INFINITY), highest,
                        b.scalar(x->dtype(), 0));
  Value* logs = unary(b, UnaryKind::kLog, total(b, n, unary(b, UnaryKind::kExp, sub(b, x, shift))));
  return {cast(b, add(b, logs, reshape(b, shift, logs->shape())), n[0]->dtype())};
}

template <ReduceKind kKind>
Values lower_arg(Builder& b, const Operation& n) {
  return {arg_reduce(b, kKind, n[0], n.integer("axis", 0), n.flag("keepdims", true), n.flag("select_last_index"))};
}

template <ReduceKind kKind>
Values lower_cumulative(Builder& b, const Operation& n) {
  return {cumulate(b, kKind, n[0], demand_integers(reshape(b, n[1], {}))[0], n.flag("exclusive"), n.flag("reverse"))};
}

Values lower_log_cum_sum_exp(Builder& b, const Operation& n) {
  return {running_log_sum_exp(b, n[0], n.integer("axis", 0))};
}

// Inputs 1 and 2 are the class of each sample and the weight of each class.
Value* likelihood_loss(Builder& b, const Operation& n, Value* log_probabilities) {
  const DType dtype = log_probabilities->dtype();
  Value* target = n[1];
  Value* ignored = n.has("ignore_index")
                       ? binary(b, BinaryKind::kEqual, target, b.from_dim(n.integer("ignore_index"), target->dtype()))
                       : filled(b, DType::kBool, target->shape(), 0);
  target = select(b, ignored, b.scalar(target->dtype(), 0), target);
  Value* weights = select(b, ignored, b.scalar(dtype, 0),
                          n.optional(2) != nullptr ? gather(b, n[2], target, 0) : b.scalar(dtype, 1));
  Value* picked = squeeze(b, gather_elements(b, log_probabilities, unsqueeze(b, target, {1}), 1), {1});
  Value* losses = select(b, ignored, b.scalar(dtype, 0), mul(b, unary(b, UnaryKind::kNeg, picked), weights));
  const auto how = n.choice<std::optional<ReduceKind>>(
      "reduction", {{"mean", ReduceKind::kMean}, {"sum", ReduceKind::kSum}, {"none", {}}});
  const auto sum = [&](Value* x) { return reduce(b, ReduceKind::kSum, x, axes_from(x), false); };
  if (!how) return losses;
  return how == ReduceKind::kSum ? sum(losses) : div(b, sum(losses), sum(weights));
}

Values lower_likelihood_loss(Builder& b, const Operation& n) { return {likelihood_loss(b, n, n[0])}; }

Values lower_cross_entropy(Builder& b, const Operation& n) {
  Value* log_probabilities = softmax(b, n[0], 1, true);
  return {likelihood_loss(b, n, log_probabilities), log_probabilities};
}

constexpr OperatorEntry kReductionTable[] = {
    {"ArgMax", lower_arg<ReduceKind::kMax>, "axis keepdims select_last_index"},
    {"ArgMin", lower_arg<ReduceKind::kMin>, "axis keepdims select_last_index"},
    {"CumProd", lower_cumulative<ReduceKind::kProd>, "exclusive reverse"},
    {"CumSum", lower_cumulative<ReduceKind::kSum>, "exclusive reverse"},
    {"LogCumSumExp", lower_log_cum_sum_exp, "axis"},
    {"NegativeLogLikelihoodLoss", lower_likelihood_loss, "ignore_index reduction"},
    {"ReduceL1", lower_l1, "axes keepdims noop_with_empty_axes"},
    {"ReduceL2", lower_l2, "axes keepdims noop_with_empty_axes"},
    {"ReduceLogSum", lower_log_sum, "axes keepdims noop_with_empty_axes"},
    {"ReduceLogSumExp", lower_log_sum_exp, "axes keepdims noop_with_empty_axes"},
    {"ReduceMax", lower_reduce<ReduceKind::kMax>, "axes keepdims noop_with_empty_axes"},
    {"ReduceMean", lower_reduce<ReduceKind::kMean>, "axes keepdims noop_with_empty_axes"},
    {"ReduceMin", lower_reduce<ReduceKind::kMin>, "axes keepdims noop_with_empty_axes"},
    {"ReduceProd", lower_reduce<ReduceKind::kProd>, "axes keepdims noop_with_empty_axes"},
    {"ReduceSum", lower_reduce<ReduceKind::kSum>, "axes keepdims noop_with_empty_axes"},
    {"ReduceSumSquare", lower_sum_square, "axes keepdims noop_with_empty_axes"},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, "ignore_index reduction"},
};

}  // namespace

OperatorTable reduction_operators() { return kReductionTable; }

}  // namespace redpoll::onnx
