#include "import/onnx/ml/shared.hpp"

#include <cmath>
#include <numbers>

#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// With Winitzki's approximation of the inverse error function, as in ONNX's reference and ONNX Runtime.
Value* probit(Builder& b, Value* p) {
  constexpr double kShape = 0.147;
  const DType dtype = p->dtype();
  Value* x = sub(b, mul(b, cast(b, p, DType::kFloat64), 2.0), 1.0);
  Value* log = unary(b, UnaryKind::kLog, add(b, mul(b, square(b, x), -1.0), 1.0));
  Value* half = add(b, mul(b, log, 0.5), 2 / (std::numbers::pi * kShape));
  Value* root = unary(b, UnaryKind::kSqrt, sub(b, square(b, half), div(b, log, kShape)));
  return cast(b, mul(b, unary(b, UnaryKind::kSign, x), unary(b, UnaryKind::kSqrt, mul(b, sub(b, root, half), 2.0))),
              dtype);
}

// A score of about zero stays out of the sum, and stays zero.
Value* softmax_zero(Builder& b, Value* scores) {
  Value* is_zero = binary(b, BinaryKind::kLessEqual, unary(b, UnaryKind::kAbs, scores), 1e-7);
  return softmax(b, select(b, is_zero, b.scalar(scores->dtype(), -INFINITY), scores), 1);
}

}  // namespace

Value* feature_rows(Builder& b, Value* x, DType dtype) {
  validate(x->rank() > 0, "the features cannot be a scalar");
  return cast(b, x->rank() == 1 ? raise_rank(b, x, 2) : flatten(b, x, 1), dtype);
}

Value* strings_or_integers(Builder& b, const Operation& n, std::string_view strings, std::string_view integers) {
  return n.texts(strings).empty() ? b.integers(n.required_integers(integers)) : n.text_tensor(b, strings);
}

Value* real_matrix(Builder& b, const Operation& n, std::string_view name, int64_t rows) {
  Value* all = n.real_tensor(b, name);
  const int64_t count = all->dim(0).constant();
  validate(rows > 0 && count % rows == 0, "'{}' has {} numbers, which do not make {} rows", name, count, rows);
  return b.constant({DType::kFloat32, {rows, count / rows}, all->constant->data(), all->constant->owner()});
}

PostTransform post_transform_of(const Operation& n) {
  using enum PostTransform;
  return n.choice<PostTransform>("post_transform", {{"NONE", kNone},
                                                    {"SOFTMAX", kSoftmax},
                                                    {"LOGISTIC", kLogistic},
                                                    {"SOFTMAX_ZERO", kSoftmaxZero},
                                                    {"PROBIT", kProbit}});
}

Value* transform_scores(Builder& b, Value* scores, PostTransform transform) {
  if (transform == PostTransform::kProbit) return probit(b, scores);
  if (transform == PostTransform::kNone || scores->dim(1) == 1) return scores;
  if (transform == PostTransform::kLogistic) return unary(b, UnaryKind::kSigmoid, scores);
  return transform == PostTransform::kSoftmax ? softmax(b, scores, 1) : softmax_zero(b, scores);
}

Value* two_class_scores(Builder& b, Value* score, PostTransform transform, bool is_probability) {
  Value* first = unary(b, UnaryKind::kNeg, score);
  const bool is_logistic = transform == PostTransform::kLogistic;
  if (transform == PostTransform::kProbit || (is_probability && !is_logistic)) first = add(b, first, 1.0);
  Value* both = concat(b, {first, score}, 1);
  return is_logistic || transform == PostTransform::kProbit ? transform_scores(b, both, transform) : both;
}

Value* best_labels(Builder& b, Value* labels, Value* scores, double threshold) {
  if (scores->dim(1) != 1 || labels->dim(0) != 2) {
    validate(scores->dim(1) == labels->dim(0), "there are {} labels for {} classes", to_string(labels->dim(0)),
             to_string(scores->dim(1)));
    return gather(b, labels, arg_reduce(b, ReduceKind::kMax, scores, 1, false), 0);
  }
  Value* is_second = binary(b, BinaryKind::kLess, b.scalar(scores->dtype(), threshold), squeeze(b, scores, {1}));
  return gather(b, labels, cast(b, is_second, DType::kInt64), 0);
}

}  // namespace redpoll::onnx
