// The CPU backend's own passes, in the order in which they run.
#pragma once

#include "base/memory.hpp"
#include "ir/graph.hpp"

namespace redpoll::cpu {

/// Restates operators in the forms that have kernels.
void legalize(Graph& graph, const MemoryBudget& memory);

/// Joins a product of centered integers with the steps that turn its sums into floats or into narrow integers.
void fuse_quantized_gemms(Graph& graph, const MemoryBudget& memory);

/// Lets attention, the rotary embedding and the cache read through transposes, slices and broadcasts.
void fold_views(Graph& graph, const MemoryBudget& memory);

/// Gives convolutions and matrix products their residual, their activation, and the transposes around them.
void fuse_gemms(Graph& graph, const MemoryBudget& memory);

/// Joins a depthwise convolution or a max pooling of a large image with its neighbours.
void fuse_bottlenecks(Graph& graph, const MemoryBudget& memory);

/// Gives a pointwise convolution the factors that the channels of its input are multiplied by.
void fuse_gates(Graph& graph, const MemoryBudget& memory);

/// Lets convolutions write into the concatenation of their results.
void fuse_concats(Graph& graph, const MemoryBudget& memory);

/// Joins the elementwise operators that remain into chains.
void fuse_chains(Graph& graph, const MemoryBudget& memory);

/// Notes, for profiles, why a step did not join the one before it.
void explain_unfused(Graph& graph);

}  // namespace redpoll::cpu
