#include "passes/passes.hpp"

namespace redpoll {

void optimize(Graph& graph, const MemoryBudget& memory) {
  for (const auto pass : {widen_halves, keep_compressed, fold_constants, fuse_norms, fuse_activations, raise_rotary,
                          sink_transposes, fold_quantized, settle_weights, simplify_transposes, gather_one_hots,
                          fold_affine, split_upsampled_convs, raise_attention, attend_to_caches}) {
    pass(graph, memory);
  }
}

}  // namespace redpoll
