// Rewrites that are good for every backend. Each keeps the graph's results, up to float rounding.
#pragma once

#include "base/memory.hpp"
#include "ir/graph.hpp"

namespace redpoll {

/// Runs the passes from widen_halves on, in their order.
void optimize(Graph& graph, const MemoryBudget& memory);

/// Only what fold_quantized needs. That pass defines how quantized operators round, so the plain evaluation has it too.
void settle_quantized(Graph& graph, const MemoryBudget& memory);

/// Joins all Deferred nodes into one, so that the part of the graph behind an unknown rank is optimised as a whole.
void merge_deferred(Graph& graph);

/// Makes a graph of float16 or bfloat16 compute in float32. It then rounds only at an explicit Cast, and where the 16
/// bits are stored: in its outputs, and in the operands of control flow and sequences. A large constant is left as one
/// Cast of it to float32. This defines the results, so the plain evaluation has it too.
void widen_halves(Graph& graph, const MemoryBudget& memory);

/// Keeps matrices of 16-bit floats from being folded to float32, and large ones from being transposed. It makes one
/// matrix of a table that is tied to a product's weights.
void keep_compressed(Graph& graph, const MemoryBudget& memory);

/// Evaluates the nodes whose inputs are all constant.
void fold_constants(Graph& graph, const MemoryBudget& memory);

/// Replaces the spelt-out forms of layer norm, root-mean-square norm, softmax and its logarithm.
void fuse_norms(Graph& graph, const MemoryBudget& memory);

/// Replaces the spelt-out forms of GELU, SiLU and hard swish.
void fuse_activations(Graph& graph, const MemoryBudget& memory);

/// Replaces the spelt-out forms of the rotary embedding.
void raise_rotary(Graph& graph, const MemoryBudget& memory);

/// Moves transposes towards the outputs until they cancel, so that a network of convolutions stays channels-last.
/// An instance norm or a group norm on their way becomes GroupNorm.
void sink_transposes(Graph& graph, const MemoryBudget& memory);

/// Turns "dequantize, compute, quantize" into exact integer arithmetic with one rounding.
void fold_quantized(Graph& graph, const MemoryBudget& memory);

/// Expands the compressed weights that are small, or that anything but a product or a look-up of rows reads.
/// It also folds the constants that fold_quantized leaves.
void settle_weights(Graph& graph, const MemoryBudget& memory);

/// Turns transposes that move no bytes into reshapes, and shares those that repeat.
void simplify_transposes(Graph& graph, const MemoryBudget& memory);

/// Turns the product of one-hot rows and a constant matrix into a look-up of its rows.
void gather_one_hots(Graph& graph, const MemoryBudget& memory);

/// Folds a constant scale or shift, such as batch norm or a bias, into the weights of the operator before it.
void fold_affine(Graph& graph, const MemoryBudget& memory);

/// Gives the upsampled part of a pointwise convolution's input a convolution of its own, before it is upsampled.
void split_upsampled_convs(Graph& graph, const MemoryBudget& memory);

/// Replaces two matrix products with a softmax between them, and the scales, cap, masks and repeated heads around it.
void raise_attention(Graph& graph, const MemoryBudget& memory);

/// Joins Attention and the UpdateCache nodes before it into CachedAttention, which copies no cache.
void attend_to_caches(Graph& graph, const MemoryBudget& memory);

}  // namespace redpoll
