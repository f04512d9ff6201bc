#include "ops/core/rotary.hpp"

#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {

Value* rotary(Builder& b, const RotaryOperands& operands, Pairing pairing, const Dim& pairs) {
  Value* x = operands.x;
  validate_float(x);
  b.require(both(less_equal(0, pairs), less_equal(2 * pairs, x->dim(-1))), "{} pairs do not fit in rows of {}",
            {pairs, x->dim(-1)});
  Values inputs{x, operands.cosines, operands.sines};
  Shape shape(x->shape().begin(), x->shape().end() - 1);
  const Dim entries = pairing == Pairing::kHalvesOwnAngles ? 2 * pairs : pairs;
  for (const Value* angles : {operands.cosines, operands.sines}) {
    validate_float(angles);
    b.require(less_equal(entries, angles->dim(-1)), "angles of shape {} are too few for {} pairs",
              {angles->shape(), pairs});
    if (operands.positions == nullptr) {
      shape = broadcast_shapes(b, shape, Shape(angles->shape().begin(), angles->shape().end() - 1));
    } else {
      validate(angles->rank() == 2, "a table of angles needs 2 axes, but has {}", angles->rank());
    }
  }
  if (operands.positions != nullptr) {
    validate_integer(operands.positions, "a position");
    b.require_equal(operands.cosines->dim(0), operands.sines->dim(0),
                    "cosines of shape {} do not fit sines of shape {}",
                    {operands.cosines->shape(), operands.sines->shape()});
    shape = broadcast_shapes(b, shape, operands.positions->shape());
    inputs.push_back(unsqueeze(b, operands.positions, {-1}));
  }
  shape.push_back(x->dim(-1));
  return b.add(std::make_shared<Rotary>(pairing, pairs, operands.positions != nullptr), std::move(inputs), x->dtype(),
               std::move(shape));
}

int64_t Rotary::position(const Call& call, int64_t index, int64_t rows) {
  const TensorRef& positions = call.input(kPositions);
  const int64_t row = positions.dtype == DType::kInt64 ? positions.as<int64_t>()[index] : positions.get<int64_t>(index);
  if (row < 0 || row >= rows) fail<InputError>("position {} is out of range for a table of {} rows", row, rows);
  return row;
}

void Rotary::evaluate(const Call& call) const {
  const TensorRef& out = call.output();
  const Extents rows = out.shape.sub(0, out.rank() - 1);
  const int64_t size = out.shape.back();
  const int64_t count = call.dims(pairs);
  Extents index = Extents::filled(rows.size(), 0);
  for (int64_t row = 0; row < rows.product(); ++row, advance(index, rows)) {
    const auto start = [&](size_t input) { return dot(index, broadcast_strides(call.input(input).shape, out.rank())); };
    const auto angles_start = [&](size_t input) {
      const Extents& table = call.input(input).shape;
      return has_positions ? position(call, start(kPositions), table[0]) * table[1] : start(input);
    };
    const int64_t x = start(kX);
    const int64_t cosines = angles_start(kCosines);
    const int64_t sines = angles_start(kSines);
    const auto element = [&](int64_t i) { return call.input(kX).get<double>(x + i); };
    const auto turn = [&](int64_t i, double partner, int64_t pair) {
      const int64_t entry = pairing == Pairing::kHalvesOwnAngles ? i : pair;
      out.set(row * size + i, element(i) * call.input(kCosines).get<double>(cosines + entry) +
                                  partner * call.input(kSines).get<double>(sines + entry));
    };
    for (int64_t pair = 0; pair < count; ++pair) {
      const int64_t first = pairing == Pairing::kNeighbours ? 2 * pair : pair;
      const int64_t second = pairing == Pairing::kNeighbours ? first + 1 : first + count;
      turn(first, -element(second), pair);
      turn(second, element(first), pair);
    }
    for (int64_t i = 2 * count; i < size; ++i) out.set(row * size + i, element(i));
  }
}

}  // namespace redpoll
