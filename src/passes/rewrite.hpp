// The walk over a graph that every pass is made of.
#pragma once

#include "base/function_ref.hpp"
#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

/// Gives a new value for the node's output, or null to leave the node alone.
using Rule = FunctionRef<Value*(Builder&, const Node&)>;

/// Offers each node with one output to `rule`, in order. A rule sees what earlier replacements made, so patterns
/// grow one node at a time. New nodes take the place and the origin of the node that is offered.
void rewrite(Graph& graph, const MemoryBudget& memory, Rule rule);

/// The rule of the fold_constants pass.
Value* fold_constant(Builder& b, const Node& node);

/// Whether it is a tensor of float32 or float64, the types in which floats are computed.
bool is_full_float(const Value* value);

}  // namespace redpoll
