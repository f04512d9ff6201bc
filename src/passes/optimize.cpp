#include "passes/passes.hpp"

namespace redpoll {

void optimize(Graph& graph, const MemoryBudget& memory) {
  for (const auto pass :
       {widen_halves, fold_constants, fuse_norms, fuse_activations, raise_rotary, sink_transposes, fold_quantized,
        simplify_transposes, fold_affine, merge_slices, split_upsampled_convs, raise_attention}) {
    pass(graph, memory);
  }
}

}  // namespace redpoll
