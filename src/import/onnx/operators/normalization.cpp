#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {

Value* layer_norm(Builder& b, Value* x, Value* scale, Value* bias, int64_t axis, float epsilon, bool centered) {
  Value* y = norm(b, at_least_float32(b, x), axis, epsilon, centered);
  y = mul(b, y, cast(b, scale, y->dtype()));
  return cast(b, bias != nullptr ? add(b, y, cast(b, bias, y->dtype())) : y, scale->dtype());
}

namespace {

float epsilon_of(const Operation& n) { return n.real("epsilon", 1e-5F); }

Value* variance_about(Builder& b, Value* x, Value* mean, const std::vector<int64_t>& axes) {
  Value* deviation = sub(b, x, mean);
  return reduce(b, ReduceKind::kMean, mul(b, deviation, deviation), axes);
}

// An operand with one element per channel, in x's type and shaped to broadcast against it.
Value* per_channel(Builder& b, Value* operand, const Value* x) {
  operand = cast(b, operand, x->dtype());
  return operand->rank() > 1 || x->rank() < 2 ? operand : along_axis(b, operand, 1, x->rank());
}

Values lower_batch_norm(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  Value* mean = per_channel(b, n[3], x);
  Value* variance = per_channel(b, n[4], x);
  Values results{nullptr};
  const bool trains = n.version() < 14 ? n.wants(1) : n.flag("training_mode");
  if (trains) {
    if (!n.flag("spatial", true)) fail<UnsupportedError>("training with statistics for each position");
    std::vector<int64_t> axes = axes_from(x, 2);
    axes.push_back(0);
    const float momentum = n.real("momentum", 0.9F);
    const auto update = [&](Value*& running, Value* current, const Value* like) {
      Value* blend = add(b, mul(b, std::exchange(running, current), momentum), mul(b, current, 1 - momentum));
      results.push_back(cast(b, reshape(b, blend, like->shape()), like->dtype()));
    };
    update(mean, reduce(b, ReduceKind::kMean, x, axes), n[3]);
    update(variance, variance_about(b, x, mean, axes), n[4]);
  }
  Value* deviation = unary(b, UnaryKind::kSqrt, add(b, variance, epsilon_of(n)));
  if (trains && n.version() < 14) {
    // ONNX Runtime saves the reciprocal of the deviation, where the specification speaks of a variance.
    for (Value* saved : {mean, unary(b, UnaryKind::kReciprocal, deviation)})
      results.push_back(cast(b, reshape(b, saved, n[3]->shape()), n[3]->dtype()));
  }
  Value* scale = div(b, per_channel(b, n[1], x), deviation);
  results[0] = cast(b, add(b, mul(b, sub(b, x, mean), scale), per_channel(b, n[2], x)), n[0]->dtype());
  return results;
}

Value* stashed(Builder& b, const Operation& n, Value* x) { return cast(b, x, n.dtype("stash_type", DType::kFloat32)); }

Value* inverse_deviation(Builder& b, const Operation& n, Value* variance) {
  return stashed(b, n, unary(b, UnaryKind::kReciprocal, unary(b, UnaryKind::kSqrt, add(b, variance, epsilon_of(n)))));
}

Values lower_layer_norm(Builder& b, const Operation& n) {
  const int axis = n[0]->axis(n.integer("axis", -1));
  Value* y = layer_norm(b, n[0], n[1], n.optional(2), axis, epsilon_of(n));
  if (!n.wants(1) && !n.wants(2)) return {y};
  Value* x = at_least_float32(b, n[0]);
  Value* mean = reduce(b, ReduceKind::kMean, x, axes_from(x, axis));
  return {y, stashed(b, n, mean), inverse_deviation(b, n, variance_about(b, x, mean, axes_from(x, axis)))};
}

Values lower_rms_norm(Builder& b, const Operation& n) {
  const int axis = n[0]->axis(n.integer("axis", -1));
  Value* y = layer_norm(b, n[0], n[1], nullptr, axis, epsilon_of(n), false);
  if (!n.wants(1)) return {y};
  Value* x = at_least_float32(b, n[0]);
  return {y, inverse_deviation(b, n, reduce(b, ReduceKind::kMean, square(b, x), axes_from(x, axis)))};
}

Values lower_instance_norm(Builder& b, const Operation& n) {
  Value* y = norm(b, at_least_float32(b, n[0]), 2, epsilon_of(n));
  return {cast(b, add(b, mul(b, y, per_channel(b, n[1], y)), per_channel(b, n[2], y)), n[0]->dtype())};
}

Values lower_group_norm(Builder& b, const Operation& n) {
  Value* x = at_least_float32(b, n[0]);
  const int64_t groups = n.integer("num_groups");
  const Dim size = floor_div(x->dim(1), groups) * product(std::span(x->shape()).subspan(2));
  Value* y = norm(b, reshape(b, x, {x->dim(0), groups, size}), 2, epsilon_of(n));
  if (n.version() >= 21) y = reshape(b, y, x->shape());  // Before that, the scale and the bias were per group.
  y = add(b, mul(b, y, per_channel(b, n[1], y)), per_channel(b, n[2], y));
  return {cast(b, reshape(b, y, x->shape()), n[0]->dtype())};
}

Values lower_mean_variance_norm(Builder& b, const Operation& n) {
  std::vector<int64_t> axes = n.has("axes") ? n.integers("axes") : std::vector<int64_t>{0, 2, 3};
  if (axes.empty() || n.flag("across_channels")) axes = axes_from(n[0]);
  Value* x = at_least_float32(b, n[0]);
  Value* mean = reduce(b, ReduceKind::kMean, x, axes);
  Value* y = sub(b, x, mean);
  if (n.flag("normalize_variance", true))
    y = div(b, y, add(b, unary(b, UnaryKind::kSqrt, variance_about(b, x, mean, axes)), n.real("epsilon", 1e-9F)));
  return {cast(b, y, n[0]->dtype())};
}

Values lower_lp_norm(Builder& b, const Operation& n) {
  const int64_t p = n.integer("p", 2);
  validate(p == 1 || p == 2, "p must be 1 or 2, but is {}", p);
  Value* x = at_least_float32(b, n[0]);
  Value* size =
      reduce(b, ReduceKind::kSum, p == 1 ? unary(b, UnaryKind::kAbs, x) : mul(b, x, x), {n.integer("axis", -1)});
  if (p == 2) size = unary(b, UnaryKind::kSqrt, size);
  size = select(b, binary(b, BinaryKind::kEqual, size, 0.0), b.scalar(x->dtype(), 1), size);
  return {cast(b, div(b, x, size), n[0]->dtype())};
}

Values lower_lrn(Builder& b, const Operation& n) {
  const int64_t size = n.integer("size");
  validate(size >= 1, "the size cannot be {}", size);
  Value* y =
      local_response_norm(b, to_channels_last(b, at_least_float32(b, n[0])), (size - 1) / 2, size / 2,
                          n.real("bias", 1), n.real("alpha", 1e-4F) / static_cast<float>(size), n.real("beta", 0.75F));
  return {cast(b, to_channels_first(b, y), n[0]->dtype())};
}

// Before version 13 these work on all the axes from `axis` on, taken together.
template <Value* (*kFunction)(Builder&, Value*, int64_t)>
Values lower_along_axis(Builder& b, const Operation& n) {
  const int axis = n[0]->axis(n.integer("axis", n.version() >= 13 ? -1 : 1));
  if (n.version() >= 13 || axis == n[0]->rank() - 1) return {kFunction(b, n[0], axis)};
  return {reshape(b, kFunction(b, flatten(b, n[0], axis), 1), n[0]->shape())};
}

Value* plain_softmax(Builder& b, Value* x, int64_t axis) { return softmax(b, x, axis); }
Value* log_softmax(Builder& b, Value* x, int64_t axis) { return softmax(b, x, axis, true); }

Value* hardmax(Builder& b, Value* x, int64_t axis) {
  Shape after(x->rank(), 0);
  after[axis] = equal(x->dim(axis), 0);  // An empty axis has no greatest element.
  Value* winners = arg_reduce(b, ReduceKind::kMax, pad(b, x, Shape(x->rank(), 0), after), axis, false);
  return one_hot(b, winners, x->dim(axis), axis, b.scalar(x->dtype(), 1), b.scalar(x->dtype(), 0));
}

constexpr OperatorEntry kNormalizationTable[] = {
    {"BatchNormalization", lower_batch_norm, "epsilon is_test momentum spatial training_mode"},
    {"GroupNormalization", lower_group_norm, "epsilon num_groups stash_type"},
    {"Hardmax", lower_along_axis<hardmax>, "axis"},
    {"InstanceNormalization", lower_instance_norm, "epsilon"},
    {"LRN", lower_lrn, "alpha beta bias size"},
    {"LayerNormalization", lower_layer_norm, "axis epsilon stash_type"},
    {"LogSoftmax", lower_along_axis<log_softmax>, "axis"},
    {"LpNormalization", lower_lp_norm, "axis p"},
    {"MeanVarianceNormalization", lower_mean_variance_norm, "across_channels axes epsilon normalize_variance"},
    {"RMSNormalization", lower_rms_norm, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", lower_rms_norm, "axis epsilon stash_type"},
    {"Softmax", lower_along_axis<plain_softmax>, "axis"},
};

}  // namespace

OperatorTable normalization_operators() { return kNormalizationTable; }

}  // namespace redpoll::onnx
