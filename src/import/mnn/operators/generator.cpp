// Operators that make a tensor from little or nothing.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/random.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::mnn {
namespace {

// NC4HW4 is stored as [channels / 4, batch, pixels, 4], with the channels rounded up.
Lowering read_constant(Operation& n) {
  constexpr int64_t kPack = 4;
  const auto& blob = n.options<fb::Blob>();
  n.set_format(blob.format());
  const std::vector<int64_t> shape = integers_of(blob.dims());
  validate(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }), "a constant has the shape {}",
           to_string(shape));
  const int64_t count = checked_count(shape);
  // With one pixel in all, the two orders are the same.
  const bool is_packed = blob.format() == Format::NC4HW4 && shape.size() >= 2 && count > shape[1];
  const std::vector<int64_t> stored_shape =
      is_packed ? std::vector{div_up(shape[1], kPack), shape[0], count / shape[0] / shape[1], kPack} : shape;
  const Tensor stored = n.storage.elements(blob, checked_count(stored_shape));
  return [tensor = Tensor(stored.dtype(), stored_shape, stored.data(), stored.owner()), is_packed, shape,
          dtype = dtype_from(blob.element())](Builder& b, const Operands&) {
    Value* y = b.constant(tensor);
    if (is_packed) {
      y = reshape(b, transpose(b, y, {1, 0, 3, 2}), {y->dim(1), y->dim(0) * kPack, y->dim(2)});
      y = reshape(b, slice_axis(b, y, 1, 0, shape[1]), to_shape(shape));
    }
    // Files write "no bound" as a huge number, which must stay huge.
    if (y->dtype() == DType::kInt64) y = clamp(b, y, b.from_dim(INT32_MIN), b.from_dim(INT32_MAX));
    return cast(b, y, dtype);
  };
}

Lowering read_fill(Operation& n) {
  n.set_format(n.format(1));
  return [](Builder& b, const Operands& x) { return broadcast_to(b, first_element(b, x[1]), b.dims(x[0])); };
}

Results lower_zeros_like(Builder& b, const Operands& x) { return filled(b, x[0]->dtype(), x[0]->shape(), 0); }

Results lower_eye_like(Builder& b, const Operands& x) {
  const Dim diagonal = x.optional(1) != nullptr ? first_integer(b, x[1]) : 0;
  return keep_diagonals(b, filled(b, x[0]->dtype(), x[0]->shape(), 1), diagonal, diagonal);
}

// The length of a range of floats is worked out in float32.
Results lower_range(Builder& b, const Operands& x) {
  const auto number = [&](size_t i) { return cast(b, first_element(b, x[i]), x[0]->dtype()); };
  if (!is_float(x[0]->dtype())) return range(b, number(0), number(1), number(2));
  Value* steps =
      range(b, b.scalar(x[0]->dtype(), 0), div(b, sub(b, number(1), number(0)), number(2)), b.scalar(x[0]->dtype(), 1));
  return add(b, mul(b, steps, number(2)), number(0));
}

Results lower_linspace(Builder& b, const Operands& x) {
  const Dim count = first_integer(b, x[2]);
  const auto real = [&](Value* value) { return cast(b, first_element(b, value), DType::kFloat64); };
  Value* step = div(b, sub(b, real(x[1]), real(x[0])), real(b.from_dim(max(count - 1, 1))));
  return cast(b, add(b, mul(b, iota(b, count, DType::kFloat64), step), real(x[0])), DType::kFloat32);
}

// For the normal distribution, `low` is the mean and `high` the deviation.
template <Distribution kDistribution>
Lowering read_random(Operation& n) {
  const auto& options = n.options<fb::Random>();
  const uint64_t seed =
      uint64_t{static_cast<std::uint32_t>(options.seed())} << 32 | static_cast<std::uint32_t>(options.second_seed());
  const float spread = kDistribution == Distribution::kUniform ? options.high() - options.low() : options.high();
  return [seed, spread, low = options.low(), dtype = dtype_from(options.element())](Builder& b, const Operands& x) {
    Value* draws =
        random(b, kDistribution, DType::kFloat32, b.dims(x[0]), seed != 0 ? std::optional(seed) : std::nullopt);
    return cast(b, unary(b, {UnaryKind::kAffine, spread, low}, draws), dtype);
  };
}

constexpr OperatorEntry kGeneratorTable[] = {
    {OpType::Const, read_constant},
    {OpType::EyeLike, plain<lower_eye_like>},
    {OpType::Fill, read_fill},
    {OpType::LinSpace, plain<lower_linspace>},
    {OpType::RandomNormal, read_random<Distribution::kNormal>},
    {OpType::RandomUniform, read_random<Distribution::kUniform>},
    {OpType::Range, plain<lower_range>},
    {OpType::TrainableParam, read_constant},
    {OpType::ZerosLike, plain<lower_zeros_like>},
};

}  // namespace

OperatorTable generator_operators() { return kGeneratorTable; }

}  // namespace redpoll::mnn
