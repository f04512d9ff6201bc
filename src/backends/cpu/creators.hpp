// A creator for each operator that the CPU backend accelerates. One may return null for a form that it does not cover.
#pragma once

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

using Creator = std::unique_ptr<Kernel>(const Node& node, const Context& context, PackedWeights& packed);

Creator create_append_to_cache;
Creator create_arg_reduce;
Creator create_attention;
Creator create_batches;
Creator create_bf16_gemm;
Creator create_bottleneck;
Creator create_cached_attention;
Creator create_chain;
Creator create_concat_of_views;
Creator create_conv;
Creator create_conv_of_parts;
Creator create_cumulate;
Creator create_depthwise;
Creator create_dot_depthwise;
Creator create_gated_conv;
Creator create_gather;
Creator create_grid_sample;
Creator create_group_norm;
Creator create_joined_convs;
Creator create_look_up;
Creator create_matmul;
Creator create_movement;
Creator create_norm;
Creator create_packed_experts;
Creator create_packed_gather;
Creator create_packed_matmul;
Creator create_planar_conv;
Creator create_pool;
Creator create_quantize_groups;
Creator create_quantized_bottleneck;
Creator create_quantized_depthwise;
Creator create_quantized_gemm;
Creator create_quantized_winograd;
Creator create_range;
Creator create_recurrent;
Creator create_reduce;
Creator create_regions;
Creator create_resize;
Creator create_rotary;
Creator create_scatter;
Creator create_small_groups;
Creator create_softmax;
Creator create_thin_conv;
Creator create_top_k;
Creator create_trees;
Creator create_wide_matmul;
Creator create_winograd;

struct KernelEntry {
  std::string_view name;
  const std::type_info& op;  ///< That of Operator stands for any.
  Creator* create;
};

/// The one list behind dispatch, the kernel benchmarks and the test of each kernel.
std::span<const KernelEntry> kernel_list();

struct ChosenKernel {
  std::string_view name;
  std::unique_ptr<Kernel> kernel;  ///< Null if there is none.
};

/// From the first entry of the list that accepts the node.
ChosenKernel choose_kernel(const Node& node, const Context& context, PackedWeights& packed);

}  // namespace redpoll::cpu
