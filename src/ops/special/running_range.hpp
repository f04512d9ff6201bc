#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// A range wholly in float32: its length is a float32 quotient rounded up, and each element is the one before plus
/// the step. The operands are float32 scalars.
Value* running_range(Builder& b, Value* start, Value* limit, Value* step);

}  // namespace redpoll
