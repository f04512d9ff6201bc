#include "backends/cpu/cpu_backend.hpp"

#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/rewrites.hpp"

namespace redpoll::cpu {

void CpuBackend::rewrite(Graph& graph) const {
  for (const auto pass : {legalize, fuse_quantized_gemms, fold_views, fuse_gemms, fuse_epilogues})
    pass(graph, context_.memory);
  if (context_.ukernels.gemm_u8s8 != nullptr) match_signs(graph, context_.memory, context_.ukernels.quad_type);
  for (const auto pass :
       {fuse_bottlenecks, fuse_gates, fuse_concats, fuse_planar_results, fold_concat_views, fuse_chains})
    pass(graph, context_.memory);
}

std::unique_ptr<Kernel> CpuBackend::create(const Node& node, PackedWeights& packed) const {
  return choose_kernel(node, context_, packed).kernel;
}

}  // namespace redpoll::cpu
