// The CPU backend's own passes, in the order in which they run.
#pragma once

#include "base/memory.hpp"
#include "ir/graph.hpp"

namespace redpoll::cpu {

/// Restates operators in the forms that have kernels.
void legalize(Graph& graph, const MemoryBudget& memory);

/// Finds the convolutions and matrix products of centered integers.
void fuse_quantized_gemms(Graph& graph, const MemoryBudget& memory);

/// Lets attention, the rotary embedding and the cache read through transposes, slices and broadcasts.
void fold_views(Graph& graph, const MemoryBudget& memory);

/// Finds the convolutions and matrix products of floats, with the transposes and the compressed weights that they read.
void fuse_gemms(Graph& graph, const MemoryBudget& memory);

/// Gives each GEMM the elementwise steps that follow them, and notes for profiles why a step stayed apart.
void fuse_epilogues(Graph& graph, const MemoryBudget& memory);

/// Gives the bytes that pass between integer products the type that the processor multiplies, int8 or uint8.
void match_signs(Graph& graph, const MemoryBudget& memory, DType wanted);

/// Joins a depthwise convolution or a max pooling of a large image with its neighbours.
void fuse_bottlenecks(Graph& graph, const MemoryBudget& memory);

/// Gives a pointwise convolution the factors that the channels of its input are multiplied by.
void fuse_gates(Graph& graph, const MemoryBudget& memory);

/// Spares the copies around convolutions: they write into a concatenation or into the pieces of a split, and read the
/// parts of a concatenation where those lie.
void fuse_concats(Graph& graph, const MemoryBudget& memory);

/// Lets a convolution with little arithmetic for each result write that channels-first, in place of a transposition.
void fuse_planar_results(Graph& graph, const MemoryBudget& memory);

/// Lets the concatenations that remain read through transposes, slices and broadcasts.
void fold_concat_views(Graph& graph, const MemoryBudget& memory);

/// Joins the elementwise operators that remain into chains.
void fuse_chains(Graph& graph, const MemoryBudget& memory);

}  // namespace redpoll::cpu
