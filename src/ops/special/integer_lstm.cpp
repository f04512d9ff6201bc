#include "ops/special/integer_lstm.hpp"

#include <cmath>
#include <cstring>

#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/fixed_point.hpp"

namespace redpoll {
namespace {

using fixed::Multiplier;
using fixed::saturate;
using Gates = LstmOperands<Encoded>;
using Shorts = std::vector<int16_t>;

constexpr size_t kAbsent = 0;

// An operand of the node, and the factor that takes a product with it to the scale of its sum.
struct ScaledInput {
  explicit operator bool() const { return input != kAbsent; }

  size_t input = kAbsent;
  Multiplier factor;
};

// Blocks of a fixed length let the compiler use vectors.
int64_t dot_product(const int8_t* weights, const Shorts& x) {
  constexpr size_t kBlock = 32;
  int64_t total = 0;
  size_t i = 0;
  for (; i + kBlock <= x.size(); i += kBlock) {
    int32_t sum = 0;
    for (size_t k = 0; k < kBlock; ++k) sum += int16_t{weights[i + k]} * x[i + k];
    total += sum;
  }
  for (; i < x.size(); ++i) total += weights[i] * x[i];
  return total;
}

Shorts centered_row(const int8_t* stored, int64_t count, int64_t zero_point) {
  Shorts row(stored, stored + count);
  for (int16_t& element : row) element = static_cast<int16_t>(element - zero_point);
  return row;
}

int64_t bound_of(float clip, float scale, int bits) {
  const int64_t none = int64_t{1} << bits;
  const int64_t bound = clip > 0 ? static_cast<int64_t>(std::min<float>(clip / scale, none / 2.0F - 1)) : 0;
  return bound > 0 ? bound : none;
}

/// Inputs: the sequence, the state, the memory, and then those that the terms name.
struct IntegerLstm final : Operator {
  struct Gate {
    ScaledInput input, recurrent, peephole, bias, norm;
    int64_t least_variance = 1;  // Stands in for a variance of 0.
  };

  std::string_view name() const override { return "IntegerLstm"; }

  static int64_t element(const Call& call, const ScaledInput& term, size_t i) {
    return term ? call.input(term.input).as<int32_t>()[i] : 0;
  }

  static int64_t product(const Call& call, const ScaledInput& weights, size_t row, const Shorts& x, int64_t bias) {
    count_work(16 + std::ssize(x) / 4);
    return weights.factor(dot_product(call.input(weights.input).as<int8_t>() + row * x.size(), x) + bias);
  }

  // The mean and the normalised values carry ten more bits than the sums.
  static void normalize(const Call& call, const Gate& gate, Shorts& sums) {
    const int64_t count = std::ssize(sums);
    int64_t total = 0;
    int64_t squares = 0;
    for (const int64_t sum : sums) {
      total += sum;
      squares += sum * sum;
    }
    const int64_t mean = total * 1024 / count;
    const int64_t variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
    const Multiplier rescale = Multiplier::inverse_root(variance < 1 ? gate.least_variance : variance);
    const int16_t* scales = call.input(gate.norm.input).as<int16_t>();
    for (size_t i = 0; i < sums.size(); ++i) {
      const int64_t scaled = rescale(1024 * sums[i] - mean) * scales[i] + element(call, gate.bias, i);
      sums[i] = saturate(gate.norm.factor(fixed::shift_down(scaled, 10)));
    }
  }

  Shorts activated(const Call& call, size_t index, const Shorts& x, const Shorts& state,
                   std::span<const int16_t> memory) const {
    const Gate& gate = gates[index];
    Shorts sums(memory.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      int64_t sum = saturate(product(call, gate.input, i, x, gate.norm ? 0 : element(call, gate.bias, i)));
      sum = saturate(sum + product(call, gate.recurrent, i, state, 0));
      if (gate.peephole) sum += gate.peephole.factor(call.input(gate.peephole.input).as<int16_t>()[i] * memory[i]);
      sums[i] = saturate(sum);
    }
    if (gate.norm) normalize(call, gate, sums);
    for (int16_t& sum : sums) sum = index == Gates::kCandidate ? fixed::tanh(sum, 3) : fixed::sigmoid(sum);
    return sums;
  }

