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

Lowering read_constant(Operation& n) {
  const auto& blob = n.options<fb::Blob>();
  n.set_format(blob.format());
  return [tensor = n.storage.tensor(blob), dtype = dtype_from(blob.element())](Builder& b, const Operands&) {
    Value* stored = b.constant(tensor);
    // Files write "no bound" as a huge number, which must stay huge.
    if (stored->dtype() == DType::kInt64) stored = clamp(b, stored, b.from_dim(INT32_MIN), b.from_dim(INT32_MAX));
    return cast(b, stored, dtype);
  };
}

Lowering read_fill(Operation& n) {
  n.set_format(n.format(1));
  return [](Builder& b, const Operands& x) { return broadcast_to(b, reshape(b, x[1], {}), b.dims(x[0])); };
}

Results lower_zeros_like(Builder& b, const Operands& x) { return filled(b, x[0]->dtype(), x[0]->shape(), 0); }

Results lower_eye_like(Builder& b, const Operands& x) {
  const Dim diagonal = x.optional(1) != nullptr ? b.dim(x[1]) : 0;
  return keep_diagonals(b, filled(b, x[0]->dtype(), x[0]->shape(), 1), diagonal, diagonal);
}

Results lower_range(Builder& b, const Operands& x) { return range(b, x[0], x[1], x[2]); }

Results lower_linspace(Builder& b, const Operands& x) {
  const Dim count = b.dim(x[2]);
  const auto real = [&](Value* value) { return cast(b, reshape(b, value, {}), DType::kFloat64); };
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
