// The counter-based generators of Salmon, Moraes, Dror and Shaw, whose state is a tensor.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

enum class BitGenerator {
  kPhilox,    ///< Philox 4x32, of 10 rounds.
  kThreefry,  ///< Threefry 2x32, of 20 rounds.
};

/// `state` is a uint64 vector: the key, the counter and, optionally for Philox, the counter's upper half, for which
/// the key stands in otherwise. Gives the next state, and integers of 32 or 64 bits.
Values random_bits(Builder& b, BitGenerator generator, Value* state, DType dtype, Shape shape);

}  // namespace redpoll