  void step(const Call& call, const Shorts& x, std::span<int8_t> state, std::span<int16_t> memory) const {
    const Shorts before = centered_row(state.data(), std::ssize(state), state_zero);
    const Shorts forget = activated(call, Gates::kForget, x, before, memory);
    const Shorts candidate = activated(call, Gates::kCandidate, x, before, memory);
    const Shorts input = gates[Gates::kInput].input ? activated(call, Gates::kInput, x, before, memory) : Shorts();
    for (size_t i = 0; i < memory.size(); ++i) {
      const int64_t share = input.empty() ? fixed::kAlmostOne - forget[i] : input[i];
      const int64_t sum =
          fixed::shift_down(forget[i] * memory[i], 15) + fixed::shift_down(share * candidate[i], 15 + memory_bits);
      memory[i] = std::clamp(saturate(sum), -memory_bound, memory_bound);
    }
    Shorts hidden = activated(call, Gates::kOutput, x, before, memory);
    for (size_t i = 0; i < hidden.size(); ++i) {
      const int64_t shown = hidden_factor(hidden[i] * fixed::tanh(memory[i], memory_bits));
      hidden[i] = saturate(shown + hidden_zero, 8) - hidden_zero;
    }
    for (size_t i = 0; i < state.size(); ++i) {
      const int64_t value = projection
                                ? product(call, projection, i, hidden, element(call, projection_bias, i)) + state_zero
                                : hidden[i] + hidden_zero;
      state[i] = std::clamp(saturate(value, 8), -state_bound, state_bound);
    }
  }

  void evaluate(const Call& call) const override {
    const TensorRef& x = call.input(0);
    const TensorRef& states = call.output(1);
    const TensorRef& memories = call.output(2);
    std::memcpy(states.data, call.input(1).data, states.bytes());
    std::memcpy(memories.data, call.input(2).data, memories.bytes());
    for (int64_t at = 0; at < x.shape.product(0, 2); ++at) {
      const int64_t row = at % x.shape[1];
      const std::span state(states.as<int8_t>() + row * states.shape[1], states.shape[1]);
      step(call, centered_row(x.as<int8_t>() + at * x.shape[2], x.shape[2], input_zero), state,
           std::span(memories.as<int16_t>() + row * memories.shape[1], memories.shape[1]));
      std::ranges::copy(state, call.output().as<int8_t>() + at * states.shape[1]);
    }
  }

  std::array<Gate, 4> gates;
  ScaledInput projection, projection_bias;
  Multiplier hidden_factor;
  int64_t input_zero = 0, state_zero = 0, hidden_zero = 0;
  int64_t memory_bound = 0, state_bound = 0;
  int memory_bits = 0;  // Before the point.
};

constexpr int64_t kBasicZeroPoint = 128;

/// Inputs: the gates' int32 sums, the memory.
struct BasicIntegerCell final : Operator {
  explicit BasicIntegerCell(const Multiplier& to_q3) : factor(to_q3) {}
  std::string_view name() const override { return "BasicIntegerCell"; }

  void evaluate(const Call& call) const override {
    using fixed::multiply, fixed::shift_down, fixed::sigmoid, fixed::tanh;
    const int64_t width = call.output().shape[1];
    for (int64_t i = 0; i < call.output().count(); ++i) {
      const int32_t* sums = call.input(0).as<int32_t>() + i / width * 4 * width + i % width;
      const auto sum = [&](size_t gate) { return saturate(factor(sums[gate * width])); };
      const int64_t added = shift_down(multiply(sigmoid(sum(Gates::kInput)), tanh(sum(Gates::kCandidate), 3)), 4);
      const int64_t memory = saturate(added + multiply(sigmoid(sum(Gates::kForget)), call.input(1).as<int16_t>()[i]));
      const int64_t shown = multiply(sigmoid(sum(Gates::kOutput)), tanh(saturate(2 * memory), 3));
      call.output(0).set(i, saturate(shift_down(shown, 8), 8) + kBasicZeroPoint);
      call.output(1).set(i, memory);
    }
  }

