// The CPU backend's own passes, in the order in which they run.
#pragma once

#include "base/memory.hpp"
#include "ir/graph.hpp"

namespace redpoll::cpu {

/// Restates operators in the forms that have kernels.
void legalize(Graph& graph, const MemoryBudget& memory);

/// Gives convolutions and matrix products their residual, their activation, and the transposes around them.
void fuse_products(Graph& graph, const MemoryBudget& memory);

/// Joins the elementwise operators that remain into chains.
void fuse_chains(Graph& graph, const MemoryBudget& memory);

}  // namespace redpoll::cpu
