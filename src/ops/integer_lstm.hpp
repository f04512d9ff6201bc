// The LSTMs of TFLite and NNAPI that compute in fixed point. Sequences are [steps, batch, features].
#pragma once

#include "ops/lstm.hpp"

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

}  // namespace redpoll