  Multiplier factor;
};

Value* checked(Builder& b, Value* value, DType dtype, const Shape& shape) {
  validate(value->dtype() == dtype, "an operand must be {}, but is {}", name_of(dtype), name_of(value->dtype()));
  return reshape(b, value, shape);
}

int integer_bits_of(float scale) {
  const float exponent = std::log2(scale);
  validate(exponent >= -15 && exponent <= -9 && std::abs(exponent - std::round(exponent)) < 1e-3,
           "the memory's scale must be a power of two from 2^-15 to 2^-9, but is {}", scale);
  return static_cast<int>(std::round(exponent)) + 15;
}

}  // namespace

LayerResults integer_lstm(Builder& b, const IntegerLstmLayer& layer, const Encoded& x, const Encoded& state,
                          const Encoded& memory) {
  const Gates& operands = layer.operands;
  for (size_t i = operands.gates[Gates::kInput].input_weights.value != nullptr ? 0 : 1; i < 4; ++i) {
    validate(operands.gates[i].input_weights.value != nullptr && operands.gates[i].recurrent_weights.value != nullptr,
             "a gate has no weights");
  }
  const Dim batch = x.value->dim(1);
  const Dim width = operands.gates[Gates::kForget].input_weights.value->dim(0);
  const Dim outputs = operands.projection.value != nullptr ? operands.projection.value->dim(0) : width;
  b.require(both(less(0, width), less(0, outputs)), "the layer has no units");
  Values inputs{checked(b, x.value, DType::kInt8, x.value->shape()),
                checked(b, state.value, DType::kInt8, {batch, outputs}),
                checked(b, memory.value, DType::kInt16, {batch, width})};
  const auto term = [&](const Encoded& operand, DType dtype, const Shape& shape, float scale = 0, float sum_scale = 1) {
    if (operand.value == nullptr) return ScaledInput{};
    if (operand.encoding.quantization && operand.encoding.quantization->scales.size() > 1)
      fail<UnsupportedError>("weights with a scale per channel");
    inputs.push_back(checked(b, operand.value, dtype, shape));
    return ScaledInput{inputs.size() - 1, Multiplier::of(operand.encoding.scale() * scale / sum_scale)};
  };

  auto op = std::make_shared<IntegerLstm>();
  op->memory_bits = integer_bits_of(memory.encoding.scale());
  for (size_t i = 0; i < op->gates.size(); ++i) {
    const Gates::Gate& gate = operands.gates[i];
    if (gate.input_weights.value == nullptr) continue;
    const float scale = layer.gate_scales[i];
    op->gates[i] = {term(gate.input_weights, DType::kInt8, {width, x.value->dim(2)}, x.encoding.scale(), scale),
                    term(gate.recurrent_weights, DType::kInt8, {width, outputs}, state.encoding.scale(), scale),
                    term(gate.peephole, DType::kInt16, {width}, std::ldexp(1.0F, op->memory_bits - 15), scale),
                    term(gate.bias, DType::kInt32, {width}),
                    term(gate.norm, DType::kInt16, {width}, 1, kGateScale),
                    static_cast<int64_t>(std::clamp(10000 * gate.norm.encoding.scale(), 1.0F, 1e9F))};
  }
  op->projection =
      term(operands.projection, DType::kInt8, {outputs, width}, layer.hidden.scale(), state.encoding.scale());
  op->projection_bias = term(operands.projection_bias, DType::kInt32, {outputs});
  op->hidden_factor = Multiplier::of(static_cast<float>(std::ldexp(1.0, -30) / layer.hidden.scale()));
  op->input_zero = x.encoding.zero_point();
  op->state_zero = state.encoding.zero_point();
  op->hidden_zero = saturate(layer.hidden.zero_point(), 8);
  op->memory_bound = bound_of(layer.memory_clip, memory.encoding.scale(), 16);
  op->state_bound = bound_of(op->projection ? layer.projection_clip : 0, state.encoding.scale(), 8);
  const Values results =
      b.add(op, inputs,
            {Type::tensor(DType::kInt8, Shape{x.value->dim(0), batch, outputs}),
             Type::tensor(DType::kInt8, Shape{batch, outputs}), Type::tensor(DType::kInt16, Shape{batch, width})});
  return {results[0], results[1], results[2]};
}

LayerResults basic_integer_lstm(Builder& b, Value* x, const Encoded& weights, Value* bias, Value* memory) {
  Value* sums = linear(b, centered(b, x, b.scalar(DType::kUInt8, kBasicZeroPoint)),
                       centered(b, weights.value, encoded_zero(b, weights.encoding)), bias);
  const Shape shape{x->dim(0), memory->dim(-1)};
  const Values results =
      b.add(std::make_shared<BasicIntegerCell>(Multiplier::of(weights.encoding.scale() / 128 / kGateScale)),
            {checked(b, sums, DType::kInt32, {shape[0], 4 * shape[1]}), checked(b, memory, DType::kInt16, shape)},
            {Type::tensor(DType::kUInt8, shape), Type::tensor(DType::kInt16, shape)});
  return {results[0], results[0], results[1]};
}

}  // namespace redpoll
