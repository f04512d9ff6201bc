// Operators on categories, labels and maps.
#include "import/onnx/ml/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"
#include "ops/core/strings.hpp"
#include "ops/special/find_keys.hpp"
#include "ops/special/maps.hpp"
#include "ops/special/text.hpp"

namespace redpoll::onnx {
namespace {

// What a key that is not found becomes.
Value* default_label(Builder& b, const Operation& n, DType dtype) {
  if (n.has("default_tensor")) return b.constant(n.tensor("default_tensor"));
  if (dtype == DType::kString) return string_scalar(b, n.has("default_string") ? n.text("default_string") : "_Unused");
  return is_float(dtype) ? b.scalar(dtype, n.real("default_float", -0.0F))
                         : b.from_dim(n.integer("default_int64", -1), dtype);
}

// In the direction that the input's type decides.
Value* map_categories(Builder& b, const Operation& n, Value* strings, Value* integers) {
  const auto [keys, values] =
      n[0]->dtype() == DType::kString ? std::pair(strings, integers) : std::pair(integers, strings);
  return translate_keys(b, n[0], keys, values, default_label(b, n, values->dtype()), Repeats::kLastWins);
}

Values lower_category_mapper(Builder& b, const Operation& n) {
  return {map_categories(b, n, n.text_tensor(b, "cats_strings"), b.integers(n.integers("cats_int64s")))};
}

// `side` is "keys" or "values".
Value* encoder_list(Builder& b, const Operation& n, const std::string& side) {
  if (n.has(side + "_tensor")) return b.constant(n.tensor(side + "_tensor"));
  if (!n.reals(side + "_floats").empty()) return n.real_tensor(b, side + "_floats");
  return strings_or_integers(b, n, side + "_strings", side + "_int64s");
}

// Of a key that is repeated, version 4 takes the last. Earlier ones do not say, and ONNX Runtime takes the first.
Values lower_label_encoder(Builder& b, const Operation& n) {
  if (n.has("classes_strings")) {
    Value* classes = n.text_tensor(b, "classes_strings");
    return {map_categories(b, n, classes, iota(b, classes->dim(0)))};
  }
  Value* values = encoder_list(b, n, "values");
  return {translate_keys(b, n[0], encoder_list(b, n, "keys"), values, default_label(b, n, values->dtype()),
                         n.version() >= 4 ? Repeats::kLastWins : Repeats::kFirstWins)};
}

Values lower_one_hot_encoder(Builder& b, const Operation& n) {
  Value* categories = strings_or_integers(b, n, "cats_strings", "cats_int64s");
  Value* x = n[0]->dtype() == DType::kString ? n[0] : cast(b, n[0], DType::kInt64);
  Value* found = find_keys(b, x, categories, Repeats::kLastWins);
  // An unknown category is then an index out of range.
  if (!n.flag("zeros", true)) found = gather(b, iota(b, categories->dim(0)), found, 0);
  return {one_hot(b, found, categories->dim(0), -1, b.scalar(DType::kFloat32, 1), b.scalar(DType::kFloat32, 0))};
}

Values lower_dict_vectorizer(Builder& b, const Operation& n) {
  const Values map = split_map(b, n[0]);
  Value* vocabulary = strings_or_integers(b, n, "string_vocabulary", "int64_vocabulary");
  Value* zero = b.constant(Tensor(map[1]->dtype(), {}));
  return {raise_rank(b, translate_keys(b, vocabulary, map[0], map[1], zero, Repeats::kLastWins), 2)};
}

Values lower_cast_map(Builder& b, const Operation& n) {
  const Values map = split_map(b, n[0]);
  const auto to = n.choice<DType>(
      "cast_to", {{"TO_FLOAT", DType::kFloat32}, {"TO_INT64", DType::kInt64}, {"TO_STRING", DType::kString}});
  Value* values = map[1];
  if ((to == DType::kString) == (values->dtype() == DType::kString)) {
    values = cast(b, values, to);
  } else {
    values = to == DType::kString ? format_numbers(b, values, Digits::kSixDecimals) : parse_numbers(b, values, to);
  }
  if (n.choice<bool>("map_form", {{"DENSE", true}, {"SPARSE", false}}))
    return {raise_rank(b, gather(b, values, top_k(b, map[0], 0, map[0]->dim(0), false)[1], 0), 2)};
  Value* zero = to == DType::kString ? string_scalar(b, "0.f") : b.scalar(to, 0);
  return {
      raise_rank(b, translate_keys(b, iota(b, n.integer("max_map", 1)), map[0], values, zero, Repeats::kLastWins), 2)};
}

Values lower_zip_map(Builder& b, const Operation& n) {
  return {zip_maps(b, strings_or_integers(b, n, "classlabels_strings", "classlabels_int64s"), feature_rows(b, n[0]))};
}

constexpr OperatorEntry kCategoryTable[] = {
    {"ai.onnx.ml.CastMap", lower_cast_map, "cast_to map_form max_map"},
    {"ai.onnx.ml.CategoryMapper", lower_category_mapper, "cats_int64s cats_strings default_int64 default_string"},
    {"ai.onnx.ml.DictVectorizer", lower_dict_vectorizer, "int64_vocabulary string_vocabulary"},
    {"ai.onnx.ml.LabelEncoder", lower_label_encoder,
     "classes_strings default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings "
     "keys_tensor values_floats values_int64s values_strings values_tensor"},
    {"ai.onnx.ml.OneHotEncoder", lower_one_hot_encoder, "cats_int64s cats_strings zeros"},
    {"ai.onnx.ml.ZipMap", lower_zip_map, "classlabels_int64s classlabels_strings"},
};

}  // namespace

OperatorTable ml_category_operators() { return kCategoryTable; }

}  // namespace redpoll::onnx
