// Operators that make a tensor from nothing, or by chance.
#include <bit>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/random.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/strings.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::onnx {
namespace {

Values lower_constant(Builder& b, const Operation& n) {
  constexpr std::array kForms{"sparse_value", "value",      "value_float",  "value_floats",
                              "value_int",    "value_ints", "value_string", "value_strings"};
  const auto given = std::ranges::count_if(kForms, [&](const char* form) { return n.has(form); });
  validate(given == 1, "one attribute must give the value, but {} do", given);
  if (n.has("value_string")) return {string_scalar(b, n.text("value_string"))};
  if (n.has("value_strings")) return {n.text_tensor(b, "value_strings")};
  if (n.has("value_int")) return {b.from_dim(n.integer("value_int"))};
  if (n.has("value_ints")) return {b.integers(n.integers("value_ints"))};
  if (n.has("value_float")) return {b.scalar(DType::kFloat32, n.real("value_float"))};
  if (n.has("value_floats")) return {n.real_tensor(b, "value_floats")};
  return {b.constant(n.tensor(n.has("sparse_value") ? "sparse_value" : "value"))};
}

Values lower_constant_of_shape(Builder& b, const Operation& n) {
  Value* value = n.has("value") ? reshape(b, b.constant(n.tensor("value")), {}) : b.scalar(DType::kFloat32, 0);
  return {broadcast_to(b, value, b.dims(n[0]))};
}

// The length of a range of floats is worked out in float64, from the difference of the bounds on.
Values lower_range(Builder& b, const Operation& n) {
  validate_same_dtype(n[0], n[1]);
  validate_same_dtype(n[0], n[2]);
  const auto wide = [&](Value* x) { return is_float(x->dtype()) ? cast(b, x, DType::kFloat64) : x; };
  return {cast(b, range(b, wide(n[0]), wide(n[1]), wide(n[2])), n[0]->dtype())};
}

Values lower_eye_like(Builder& b, const Operation& n) {
  const int64_t k = n.integer("k", 0);
  return {keep_diagonals(b, filled(b, n.dtype("dtype", n[0]->dtype()), n[0]->shape(), 1), k, k)};
}

std::optional<uint64_t> seed_of(const Operation& n) {
  if (!n.has("seed")) return std::nullopt;
  return std::bit_cast<std::uint32_t>(n.real("seed"));
}

Value* draw(Builder& b, const Operation& n, Distribution distribution) {
  const Value* like = n.optional(0);
  return random(b, distribution, n.dtype("dtype", like != nullptr ? like->dtype() : DType::kFloat32),
                like != nullptr ? like->shape() : to_shape(n.required_integers("shape")), seed_of(n));
}

Values lower_normal(Builder& b, const Operation& n) {
  return {unary(b, {UnaryKind::kAffine, n.real("scale", 1), n.real("mean", 0)}, draw(b, n, Distribution::kNormal))};
}

Values lower_uniform(Builder& b, const Operation& n) {
  const float low = n.real("low", 0);
  return {unary(b, {UnaryKind::kAffine, n.real("high", 1) - low, low}, draw(b, n, Distribution::kUniform))};
}

Value* happens(Builder& b, Value* probability, const Shape& shape, std::optional<uint64_t> seed) {
  Value* draws = random(b, Distribution::kUniform, DType::kFloat64, shape, seed);
  return binary(b, BinaryKind::kLess, draws, cast(b, probability, DType::kFloat64));
}

Values lower_bernoulli(Builder& b, const Operation& n) {
  return {cast(b, happens(b, n[0], n[0]->shape(), seed_of(n)), n.dtype("dtype", n[0]->dtype()))};
}

Values lower_multinomial(Builder& b, const Operation& n) {
  return {cast(b, draw_classes(b, n[0], n.integer("sample_size", 1), seed_of(n)), n.dtype("dtype", DType::kInt32))};
}

Values lower_dropout(Builder& b, const Operation& n) {
  Value* x = n[0];
  const DType mask = n.version() < 10 ? x->dtype() : DType::kBool;
  Value* trains =
      n.optional(2) != nullptr ? n[2] : b.scalar(DType::kBool, n.version() < 7 && !n.flag("is_test") ? 1 : 0);
  const float share = n.real("ratio", 0.5F);
  if (known_scalar(trains) == 0) return {x, filled(b, mask, x->shape(), 1)};
  Value* ratio = n.optional(1) != nullptr ? cast(b, n[1], x->dtype()) : b.scalar(x->dtype(), share);
  ratio = select(b, reshape(b, trains, {}), reshape(b, ratio, {}), b.scalar(x->dtype(), 0));
  const auto seed = n.has("seed") ? std::optional<uint64_t>(n.integer("seed")) : std::nullopt;
  Value* kept = unary(b, UnaryKind::kNot, happens(b, ratio, x->shape(), seed));
  return {div(b, mul(b, x, cast(b, kept, x->dtype())), unary(b, {UnaryKind::kAffine, -1, 1}, ratio)),
          cast(b, kept, mask)};
}

constexpr OperatorEntry kGeneratorTable[] = {
    {"Bernoulli", lower_bernoulli, "dtype seed"},
    {"Constant", lower_constant,
     "sparse_value value value_float value_floats value_int value_ints value_string value_strings"},
    {"ConstantOfShape", lower_constant_of_shape, "value"},
    {"Dropout", lower_dropout, "is_test ratio seed"},
    {"EyeLike", lower_eye_like, "dtype k"},
    {"Multinomial", lower_multinomial, "dtype sample_size seed"},
    {"RandomNormal", lower_normal, "dtype mean scale seed shape"},
    {"RandomNormalLike", lower_normal, "dtype mean scale seed"},
    {"RandomUniform", lower_uniform, "dtype high low seed shape"},
    {"RandomUniformLike", lower_uniform, "dtype high low seed"},
    {"Range", lower_range, "stash_type"},
};

}  // namespace

OperatorTable generator_operators() { return kGeneratorTable; }

}  // namespace redpoll::onnx
