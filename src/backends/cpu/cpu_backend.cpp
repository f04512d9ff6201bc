#include "backends/cpu/cpu_backend.hpp"

#include <array>

#include "backends/cpu/creators.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/rewrites.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/pool.hpp"
#include "ops/recurrent.hpp"
#include "ops/reduce.hpp"
#include "ops/resize.hpp"

namespace redpoll::cpu {
namespace {

struct Entry {
  const std::type_info& op;
  Creator* create;
};

// The first creator that accepts a node gets it.
const std::array kCreators{
    Entry{typeid(Chain), create_chain},
    Entry{typeid(FusedConv), create_depthwise},
    Entry{typeid(FusedConv), create_dense_conv},
    Entry{typeid(GatedConv), create_gated_conv},
    Entry{typeid(JoinedConvs), create_joined_convs},
    Entry{typeid(Bottleneck), create_integer_bottleneck},
    Entry{typeid(Bottleneck), create_bottleneck},
    Entry{typeid(FusedAttention), create_attention},
    Entry{typeid(IntegerProduct), create_integer_depthwise},
    Entry{typeid(IntegerProduct), create_integer_winograd},
    Entry{typeid(IntegerProduct), create_integer_product},
    Entry{typeid(FusedMatMul), create_bfloat_product},
    Entry{typeid(FusedMatMul), create_matmul},
    Entry{typeid(Pool), create_pool},
    Entry{typeid(Reduce), create_reduce},
    Entry{typeid(Recurrent), create_recurrent},
    Entry{typeid(Resize), create_resize},
    Entry{typeid(Softmax), create_softmax},
    Entry{typeid(Norm), create_norm},
    Entry{typeid(Transpose), create_movement},
    Entry{typeid(Slice), create_movement},
    Entry{typeid(Broadcast), create_movement},
    Entry{typeid(Concat), create_movement},
    Entry{typeid(Pad), create_movement},
};

}  // namespace

void CpuBackend::rewrite(Graph& graph) const {
  for (const auto pass : {legalize, fuse_integer_products, fuse_attention, fuse_products, fuse_bottlenecks, fuse_gates,
                          fuse_concats, fuse_chains})
    pass(graph, context_.memory);
  explain_unfused(graph);
}

std::unique_ptr<Kernel> CpuBackend::create(const Node& node, PackedWeights& packed) const {
  const Op& op = *node.op;
  for (const Entry& entry : kCreators) {
    if (entry.op != typeid(op)) continue;
    if (auto kernel = entry.create(node, context_, packed)) return kernel;
  }
  return nullptr;
}

}  // namespace redpoll::cpu
