// Linear models and support vector machines.
#include <algorithm>

#include "import/onnx/ml/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/layers.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/special/support_vectors.hpp"

namespace redpoll::onnx {
namespace {

Value* linear_scores(Builder& b, const Operation& n, int64_t targets) {
  Value* intercepts = n.reals("intercepts").empty() ? nullptr : n.real_tensor(b, "intercepts");
  return linear(b, feature_rows(b, n[0]), real_matrix(b, n, "coefficients", targets), intercepts);
}

Values lower_linear_regressor(Builder& b, const Operation& n) {
  return {transform_scores(b, linear_scores(b, n, n.integer("targets", 1)), post_transform_of(n))};
}

// `multi_class` only says how the model was trained.
Values lower_linear_classifier(Builder& b, const Operation& n) {
  Value* labels = strings_or_integers(b, n, "classlabels_strings", "classlabels_ints");
  const int64_t intercepts = std::ssize(n.reals("intercepts"));
  Value* scores = linear_scores(b, n, intercepts > 0 ? intercepts : labels->dim(0).constant());
  const PostTransform transform = post_transform_of(n);
  const bool is_binary = scores->dim(1) == 1 && labels->dim(0) == 2;
  return {best_labels(b, labels, scores),
          is_binary ? two_class_scores(b, scores, transform, true) : transform_scores(b, scores, transform)};
}

// Between each sample and each support vector.
Value* kernel_values(Builder& b, const Operation& n, int64_t count) {
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };
  const Kind kind = n.choice<Kind>(
      "kernel_type",
      {{"LINEAR", Kind::kLinear}, {"POLY", Kind::kPolynomial}, {"RBF", Kind::kRadial}, {"SIGMOID", Kind::kSigmoid}});
  std::vector<float> parameters = n.reals("kernel_params");
  validate(parameters.empty() || parameters.size() == 3, "kernel_params must be gamma, coef0 and degree");
  parameters.resize(3);
  const float gamma = parameters[0];
  Value* x = feature_rows(b, n[0]);
  Value* vectors = real_matrix(b, n, "support_vectors", count);
  if (kind == Kind::kRadial) return unary(b, UnaryKind::kExp, mul(b, squared_distances(b, x, vectors), -gamma));
  Value* dots = linear(b, x, vectors, nullptr);
  if (kind == Kind::kLinear) return dots;
  dots = unary(b, {UnaryKind::kAffine, gamma, parameters[1]}, dots);
  return kind == Kind::kSigmoid ? unary(b, UnaryKind::kTanh, dots) : binary(b, BinaryKind::kPow, dots, parameters[2]);
}

// Without support vectors, a machine is a linear model with one bias.
Value* biased_product(Builder& b, const Operation& n, Value* x, int64_t rows) {
  validate(!n.reals("rho").empty(), "the attribute 'rho' is missing");
  return add(b, linear(b, x, real_matrix(b, n, "coefficients", rows), nullptr), n.reals("rho")[0]);
}

Values lower_svm_regressor(Builder& b, const Operation& n) {
  const int64_t count = n.integer("n_supports", 0);
  Value* score = biased_product(b, n, count > 0 ? kernel_values(b, n, count) : feature_rows(b, n[0]), 1);
  post_transform_of(n);  // ONNX Runtime applies none.
  if (!n.flag("one_class")) return {score};
  const auto number = [&](double value) { return b.scalar(DType::kFloat32, value); };
  return {select(b, binary(b, BinaryKind::kLess, number(0), score), number(1), number(-1))};
}

Values lower_svm_classifier(Builder& b, const Operation& n) {
  Value* labels = strings_or_integers(b, n, "classlabels_strings", "classlabels_ints");
  const int64_t classes = labels->dim(0).constant();
  const PostTransform transform = post_transform_of(n);
  const std::vector<int64_t> sizes = n.integers("vectors_per_class");
  int64_t count = 0;
  for (const int64_t size : sizes) count = checked_add(count, size);
  if (count == 0) {
    Value* scores = biased_product(b, n, feature_rows(b, n[0]), classes);
    return {best_labels(b, labels, scores), transform_scores(b, scores, transform)};
  }

  validate(std::ssize(sizes) == classes, "there are {} labels for {} classes", classes, sizes.size());
  const Values decided = decide_pairs(b, kernel_values(b, n, count), real_matrix(b, n, "coefficients", classes - 1),
                                      n.real_tensor(b, "rho"), sizes);
  Value* winners = gather(b, labels, decided[1], 0);
  if (!n.reals("prob_a").empty()) {
    Value* odds = add(b, mul(b, decided[0], n.real_tensor(b, "prob_a")), n.real_tensor(b, "prob_b"));
    Value* pairwise = unary(b, UnaryKind::kSigmoid, unary(b, UnaryKind::kNeg, odds));
    return {winners, transform_scores(b, couple_pairs(b, pairwise, classes), transform)};
  }
  return {winners, classes == 2 ? two_class_scores(b, decided[0], transform, transform != PostTransform::kNone)
                                : transform_scores(b, decided[0], transform)};
}

constexpr OperatorEntry kLinearTable[] = {
    {"ai.onnx.ml.LinearClassifier", lower_linear_classifier,
     "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
    {"ai.onnx.ml.LinearRegressor", lower_linear_regressor, "coefficients intercepts post_transform targets"},
    {"ai.onnx.ml.SVMClassifier", lower_svm_classifier,
     "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a prob_b rho "
     "support_vectors vectors_per_class"},
    {"ai.onnx.ml.SVMRegressor", lower_svm_regressor,
     "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors"},
};

}  // namespace

OperatorTable ml_linear_operators() { return kLinearTable; }

}  // namespace redpoll::onnx
