#include "ops/core/recurrent.hpp"

#include <cmath>

#include "ops/builder/deferred.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/scalar_math.hpp"

namespace redpoll {
namespace {

using Vector = std::vector<double>;

// One row of the batch on its way through the steps.
struct Row {
  double activate(const UnaryFunction& function, double x) const {
    x = std::isnan(x) ? x : std::clamp<double>(x, -cell.clip, cell.clip);
    apply(function, &x, 1);
    return x;
  }

  // Element i of a gate's weights times `vector`.
  double recur(int64_t gate, int64_t i, const Vector& vector) const {
    count_work(4 * width);
    double sum = 0;
    for (int64_t k = 0; k < width; ++k) sum += weights[(gate * width + i) * width + k] * vector[k];
    return sum;
  }

  double extra_at(int64_t index) const { return extra.empty() ? 0 : extra[index]; }

  Vector rounded_state() const {
    std::vector<float> narrow(state.begin(), state.end());
    round_to_bytes(narrow);
    return {narrow.begin(), narrow.end()};
  }

  void step(const Vector& projected) {
    const Vector before = state;
    const Vector read = cell.rounds_state ? rounded_state() : state;
    const auto sum = [&](int64_t gate, int64_t i) { return projected[gate * width + i] + recur(gate, i, read); };
    Vector reset(width);
    Vector scaled(width);
    for (int64_t i = 0; cell.kind == Cell::Kind::kGru && i < width; ++i) {
      reset[i] = activate(cell.gate, sum(1, i));
      scaled[i] = reset[i] * before[i];
    }
    for (int64_t i = 0; i < width; ++i) {
      if (cell.kind == Cell::Kind::kPlain) {
        state[i] = activate(cell.candidate, sum(0, i));
      } else if (cell.kind == Cell::Kind::kGru) {
        const double update = activate(cell.gate, sum(0, i));
        const double past =
            cell.resets_product ? reset[i] * (recur(2, i, read) + extra_at(i)) : recur(2, i, scaled) + extra_at(i);
        state[i] = (1 - update) * activate(cell.candidate, projected[2 * width + i] + past) + update * before[i];
      } else {
        const auto gate = [&](int64_t which) {
          return activate(cell.gate, sum(which, i) + (extra.empty() ? 0 : extra[which * width + i] * memory[i]));
        };
        const double input = gate(0);
        memory[i] =
            (cell.couples_gates ? 1 - input : gate(2)) * memory[i] + input * activate(cell.candidate, sum(3, i));
        memory[i] = std::clamp<double>(memory[i], -cell.memory_clip, cell.memory_clip);
        double shown = memory[i];
        apply(cell.output, &shown, 1);
        state[i] = gate(1) * shown;
      }
    }
  }

  const Cell& cell;
  int64_t width;
  Vector weights;
  Vector extra;
  Vector state;
  Vector memory;
};

}  // namespace

void round_to_bytes(std::span<float> numbers) {
  float lowest = 0;
  float highest = 0;
  for (const float x : numbers) {
    lowest = std::min(lowest, x);
    highest = std::max(highest, x);
  }
  if (lowest == highest) return;
  const float scale = (highest - lowest) / 255;
  const float zero = std::nearbyint(-lowest / scale);
  for (float& x : numbers) x = std::clamp(std::nearbyint(x / scale), -zero, 255 - zero) * scale;
}

Values recurrent(Builder& b, const Cell& cell, const RecurrentOperands& operands) {
  Value* projected = operands.projected;
  validate_float(projected);
  validate(projected->rank() == 3 && operands.weights->rank() == 2, "the input must have 3 axes and the weights 2");
  const Dim width = demand_extents(operands.weights)[1];
  const Dim batch = projected->dim(1);
  const auto shaped = [&](Value* value, const Shape& shape) {
    if (value == nullptr) return filled(b, projected->dtype(), shape, 0);
    validate_same_dtype(projected, value);
    return reshape(b, value, shape);
  };
  b.require(equal(projected->dim(2), width * cell.gates()), "the input's weights give {} values, but the gates need {}",
            {projected->dim(2), width * cell.gates()});
  Value* lengths = operands.lengths != nullptr ? reshape(b, operands.lengths, {batch})
                                               : broadcast_to(b, b.from_dim(projected->dim(0)), {batch});
  validate_integer(lengths, "a length");
  Values inputs{projected, shaped(operands.weights, {width * cell.gates(), width}),
                shaped(operands.state, {batch, width}), shaped(operands.memory, {batch, width}), lengths};
  if (operands.extra != nullptr)
    inputs.push_back(shaped(operands.extra, {width * (cell.kind == Cell::Kind::kLstm ? 3 : 1)}));
  const Type last = Type::tensor(projected->dtype(), Shape{batch, width});
  return b.add(std::make_shared<Recurrent>(cell), inputs,
               {Type::tensor(last.dtype, Shape{projected->dim(0), batch, width}), last, last});
}

int64_t Recurrent::length_of(const Call& call, int64_t row) {
  const auto length = call.input(kLengths).get<int64_t>(row);
  const int64_t steps = call.input(kProjected).shape[0];
  if (length < 0 || length > steps)
    fail<InputError>("a sequence has the length {}, but there are {} steps", length, steps);
  return length;
}

void Recurrent::evaluate(const Call& call) const {
  const TensorRef& states = call.output(kStates);
  const int64_t batch = states.shape[1];
  const int64_t width = states.shape[2];
  const auto read = [&](Input input, int64_t row, int64_t size) {
    Vector values(size);
    widen(states.dtype, call.input(input).data, row * size, 1, size, values.data());
    return values;
  };
  fill_bytes(states.data, 0, states.bytes());
  Row row{cell, width, call.input(kWeights).to_vector<double>(),
          call.inputs.size() > kExtra ? call.input(kExtra).to_vector<double>() : Vector()};
  for (int64_t r = 0; r < batch; ++r) {
    row.state = read(kState, r, width);
    row.memory = read(kMemory, r, width);
    const int64_t length = length_of(call, r);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = (cell.reverse ? length - 1 - i : i) * batch + r;
      row.step(read(kProjected, at, cell.gates() * width));
      narrow(row.state.data(), width, states.dtype, states.data, at * width);
    }
    narrow(row.state.data(), width, states.dtype, call.output(kLastState).data, r * width);
    narrow(row.memory.data(), width, states.dtype, call.output(kLastMemory).data, r * width);
  }
}

}  // namespace redpoll
