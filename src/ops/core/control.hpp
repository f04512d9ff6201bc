// Branches and loops. Their bodies are recipes, which see the outer values that they need as their last inputs.
#pragma once

#include "ops/builder/deferred.hpp"

namespace redpoll {

/// Branches whose results agree in type and rank become one If node. Otherwise the rest of the graph is specialised
/// on the condition, so this must be called inside a recipe.
Values if_then_else(Builder& b, Value* condition, const Values& captured, const Recipe& if_true,
                    const Recipe& if_false);

struct LoopOperands {
  Value* max_trips = nullptr;  ///< An integer. Null for no limit.
  Value* condition = nullptr;  ///< Whether the first trip runs. If null, the body's own condition is ignored too.
  Values carried;              ///< They may change shape, and even rank, from trip to trip.
  Values captured;
};

/// `body` takes the int64 trip number, the condition, the carried values and the captured ones. It gives the next
/// condition, the next carried values, and any number of tensors to stack.
/// Returns the last carried values, then the stacks, whose first axis is the trips.
Values loop(Builder& b, const LoopOperands& operands, const Recipe& body);

}  // namespace redpoll
