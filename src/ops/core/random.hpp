// Random numbers. Each run draws new ones. With a seed, every load of a model goes through the same series.
#pragma once

#include <optional>

#include "ops/builder/builder.hpp"

namespace redpoll {

enum class Distribution {
  kUniform,  ///< On [0, 1).
  kNormal,   ///< With the mean 0 and the deviation 1.
};

Value* random(Builder& b, Distribution distribution, DType dtype, Shape shape, std::optional<uint64_t> seed);

/// Draws `count` int64 class numbers for each row of unnormalised log-probabilities.
Value* draw_classes(Builder& b, Value* logits, const Dim& count, std::optional<uint64_t> seed);

}  // namespace redpoll
