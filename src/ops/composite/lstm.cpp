#include "ops/composite/lstm.hpp"

#include "ops/composite/composites.hpp"
#include "ops/core/control.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/recurrent.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

using Operands = LstmOperands<Value*>;
using Gate = Operands::Gate;

constexpr float kNormEpsilon = 1e-8F;

// One minus the sigmoid of a sum is the sigmoid of its negative. Only the last step before the sigmoid is negated.
Gate complement_of(Builder& b, Gate gate) {
  const auto negate = [&](Value*& x) { x = x != nullptr ? unary(b, UnaryKind::kNeg, x) : nullptr; };
  negate(gate.bias);
  negate(gate.norm);
  if (gate.norm != nullptr) return gate;
  for (Value** x : {&gate.input_weights, &gate.recurrent_weights, &gate.peephole}) negate(*x);
  return gate;
}

// One member of several gates, end to end, with zeros for a gate that lacks it. Null if all do.
Value* joined(Builder& b, const Operands& operands, Value* Gate::*member, const std::vector<size_t>& gates,
              const Shape& shape) {
  Values parts;
  for (const size_t gate : gates) parts.push_back(operands.gates[gate].*member);
  if (std::ranges::count(parts, nullptr) == std::ssize(parts)) return nullptr;
  for (Value*& part : parts) {
    if (part == nullptr) part = filled(b, DType::kFloat32, shape, 0);
    b.require(part->rank() == std::ssize(shape) ? equal(part->dim(0), shape[0]) : 0,
              "an operand of a gate has the shape {}, not {}", {part->shape(), shape});
  }
  return concat(b, parts, 0);
}

Value* clip(Builder& b, Value* x, float bound) {
  return bound > 0 ? unary(b, {UnaryKind::kClamp, -bound, bound}, x) : x;
}

// A layer that the Recurrent operator cannot express, as the body of a loop.
struct Stepper {
  // The operands that a step reads, for a loop to capture and replace.
  std::vector<Value**> captures() {
    std::vector<Value**> all{&projected, &weights, &layer.operands.projection, &layer.operands.projection_bias};
    for (Gate& gate : layer.operands.gates) all.insert(all.end(), {&gate.peephole, &gate.bias, &gate.norm});
    std::erase_if(all, [](Value** value) { return *value == nullptr; });
    return all;
  }

  // Gives the next state and memory.
  Values step(Builder& b, Value* number, Value* state, Value* memory) const {
    const Operands& operands = layer.operands;
    const Values sums =
        split_evenly(b, add(b, gather(b, projected, number, 0), linear(b, state, weights, nullptr)), 1, 4);
    const auto gate = [&](size_t index, Activation activation) {
      const Gate& own = operands.gates[index];
      Value* sum = own.peephole != nullptr ? add(b, sums[index], mul(b, memory, own.peephole)) : sums[index];
      if (own.norm != nullptr) sum = mul(b, norm(b, sum, 1, kNormEpsilon), own.norm);
      return activate(b, own.bias != nullptr ? add(b, sum, own.bias) : sum, activation);
    };
    Value* kept = mul(b, gate(Operands::kForget, Activation::kSigmoid), memory);
    Value* added = mul(b, gate(Operands::kInput, Activation::kSigmoid), gate(Operands::kCandidate, layer.activation));
    memory = clip(b, add(b, kept, added), layer.memory_clip);
    Value* shown = mul(b, gate(Operands::kOutput, Activation::kSigmoid), activate(b, memory, layer.activation));
    if (operands.projection != nullptr)
      shown = clip(b, linear(b, shown, operands.projection, operands.projection_bias), layer.projection_clip);
    return {reshape(b, shown, state->shape()), memory};
  }

  LayerResults run(Builder& b, Value* state, Value* memory) {
    const Shape shape{projected->dim(0), state->dim(0), state->dim(1)};
    if (shape[0] == 1) {
      const Values next = step(b, b.from_dim(0), state, memory);
      return {reshape(b, next[0], shape), next[0], next[1]};
    }
    LoopOperands operands{b.from_dim(shape[0]), nullptr, {state, memory}};
    for (Value** value : captures()) operands.captured.push_back(*value);
    const Values results = loop(b, operands, [outer = *this](Builder& body, const Values& inputs) {
      Stepper inner = outer;
      auto next_input = inputs.begin() + 4;
      for (Value** value : inner.captures()) *value = *next_input++;
      const Values next = inner.step(body, inputs[0], inputs[2], inputs[3]);
      return Values{inputs[1], next[0], next[1], next[0]};
    });
    return {reshape(b, results[2], shape), results[0], results[1]};
  }

