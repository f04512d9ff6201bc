// Preparing numeric features.
#include <cmath>

#include "import/onnx/ml/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// One number, or one for each feature.
Value* per_feature(Builder& b, Value* numbers, const Value* x) {
  if (numbers->dim(0) == 1) return cast(b, reshape(b, numbers, {}), x->dtype());
  b.require_equal(numbers->dim(0), x->dim(-1), "there are {} numbers for {} features", {numbers->dim(0), x->dim(-1)});
  return cast(b, numbers, x->dtype());
}

Values lower_array_feature_extractor(Builder& b, const Operation& n) {
  Value* x = n[0]->rank() == 1 ? raise_rank(b, n[0], 2) : n[0];
  return {gather(b, x, reshape(b, n[1], {product(n[1]->shape())}), -1)};
}

Values lower_binarizer(Builder& b, const Operation& n) {
  Value* x = cast(b, n[0], n[0]->dtype() == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64);
  return {cast(b, binary(b, BinaryKind::kLess, b.scalar(x->dtype(), n.real("threshold", 0)), x), n[0]->dtype())};
}

// Each input is cut or padded to its stated width.
Values lower_feature_vectorizer(Builder& b, const Operation& n) {
  const std::vector<int64_t> widths = n.integers("inputdimensions");
  Values parts = n.inputs_from(0);
  validate(widths.size() == parts.size(), "there are {} widths for {} inputs", widths.size(), parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    Value* rows = feature_rows(b, parts[i]);
    parts[i] = pad(b, rows, {0, 0}, {0, widths[i] - rows->dim(1)});
  }
  return {concat(b, parts, 1)};
}

Values lower_imputer(Builder& b, const Operation& n) {
  Value* x = n[0];
  if (!is_float(x->dtype())) {
    Value* is_missing =
        binary(b, BinaryKind::kEqual, cast(b, x, DType::kInt64), b.from_dim(n.integer("replaced_value_int64", 0)));
    return {select(b, is_missing, per_feature(b, b.integers(n.required_integers("imputed_value_int64s")), x), x)};
  }
  Value* imputed = per_feature(b, n.real_tensor(b, "imputed_value_floats"), x);
  const float missing = n.real("replaced_value_float", 0);
  if (std::isnan(missing)) return {select(b, binary(b, BinaryKind::kEqual, x, x), x, imputed)};
  return {select(b, binary(b, BinaryKind::kEqual, x, missing), imputed, x)};
}

// A row whose norm is zero stays as it is. MAX is the greatest element, not the greatest magnitude.
Values lower_normalizer(Builder& b, const Operation& n) {
  Value* x = cast(b, n[0], DType::kFloat32);
  const int order = n.choice<int>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  Value* terms = order == 0 ? x : (order == 1 ? unary(b, UnaryKind::kAbs, x) : square(b, x));
  Value* norm = reduce(b, order == 0 ? ReduceKind::kMax : ReduceKind::kSum, terms, {-1});
  if (order == 2) norm = unary(b, UnaryKind::kSqrt, norm);
  return {div(b, x, select(b, binary(b, BinaryKind::kEqual, norm, 0.0), b.scalar(DType::kFloat32, 1), norm))};
}

Values lower_scaler(Builder& b, const Operation& n) {
  Value* x = n[0]->dtype() == DType::kFloat64 ? n[0] : cast(b, n[0], DType::kFloat32);
  if (!n.reals("offset").empty()) x = sub(b, x, per_feature(b, n.real_tensor(b, "offset"), x));
  if (!n.reals("scale").empty()) x = mul(b, x, per_feature(b, n.real_tensor(b, "scale"), x));
  return {cast(b, x, DType::kFloat32)};
}

constexpr OperatorEntry kFeatureTable[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", lower_array_feature_extractor},
    {"ai.onnx.ml.Binarizer", lower_binarizer, "threshold"},
    {"ai.onnx.ml.FeatureVectorizer", lower_feature_vectorizer, "inputdimensions"},
    {"ai.onnx.ml.Imputer", lower_imputer,
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"ai.onnx.ml.Normalizer", lower_normalizer, "norm"},
    {"ai.onnx.ml.Scaler", lower_scaler, "offset scale"},
};

}  // namespace

OperatorTable ml_feature_operators() { return kFeatureTable; }

}  // namespace redpoll::onnx
