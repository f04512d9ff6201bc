// What passes are made of: a walk over the graph, and helpers to match patterns.
#pragma once

#include <optional>

#include "base/function_ref.hpp"
#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

/// Gives a new value for the node's output, or null to leave the node alone.
using Rule = FunctionRef<Value*(Builder&, const Node&)>;

/// Offers each node with one output to `rule`, in order. A rule sees what earlier replacements made, so patterns
/// grow one node at a time. New nodes take the place and the origin of the node that is offered.
void rewrite(Graph& graph, const MemoryBudget& memory, Rule rule);

/// The operands of the Binary node of this kind that makes `value`, if one does.
std::optional<std::pair<Value*, Value*>> match_binary(const Value* value, BinaryKind kind);

/// The operand of the Unary node of this kind that makes `value`, or null.
Value* match_unary(const Value* value, UnaryKind kind);

/// Whether it is a tensor of float32 or float64, the types in which floats are computed.
bool is_full_float(const Value* value);

}  // namespace redpoll