  LstmLayer layer;
  Value* projected;
  Value* weights;
};

}  // namespace

void LstmLayer::append_input_weights(Builder& b, const std::array<Value*, 4>& weights) {
  for (size_t i = 0; i < weights.size(); ++i) {
    Value*& own = operands.gates[i].input_weights;
    validate(own == nullptr || weights[i] != nullptr, "a gate has no weights for the second input");
    if (own != nullptr) own = concat(b, {own, weights[i]}, 1);
  }
}

LayerResults lstm(Builder& b, const LstmLayer& layer, Value* x, Value* state, Value* memory, bool reverse) {
  LstmLayer whole = layer;
  Operands& operands = whole.operands;
  if (operands.gates[Operands::kInput].input_weights == nullptr)
    operands.gates[Operands::kInput] = complement_of(b, operands.gates[Operands::kForget]);
  bool is_plain = operands.projection == nullptr;
  for (const Gate& gate : operands.gates) {
    validate(gate.input_weights != nullptr && gate.recurrent_weights != nullptr, "a gate has no weights");
    is_plain = is_plain && gate.norm == nullptr;
  }
  validate(layer.memory_clip >= 0 && layer.projection_clip >= 0, "a clipping bound is negative");
  const Dim width = operands.gates[0].input_weights->dim(0);
  const Dim outputs = operands.gates[0].recurrent_weights->dim(1);
  state = reshape(b, state, {x->dim(1), outputs});
  memory = reshape(b, memory, {x->dim(1), width});

  const auto order = is_plain ? std::vector<size_t>{0, 3, 1, 2} : std::vector<size_t>{0, 1, 2, 3};
  Value* projected = linear(b, x, joined(b, operands, &Gate::input_weights, order, {width, x->dim(2)}),
                            is_plain ? joined(b, operands, &Gate::bias, order, {width}) : nullptr);
  Value* weights = joined(b, operands, &Gate::recurrent_weights, order, {width, outputs});
  if (!is_plain) {
    LayerResults results = Stepper{whole, reverse ? flip(b, projected, 0) : projected, weights}.run(b, state, memory);
    if (reverse) results.outputs = flip(b, results.outputs, 0);
    return results;
  }
  Cell cell{.kind = Cell::Kind::kLstm, .reverse = reverse};
  cell.candidate = cell.output = function_of(layer.activation);
  if (layer.memory_clip > 0) cell.memory_clip = layer.memory_clip;
  Value* peepholes = joined(b, operands, &Gate::peephole, {order.begin(), order.end() - 1}, {width});
  const Values results = recurrent(b, cell, {projected, weights, state, memory, nullptr, peepholes});
  return {results[0], results[1], results[2]};
}

LayerResults rnn(Builder& b, const RnnLayer& layer, Value* x, Value* state, bool reverse) {
  const Cell cell{.candidate = function_of(layer.activation), .reverse = reverse};
  const Values results =
      recurrent(b, cell, {linear(b, x, layer.input_weights, layer.bias), layer.recurrent_weights, state});
  return {results[0], results[1], nullptr};
}

Value* steps_first(Builder& b, Value* x, bool is_time_major) {
  validate(x->rank() == 3, "a sequence must have 3 axes, but has {}", x->rank());
  return is_time_major ? x : transpose(b, x, {1, 0, 2});
}

std::array<Value*, 2> directed_inputs(Builder& b, Value* x, Value* second, bool has_second_weights) {
  validate(second != nullptr || !has_second_weights, "there are weights for a second input, but no such input");
  if (!has_second_weights) return {x, second != nullptr ? second : x};
  Value* both_inputs = concat(b, {x, second}, 2);
  return {both_inputs, both_inputs};
}

}  // namespace redpoll
