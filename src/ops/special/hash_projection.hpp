// Locality-sensitive hashing, as TFLite and NNAPI define it.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

enum class HashOutput {
  kBits,            ///< One int32 for each bit.
  kNumbers,         ///< The bits of each function as one int32, the first bit highest.
  kNumbersInSeries  ///< The same, with each function's range after that of the one before.
};

/// `seeds` is [functions, bits]. A bit says whether the sum of the signed fingerprints of its seed with the bytes of
/// each row of `x`, times that row's weight, is positive. `weights` may be null.
Value* hash_projection(Builder& b, Value* seeds, Value* x, Value* weights, HashOutput output);

}  // namespace redpoll
