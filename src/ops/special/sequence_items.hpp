// Reading and writing several items of a sequence at once, at positions that count from its start.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Item positions[i] becomes row i of `rows`. The sequence grows as needed, with zeros of a row's shape in any gap.
Value* assign_items(Builder& b, Value* sequence, Value* positions, Value* rows);

/// A sequence of the items at `positions`.
Value* select_items(Builder& b, Value* sequence, Value* positions);

}  // namespace redpoll
