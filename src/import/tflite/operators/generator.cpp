// Operators that make tensors from a description, and the Fourier transform with its complex results.
#include "import/tflite/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/fourier.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/random.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/random_bits.hpp"
#include "ops/special/rearrange.hpp"
#include "ops/special/running_range.hpp"

namespace redpoll::tflite {
namespace {

Values lower_fill(Builder& b, Operation& n) { return {broadcast_to(b, reshape(b, n[1], {}), b.dims(n[0]))}; }
Values lower_zeros_like(Builder& b, Operation& n) { return {filled(b, n[0]->dtype(), n[0]->shape(), 0)}; }

Values lower_range(Builder& b, Operation& n) {
  return {(n[0]->dtype() == DType::kFloat32 ? running_range : range)(b, n[0], n[1], n[2])};
}

Values lower_one_hot(Builder& b, Operation& n) {
  return {one_hot(b, n[0], b.dim(n[1]), n.options<schema::OneHot>().axis, n[2], n[3])};
}

// `diagonal` is [..., columns].
Value* with_diagonal(Builder& b, Value* diagonal, const Dim& rows, Value* others) {
  Value* is_diagonal = binary(b, BinaryKind::kEqual, unsqueeze(b, iota(b, rows), {1}), iota(b, diagonal->dim(-1)));
  return select(b, is_diagonal, unsqueeze(b, diagonal, {-2}), others);
}

Values lower_diagonal(Builder& b, Operation& n) {
  return {with_diagonal(b, n[0], n[0]->dim(-1), b.scalar(n[0]->dtype(), 0))};
}

Values lower_set_diagonal(Builder& b, Operation& n) {
  const Dim rows = n[0]->dim(-2);
  Shape shape(n[0]->shape().begin(), n[0]->shape().end() - 1);
  shape.back() = min(rows, n[0]->dim(-1));
  Shape after(shape.size(), 0);
  after.back() = n[0]->dim(-1) - shape.back();
  return {with_diagonal(b, pad(b, reshape(b, n[1], shape), Shape(shape.size(), 0), after), rows, n[0])};
}

std::optional<uint64_t> seed_of(const Operation& n) {
  const auto options = n.options<schema::Random>();
  return seed_from(options.seed, options.second_seed);
}

template <Distribution kDistribution>
Values lower_random(Builder& b, Operation& n) {
  return {random(b, kDistribution, n.output().encoding.dtype, b.dims(n[0]), seed_of(n))};
}

Values lower_multinomial(Builder& b, Operation& n) {
  return {cast(b, draw_classes(b, n[0], b.dim(n[1]), seed_of(n)), n.output().encoding.dtype)};
}

// The declared shape of the second output is all that says how many bits to draw.
Values lower_random_bits(Builder& b, Operation& n) {
  constexpr int kThreefry = 2;
  const int algorithm = n.options<schema::RandomBits>().algorithm;
  if (algorithm < 0 || algorithm > kThreefry) fail<UnsupportedError>("the algorithm number {}", algorithm);
  return random_bits(b, algorithm == kThreefry ? BitGenerator::kThreefry : BitGenerator::kPhilox, n[0],
                     n.output(1).encoding.dtype, to_shape(n.output(1).shape));
}

Values lower_fourier(Builder& b, Operation& n) {
  const Shape lengths = b.dims(n[1]);
  validate(lengths.size() == 2 && n[0]->dtype() == DType::kFloat32, "the operands must be float32 and two lengths");
  Value* rows = fourier(b, unsqueeze(b, n[0], {-1}), -2, lengths[1]);
  Value* pairs = fourier(b, slice_axis(b, rows, -2, 0, floor_div(lengths[1], 2) + 1), -3, lengths[0]);
  return {reinterpret(b, pairs, DType::kUInt64)};
}

Value* pairs_of(Builder& b, const Operation& n) {
  validate(n.input(0).kind == TensorDef::Kind::kComplex, "the operand must be complex");
  return reinterpret(b, n[0], DType::kFloat32);
}

template <int kPart>
Values lower_part(Builder& b, Operation& n) {
  return {pick(b, pairs_of(b, n), -1, kPart)};
}

Values lower_magnitude(Builder& b, Operation& n) {
  Value* pairs = pairs_of(b, n);
  return {unary(b, UnaryKind::kSqrt, reduce(b, ReduceKind::kSum, mul(b, pairs, pairs), {-1}, false))};
}

constexpr OperatorEntry kGeneratorTable[] = {
    {"COMPLEX_ABS", lower_magnitude, kAnyType},
    {"FILL", lower_fill},
    {"IMAG", lower_part<1>, kAnyType},
    {"MATRIX_DIAG", lower_diagonal},
    {"MATRIX_SET_DIAG", lower_set_diagonal},
    {"MULTINOMIAL", lower_multinomial},
    {"ONE_HOT", lower_one_hot},
    {"RANDOM_STANDARD_NORMAL", lower_random<Distribution::kNormal>},
    {"RANDOM_UNIFORM", lower_random<Distribution::kUniform>},
    {"RANGE", lower_range},
    {"REAL", lower_part<0>, kAnyType},
    {"RFFT2D", lower_fourier, kAnyType},
    {"STABLEHLO_RNG_BIT_GENERATOR", lower_random_bits},
    {"ZEROS_LIKE", lower_zeros_like},
};

}  // namespace

OperatorTable generator_operators() { return kGeneratorTable; }

}  // namespace redpoll::tflite
