// Operators that make a tensor from nothing, or by chance.
#include <bit>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/random.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::onnx {
namespace {

Values lower_constant(Builder& b, const Operation& n) {
  if (n.has("value_string") || n.has("value_strings")) fail<UnsupportedError>("string tensors");
  if (n.has("value_int")) return {b.from_dim(n.integer("value_int"))};
  if (n.has("value_ints")) return {b.integers(n.integers("value_ints"))};
  if (n.has("value_float")) return {b.scalar(DType::kFloat32, n.real("value_float", 0))};
  if (!n.has("value_floats")) return {b.constant(n.tensor(n.has("sparse_value") ? "sparse_value" : "value"))};
  const std::vector<float>& values = n.attribute("value_floats").reals;
  return {b.constant(b.memory().copy(Tensor::view(values, {std::ssize(values)})))};
}

Values lower_constant_of_shape(Builder& b, const Operation& n) {
  Value* value = n.has("value") ? reshape(b, b.constant(n.tensor("value")), {}) : b.scalar(DType::kFloat32, 0);
  return {broadcast_to(b, value, b.dims(n[0]))};
}

Values lower_range(Builder& b, const Operation& n) { return {range(b, n[0], n[1], n[2])}; }

Values lower_eye_like(Builder& b, const Operation& n) {
  const int64_t k = n.integer("k", 0);
  return {keep_diagonals(b, filled(b, n.dtype("dtype", n[0]->dtype()), n[0]->shape(), 1), k, k)};
}

std::optional<uint64_t> seed_of(const Operation& n) {
  if (!n.has("seed")) return std::nullopt;
  return std::bit_cast<std::uint32_t>(n.real("seed", 0)) +
         static_cast<uint64_t>(n.integer("seed"));  // Either may be used.
}

Value* draw(Builder& b, const Operation& n, Distribution distribution) {
  const Value* like = n.optional(0);
  return random(b, distribution, n.dtype("dtype", like != nullptr ? like->dtype() : DType::kFloat32),
                like != nullptr ? like->shape() : to_shape(n.attribute("shape").integers), seed_of(n));
}

Values lower_normal(Builder& b, const Operation& n) {
  return {unary(b, {UnaryKind::kAffine, n.real("scale", 1), n.real("mean", 0)}, draw(b, n, Distribution::kNormal))};
}

Values lower_uniform(Builder& b, const Operation& n) {
  const float low = n.real("low", 0);
  return {unary(b, {UnaryKind::kAffine, n.real("high", 1) - low, low}, draw(b, n, Distribution::kUniform))};
}

Value* happens(Builder& b, const Operation& n, Value* probability) {
  Value* draws = random(b, Distribution::kUniform, DType::kFloat64, n[0]->shape(), seed_of(n));
  return binary(b, BinaryKind::kLess, draws, cast(b, probability, DType::kFloat64));
}

Values lower_bernoulli(Builder& b, const Operation& n) {
  return {cast(b, happens(b, n, n[0]), n.dtype("dtype", n[0]->dtype()))};
}

Values lower_multinomial(Builder& b, const Operation& n) {
  return {cast(b, draw_classes(b, n[0], n.integer("sample_size", 1), seed_of(n)), n.dtype("dtype", DType::kInt32))};
}

Values lower_dropout(Builder& b, const Operation& n) {
  Value* x = n[0];
  if (n.optional(2) == nullptr || known_scalar(n[2]) == 0) {
    return {x, filled(b, n.version() < 10 ? x->dtype() : DType::kBool, x->shape(), 1)};
  }
  Value* ratio = n.optional(1) != nullptr ? cast(b, n[1], x->dtype()) : b.scalar(x->dtype(), 0.5);
  ratio = select(b, n[2], ratio, b.scalar(x->dtype(), 0));
  Value* kept = unary(b, UnaryKind::kNot, happens(b, n, ratio));
  return {div(b, mul(b, x, cast(b, kept, x->dtype())), unary(b, {UnaryKind::kAffine, -1, 1}, ratio)), kept};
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
