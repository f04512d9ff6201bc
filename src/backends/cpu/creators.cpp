#include "backends/cpu/creators.hpp"

#include <array>

#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/look_up.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/range.hpp"
#include "ops/core/recurrent.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/resize.hpp"
#include "ops/core/rotary.hpp"
#include "ops/core/search.hpp"
#include "ops/core/tree_ensemble.hpp"
#include "ops/special/detection.hpp"

namespace redpoll::cpu {
namespace {

const std::array kCreators{
    KernelEntry{"chain", typeid(Chain), create_chain},
    KernelEntry{"depthwise", typeid(FusedConv), create_depthwise},
    KernelEntry{"small_groups", typeid(FusedConv), create_small_groups},
    KernelEntry{"thin_conv", typeid(FusedConv), create_thin_conv},
    KernelEntry{"winograd", typeid(FusedConv), create_winograd},
    KernelEntry{"bf16_gemm", typeid(FusedConv), create_bf16_gemm},
    KernelEntry{"conv", typeid(FusedConv), create_conv},
    KernelEntry{"gated_conv", typeid(GatedConv), create_gated_conv},
    KernelEntry{"conv_of_parts", typeid(ConvOfParts), create_conv_of_parts},
    KernelEntry{"planar_conv", typeid(PlanarConv), create_planar_conv},
    KernelEntry{"joined_convs", typeid(JoinedConvs), create_joined_convs},
    KernelEntry{"quantized_bottleneck", typeid(Bottleneck), create_quantized_bottleneck},
    KernelEntry{"bottleneck", typeid(Bottleneck), create_bottleneck},
    KernelEntry{"attention", typeid(Strided<Attention>), create_attention},
    KernelEntry{"cached_attention", typeid(Strided<CachedAttention>), create_cached_attention},
    KernelEntry{"rotary", typeid(Strided<Rotary>), create_rotary},
    KernelEntry{"append_to_cache", typeid(Strided<AppendToCache>), create_append_to_cache},
    KernelEntry{"quantized_dot_depthwise", typeid(QuantizedGemm), create_dot_depthwise},
    KernelEntry{"quantized_depthwise", typeid(QuantizedGemm), create_quantized_depthwise},
    KernelEntry{"quantized_winograd", typeid(QuantizedGemm), create_quantized_winograd},
    KernelEntry{"quantized_gemm", typeid(QuantizedGemm), create_quantized_gemm},
    KernelEntry{"bf16_gemm", typeid(FusedMatMul), create_bf16_gemm},
    KernelEntry{"packed_matmul", typeid(FusedMatMul), create_packed_matmul},
    KernelEntry{"packed_experts", typeid(PackedExperts), create_packed_experts},
    KernelEntry{"packed_gather", typeid(PackedGather), create_packed_gather},
    KernelEntry{"quantize_groups", typeid(QuantizeGroups), create_quantize_groups},
    KernelEntry{"matmul", typeid(FusedMatMul), create_matmul},
    KernelEntry{"wide_matmul", typeid(MatMul), create_wide_matmul},
    KernelEntry{"pool", typeid(Pool), create_pool},
    KernelEntry{"reduce", typeid(Reduce), create_reduce},
    KernelEntry{"recurrent", typeid(Recurrent), create_recurrent},
    KernelEntry{"resize", typeid(Resize), create_resize},
    KernelEntry{"softmax", typeid(Softmax), create_softmax},
    KernelEntry{"norm", typeid(Norm), create_norm},
    KernelEntry{"group_norm", typeid(GroupNorm), create_group_norm},
    KernelEntry{"arg_reduce", typeid(ArgReduce), create_arg_reduce},
    KernelEntry{"cumulate", typeid(Cumulate), create_cumulate},
    KernelEntry{"top_k", typeid(TopK), create_top_k},
    KernelEntry{"look_up", typeid(LookUp), create_look_up},
    KernelEntry{"gather", typeid(Gather), create_gather},
    KernelEntry{"scatter", typeid(Scatter), create_scatter},
    KernelEntry{"range", typeid(Range), create_range},
    KernelEntry{"grid_sample", typeid(GridSample), create_grid_sample},
    KernelEntry{"regions", typeid(PoolRegions), create_regions},
    KernelEntry{"trees", typeid(TreeEnsemble), create_trees},
    KernelEntry{"concat_of_views", typeid(Strided<Concat>), create_concat_of_views},
    KernelEntry{"movement", typeid(Transpose), create_movement},
    KernelEntry{"movement", typeid(Slice), create_movement},
    KernelEntry{"movement", typeid(Broadcast), create_movement},
    KernelEntry{"movement", typeid(Concat), create_movement},
    KernelEntry{"movement", typeid(Pad), create_movement},
    KernelEntry{"batches", typeid(Operator), create_batches},
};

}  // namespace

std::span<const KernelEntry> kernel_list() { return kCreators; }

ChosenKernel choose_kernel(const Node& node, const Context& context, PackedWeights& packed) {
  const Op& op = *node.op;
  for (const KernelEntry& entry : kCreators) {
    if (entry.op != typeid(op) && entry.op != typeid(Operator)) continue;
    if (auto kernel = entry.create(node, context, packed)) return {entry.name, std::move(kernel)};
  }
  return {};
}

}  // namespace redpoll::cpu
