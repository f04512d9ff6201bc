// Layers that keep their state in variable tensors.
#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/integer_lstm.hpp"

namespace redpoll::tflite {
namespace {

constexpr size_t kLstmState = 18;
constexpr size_t kLstmNorms = 20;
constexpr size_t kNoNorms = 100;

// Older files leave an operand out by making it empty.
bool is_given(const Operation& n, size_t input) {
  return n.optional(input) != nullptr && product(n[input]->shape()) != 0;
}
Value* optional_weights(const Operation& n, size_t input) { return is_given(n, input) ? n.weights(input) : nullptr; }

// The memory is the input after the state.
Value* keep_state(Operation& n, size_t state, const LayerResults& results) {
  n.update(state, results.state);
  if (results.memory != nullptr) n.update(state + 1, results.memory);
  return results.outputs;
}

// Recurrent weights that are a vector are the diagonal of their matrix.
template <class Options>
LstmLayer float_layer(Builder& b, const Operation& n, const Options& options, size_t first, size_t first_norm) {
  LstmLayer layer{LstmOperands<Value*>::read([&](size_t i) { return optional_weights(n, i); }, first, first_norm),
                  activation_of(options.activation), options.memory_clip, options.projection_clip};
  for (auto& gate : layer.operands.gates) {
    Value*& weights = gate.recurrent_weights;
    if (weights == nullptr || weights->rank() != 1) continue;
    Value* numbers = iota(b, weights->dim(0));
    weights = select(b, binary(b, BinaryKind::kEqual, unsqueeze(b, numbers, {1}), numbers), weights,
                     b.scalar(weights->dtype(), 0));
  }
  return layer;
}

// The intermediate tensors give the scales of the four gates and of the hidden output.
LayerResults run_integer_lstm(Builder& b, const Operation& n, Value* x, float memory_clip, float projection_clip) {
  const std::vector<TensorPtr>& intermediates = n.def().intermediates;
  if (intermediates.size() != 5) fail<UnsupportedError>("8-bit gates");
  const auto operand = [&](size_t i) { return is_given(n, i) ? Encoded{n[i], n.encoding(i)} : Encoded{}; };
  IntegerLstmLayer layer{LstmOperands<Encoded>::read(operand, 1, kLstmNorms),
                         {},
                         intermediates[4]->encoding,
                         memory_clip,
                         projection_clip};
  for (size_t i = 0; i < layer.gate_scales.size(); ++i)
    layer.gate_scales[i] = is_given(n, kLstmNorms + i) ? intermediates[i]->encoding.scale() : kGateScale;
  return integer_lstm(b, layer, {x, n.encoding(0)}, {n[kLstmState], n.encoding(kLstmState)},
                      {n[kLstmState + 1], n.encoding(kLstmState + 1)});
}

template <class Options>
Value* run_lstm(Builder& b, Operation& n, Value* x, const Options& options) {
  if (x->dtype() == DType::kInt16) fail<UnsupportedError>("int16 activations");
  return keep_state(n, kLstmState,
                    is_float(x->dtype())
                        ? lstm(b, float_layer(b, n, options, 1, kLstmNorms), x, n[kLstmState], n[kLstmState + 1])
                        : run_integer_lstm(b, n, x, options.memory_clip, options.projection_clip));
}

// Inputs: x, the state, the weights of all gates for those two, the bias, the memory. Outputs: the state, the memory,
// and the operand and result of the product.
Values run_basic_lstm(Builder& b, Operation& n) {
  if (!is_float(n[0]->dtype())) fail<UnsupportedError>("the basic kernel on integers");
  Value* operand = concat(b, {n.real(0), n.real(1)}, -1);
  Value* sums = linear(b, operand, n.real(2), n.real(3));
  const Values parts = split_evenly(b, sums, -1, 4);
  const auto gate = [&](size_t i) { return unary(b, i == 1 ? UnaryKind::kTanh : UnaryKind::kSigmoid, parts[i]); };
  Value* memory = add(b, mul(b, gate(0), gate(1)), mul(b, gate(2), n.real(4)));
  Value* state = mul(b, gate(3), unary(b, UnaryKind::kTanh, memory));
  if (n.input(1).variable) n.update(1, state);
  if (n.input(4).variable) n.update(4, memory);
  return {state, memory, operand, sums};
}

Values lower_lstm(Builder& b, Operation& n) {
  const auto options = n.options<schema::Lstm>();
  if (options.kernel == 1) return run_basic_lstm(b, n);
  if (options.kernel != 0) fail<UnsupportedError>("the kernel number {}", int{options.kernel});
  return {squeeze(b, run_lstm(b, n, steps_first(b, unsqueeze(b, n[0], {0}), true), options), {0})};
}

Values lower_sequence_lstm(Builder& b, Operation& n) {
  const auto options = n.options<schema::SequenceLstm>();
  const bool major = options.is_time_major;
  return {steps_first(b, run_lstm(b, n, steps_first(b, n[0], major), options), major)};
}

// `run(direction, x)` gives the outputs of one direction.
template <class Options, class Run>
Values run_both_ways(Builder& b, const Operation& n, const Options& options, size_t second, const Run& run) {
  const bool major = options.is_time_major;
  const auto inputs =
      directed_inputs(b, steps_first(b, n[0], major), is_given(n, second) ? steps_first(b, n[second], major) : nullptr,
                      is_given(n, second + 2));
  const Values outputs{steps_first(b, run(0, inputs[0]), major), steps_first(b, run(1, inputs[1]), major)};
  return options.merges_outputs ? Values{concat(b, outputs, 2)} : outputs;
}

Values lower_bidirectional_lstm(Builder& b, Operation& n) {
  constexpr size_t kStates = 35;
  constexpr size_t kSecondInput = 39;
  const auto options = n.options<schema::BidirectionalLstm>();
  return run_both_ways(b, n, options, kSecondInput, [&](size_t direction, Value* x) {
    LstmLayer layer = float_layer(b, n, options, 1 + 17 * direction, kNoNorms);
    const auto second = [&](size_t gate) { return optional_weights(n, kSecondInput + 1 + 4 * direction + gate); };
    if (second(1) != nullptr) layer.append_input_weights(b, {second(0), second(1), second(2), second(3)});
    const size_t state = kStates + 2 * direction;
    return keep_state(n, state, lstm(b, layer, x, n[state], n[state + 1], direction == 1));
  });
}

// From `first` on, the inputs are the weights, the recurrent weights, the bias and the state.
RnnLayer rnn_layer(const Operation& n, size_t first, int8_t activation) {
  return {n.weights(first), n.weights(first + 1), n.real(first + 2), activation_of(activation)};
}

Values lower_rnn(Builder& b, Operation& n) {
  const RnnLayer layer = rnn_layer(n, 1, n.options<schema::Rnn>().activation);
  return {squeeze(b, keep_state(n, 4, rnn(b, layer, unsqueeze(b, n[0], {0}), n[4])), {0})};
}

Values lower_sequence_rnn(Builder& b, Operation& n) {
  const auto options = n.options<schema::SequenceRnn>();
  const LayerResults results =
      rnn(b, rnn_layer(n, 1, options.activation), steps_first(b, n[0], options.is_time_major), n[4]);
  return {steps_first(b, keep_state(n, 4, results), options.is_time_major)};
}

Values lower_bidirectional_rnn(Builder& b, Operation& n) {
  constexpr size_t kSecondInput = 9;
  const auto options = n.options<schema::BidirectionalRnn>();
  return run_both_ways(b, n, options, kSecondInput, [&](size_t direction, Value* x) {
    RnnLayer layer = rnn_layer(n, 1 + 4 * direction, options.activation);
    if (Value* second = optional_weights(n, kSecondInput + 1 + direction))
      layer.input_weights = concat(b, {layer.input_weights, second}, 1);
    const size_t state = 4 + 4 * direction;
    return keep_state(n, state, rnn(b, layer, x, n[state], direction == 1));
  });
}

// Inputs: x, feature weights, time weights, bias, and the latest features of each filter, the newest last.
Values lower_svdf(Builder& b, Operation& n) {
  const auto options = n.options<schema::Svdf>();
  const Encoding& state = n.encoding(4);
  Value* past = reshape(b, n[4], {n[0]->dim(0), n[2]->dim(0), n[2]->dim(1)});
  Value* features = encode(b, linear(b, n.real(0), n.weights(1), nullptr), state);
  Value* history = concat(b, {slice_axis(b, past, 2, 1, -1), unsqueeze(b, features, {2})}, 2);
  n.update(4, history);
  Value* sums = weigh_history(b, decode(b, history, state), n.weights(2), n.bias(3, 4, 2), options.rank);
  return {activate(b, sums, activation_of(options.activation))};
}

constexpr OperatorEntry kRecurrentTable[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lower_bidirectional_lstm},
    {"BIDIRECTIONAL_SEQUENCE_RNN", lower_bidirectional_rnn},
    {"LSTM", lower_lstm},
    {"RNN", lower_rnn},
    {"SVDF", lower_svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lower_sequence_lstm},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", lower_sequence_rnn},
};

}  // namespace

OperatorTable recurrent_operators() { return kRecurrentTable; }

}  // namespace redpoll::tflite
