// Recurrent layers. The program passes their state from one execution to the next.
#include "nnapi/operators/tables.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/integer_lstm.hpp"

namespace redpoll::nnapi {
namespace {

constexpr size_t kLstmState = 18;
constexpr size_t kLstmScalars = 20;

Activation activation_at(const Operation& n, size_t input) { return static_cast<Activation>(n.integer(input)); }

// The scalars are the activation and the two clipping bounds.
LstmLayer lstm_layer(const Operation& n, size_t first, size_t scalars, size_t first_norm) {
  return {LstmOperands<Value*>::read([&](size_t i) { return n.real(i); }, first, first_norm), activation_at(n, scalars),
          n.number(scalars + 1), n.number(scalars + 2)};
}

// The first output is scratch space, with no meaning.
Values lower_lstm(Builder& b, const Operation& n) {
  const LayerResults results = lstm(b, lstm_layer(n, 1, kLstmScalars, 23), unsqueeze(b, n.real(0), {0}),
                                    n.real(kLstmState), n.real(kLstmState + 1));
  const Shape scratch{results.memory->dim(0), results.memory->dim(1) * (n[1] != nullptr ? 4 : 3)};
  return {filled(b, DType::kFloat32, scratch, 0), results.state, results.memory, results.state};
}

Values lower_sequence_lstm(Builder& b, const Operation& n) {
  const bool major = n.flag(23);
  const LayerResults results = lstm(b, lstm_layer(n, 1, kLstmScalars, 24), steps_first(b, n.real(0), major),
                                    n.real(kLstmState), n.real(kLstmState + 1));
  return {steps_first(b, results.outputs, major), results.state, results.memory};
}

// `run(direction, x)` runs one direction. Gives the outputs, merged or apart, and then the state of each direction.
template <class Run>
Values run_both_ways(Builder& b, const Operation& n, size_t second, bool major, bool merges, const Run& run) {
  const auto inputs =
      directed_inputs(b, steps_first(b, n.real(0), major),
                      n[second] != nullptr ? steps_first(b, n.real(second), major) : nullptr, n[second + 2] != nullptr);
  const std::array<LayerResults, 2> both_ways{run(0, inputs[0]), run(1, inputs[1])};
  Values results{steps_first(b, both_ways[0].outputs, major), steps_first(b, both_ways[1].outputs, major)};
  if (merges) results = {concat(b, results, 2)};
  const size_t without_state = results.size();
  for (const LayerResults& one_way : both_ways) results.insert(results.end(), {one_way.state, one_way.memory});
  std::erase(results, nullptr);
  validate(n.output_count() == without_state || n.output_count() == results.size(), "there must be {} or {} outputs",
           without_state, results.size());
  return results;
}

Values lower_bidirectional_lstm(Builder& b, const Operation& n) {
  constexpr size_t kStates = 35;
  constexpr size_t kSecondInput = 39;
  return run_both_ways(b, n, kSecondInput, n.flag(52), n.flag(51), [&](size_t direction, Value* x) {
    LstmLayer layer = lstm_layer(n, 1 + 17 * direction, 48, 53 + 4 * direction);
    const auto second = [&](size_t gate) { return n.real(kSecondInput + 1 + 4 * direction + gate); };
    if (second(1) != nullptr) layer.append_input_weights(b, {second(0), second(1), second(2), second(3)});
    return lstm(b, layer, x, n.real(kStates + 2 * direction), n.real(kStates + 2 * direction + 1), direction == 1);
  });
}

// After the four norms come two clipping bounds, the gates' scales, and the hidden output's zero point and scale.
Values lower_integer_lstm(Builder& b, const Operation& n) {
  const auto operand = [&](size_t i) { return Encoded{n[i], n.encoding(i)}; };
  const Encoding hidden{DType::kInt8, std::make_shared<Quantization>(Quantization{{n.number(31)}, {n.integer(30)}})};
  const IntegerLstmLayer layer{LstmOperands<Encoded>::read(operand, 1, 20),
                               {n.number(26), n.number(27), n.number(28), n.number(29)},
                               hidden,
                               n.number(24),
                               n.number(25)};
  const LayerResults results =
      integer_lstm(b, layer, {unsqueeze(b, n[0], {0}), n.encoding(0)}, operand(kLstmState), operand(kLstmState + 1));
  return {results.state, results.memory, results.state};
}

// Inputs: x; four each of input weights, recurrent weights and biases; the memory; the state.
// Android joins the weights with the recurrent ones first, but the operands with x first, and programs rely on it.
Values lower_basic_integer_lstm(Builder& b, const Operation& n) {
  const auto joined = [&](size_t first) { return concat(b, {n[first], n[first + 1], n[first + 2], n[first + 3]}, 0); };
  const LayerResults results = basic_integer_lstm(
      b, concat(b, {n[0], n[14]}, 1), {concat(b, {joined(5), joined(1)}, 1), n.encoding(1)}, joined(9), n[13]);
  return {results.memory, results.state};
}

void check_basic_integer_lstm(const Declaration& n) {
  for (const OperandType* type : {&n.input(0), &n.input(14), &n.output(1)})
    validate(type->scale == 1.0F / 128 && type->encoding.zero_point() == 128,
             "the input and the state must span -1 to 1");
  validate(n.input(13).scale == 1.0F / 2048 && n.output(0).scale == n.input(13).scale,
           "the memory must span -16 to 16");
}

// From `first` on, the inputs are the weights, the recurrent weights, the bias and the state.
RnnLayer rnn_layer(const Operation& n, size_t first, size_t activation) {
  return {n.real(first), n.real(first + 1), n.real(first + 2), activation_at(n, activation)};
}

Values lower_rnn(Builder& b, const Operation& n) {
  Value* state = rnn(b, rnn_layer(n, 1, 5), unsqueeze(b, n.real(0), {0}), n.real(4)).state;
  return {state, state};
}

Values lower_sequence_rnn(Builder& b, const Operation& n) {
  const LayerResults results = rnn(b, rnn_layer(n, 1, 5), steps_first(b, n.real(0), n.flag(6)), n.real(4));
  return {steps_first(b, results.outputs, n.flag(6)), results.state};
}

Values lower_bidirectional_rnn(Builder& b, const Operation& n) {
  constexpr size_t kSecondInput = 9;
  return run_both_ways(b, n, kSecondInput, n.flag(13), n.flag(14), [&](size_t direction, Value* x) {
    RnnLayer layer = rnn_layer(n, 1 + 4 * direction, 12);
    if (Value* second = n.real(kSecondInput + 1 + direction))
      layer.input_weights = concat(b, {layer.input_weights, second}, 1);
    return rnn(b, layer, x, n.real(4 + 4 * direction), direction == 1);
  });
}

// The state holds each filter's latest features, and then an empty place for the next.
Values lower_svdf(Builder& b, const Operation& n) {
  const Dim steps = n[2]->dim(1);
  Value* past = slice_axis(b, reshape(b, n.real(4), {n[0]->dim(0), n[2]->dim(0), steps}), 2, 0, steps - 1);
  Value* history = concat(b, {past, unsqueeze(b, linear(b, n.real(0), n.real(1), nullptr), {2})}, 2);
  Value* sums = weigh_history(b, history, n.real(2), n.real(3), n.integer(5));
  return {reshape(b, pad(b, history, {0, 0, -1}, {0, 0, 1}), n[4]->shape()), activate(b, sums, activation_at(n, 6))};
}

// The 17 weights and biases of an LSTM in floats.
#define LSTM_WEIGHTS " T2? T2*3 T2? T2*3 T1?*4 T1*3 T2? T1?"

constexpr OperationEntry kRecurrentTable[] = {
    {OPERATION(BIDIRECTIONAL_SEQUENCE_LSTM), lower_bidirectional_lstm, kFloats,
     "T3" LSTM_WEIGHTS LSTM_WEIGHTS " T2*4 T3? T2?*8 i x x b b T1?*8 -> T3 [T [T2*3 [T2"},
    {OPERATION(BIDIRECTIONAL_SEQUENCE_RNN), lower_bidirectional_rnn, kFloats,
     "T3 T2 T2 T1 T2 T2 T2 T1 T2 T3? T2?*2 i b b -> T3 [T [T2 [T2"},
    {OPERATION(LSTM), lower_lstm, kFloats, "T2" LSTM_WEIGHTS " T2 T2 i x x [T1?*4 -> T2*4"},
    {OPERATION(QUANTIZED_16BIT_LSTM), lower_basic_integer_lstm, "Q", "Q2 T2 =2*7 I1*4 Z2 Q2 -> Z2 Q2",
     check_basic_integer_lstm},
    {OPERATION(QUANTIZED_LSTM), lower_integer_lstm, "N",
     "N2 S2? S2*3 S2? S2*3 Z1?*3 I1? I1*3 S2? I1? T2 Z2 Z1?*4 f*6 i f -> =2 Z2 =2"},
    {OPERATION(RNN), lower_rnn, kFloats, "T2*3 T1 T2 i -> T2 T2"},
    {OPERATION(SVDF), lower_svdf, kFloats, "T2*3 T1? T2 i i -> T2 T2"},
    {OPERATION(UNIDIRECTIONAL_SEQUENCE_LSTM), lower_sequence_lstm, kFloats,
     "T3" LSTM_WEIGHTS " T2 T2 i x x b T1?*4 -> T3 [T2 T2"},
    {OPERATION(UNIDIRECTIONAL_SEQUENCE_RNN), lower_sequence_rnn, kFloats, "T3 T2 T2 T1 T2 i i -> T3 [T2"},
};

}  // namespace

OperationTable recurrent_operations() { return kRecurrentTable; }

}  // namespace redpoll::nnapi
