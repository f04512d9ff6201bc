// The LSTMs of TFLite and NNAPI that compute in fixed point. Sequences are [steps, batch, features].
#pragma once

#include "ops/composite/lstm.hpp"

namespace redpoll {

struct Encoded {
  Value* value = nullptr;
  Encoding encoding;
};

/// The input, the state and the matrices are int8, the biases int32, and all else int16.
struct IntegerLstmLayer {
  LstmOperands<Encoded> operands;
  std::array<float, 4> gate_scales{};  ///< Of each gate's sum, before it is normalised or activated.
  Encoding hidden;                     ///< Of the output before its projection.
  float memory_clip = 0;               ///< 0 for none.
  float projection_clip = 0;
};

/// The scale that the activations expect of a sum.
inline constexpr float kGateScale = 1.0F / 4096;

/// The outputs have the state's encoding. The memory's scale must be a power of two.
LayerResults integer_lstm(Builder& b, const IntegerLstmLayer& layer, const Encoded& x, const Encoded& state,
                          const Encoded& memory);

/// One step of the older uint8 form. `x` is [batch, features + width]: the input and then the state, both from -1 to 1.
/// `weights` is [4 * width, features + width] in the order of LstmOperands' gates, and `bias` is int32 in the units of
/// the products. The memory is int16 from -16 to 16. Gives the next state and memory.
LayerResults basic_integer_lstm(Builder& b, Value* x, const Encoded& weights, Value* bias, Value* memory);

}  // namespace redpoll
