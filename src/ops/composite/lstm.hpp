// The recurrent layers of TFLite and NNAPI, in floats. Sequences are [steps, batch, features].
#pragma once

#include <array>

#include "base/function_ref.hpp"
#include "ops/composite/layers.hpp"

namespace redpoll {

/// A layer's operands, each described by a T. An absent one is a T{}.
template <class T>
struct LstmOperands {
  struct Gate {
    T input_weights{};      ///< [width, features]
    T recurrent_weights{};  ///< [width, outputs]
    T peephole{};           ///< [width]: the weight of the memory.
    T bias{};
    T norm{};  ///< [width]: if given, the sum is normalised and scaled by it before the bias is added.
  };
  enum GateIndex : size_t { kInput, kForget, kCandidate, kOutput };

  /// Reads the order that both formats use: 17 operands from `first` on, and four more from `first_norm`.
  static LstmOperands read(FunctionRef<T(size_t)> operand, size_t first, size_t first_norm) {
    LstmOperands result{.projection = operand(first + 15), .projection_bias = operand(first + 16)};
    for (size_t i = 0; i < result.gates.size(); ++i) {
      result.gates[i] = {operand(first + i), operand(first + 4 + i),
                         i == kCandidate ? T{} : operand(first + 8 + std::min<size_t>(i, 2)), operand(first + 11 + i),
                         operand(first_norm + i)};
    }
    return result;
  }

  std::array<Gate, 4> gates;  ///< Without weights, the input gate is one minus the forget gate.
  T projection{};             ///< [outputs, width]
  T projection_bias{};
};

struct LstmLayer {
  /// Adds the weights for a second input, which the caller joins to the first along the features.
  void append_input_weights(Builder& b, const std::array<Value*, 4>& weights);

  LstmOperands<Value*> operands;
  Activation activation = Activation::kTanh;
  float memory_clip = 0;  ///< 0 for none.
  float projection_clip = 0;
};

struct LayerResults {
  Value* outputs;
  Value* state;
  Value* memory;  ///< Of an LSTM.
};

LayerResults lstm(Builder& b, const LstmLayer& layer, Value* x, Value* state, Value* memory, bool reverse = false);

struct RnnLayer {
  Value* input_weights;
  Value* recurrent_weights;
  Value* bias;
  Activation activation;
};

LayerResults rnn(Builder& b, const RnnLayer& layer, Value* x, Value* state, bool reverse = false);

/// Between a sequence as a format has it and as it is here, in either direction.
Value* steps_first(Builder& b, Value* x, bool is_time_major);

/// What each direction of a bidirectional layer reads. A second input with weights of its own is joined to the first
/// for both; one without is the input of the backward direction.
std::array<Value*, 2> directed_inputs(Builder& b, Value* x, Value* second, bool has_second_weights);

}  // namespace redpoll
