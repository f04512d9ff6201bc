#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/movement.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// With more weights in a filter, the pass over memory hardly counts, and other methods may be faster.
constexpr int64_t kMaxPlanarDepth = 64;
constexpr int64_t kMinPlanarFilters = 8;

bool is_shallow_conv(const Value* x) {
  const Value* weights = x->producer->inputs[1];
  const Conv& conv = x->made_by<FusedConv>()->conv;
  return conv.groups == 1 && !is_depthwise(conv, weights) && weights->dim(0).lower() >= kMinPlanarFilters &&
         product(std::span(weights->shape()).subspan(1)).upper() <= kMaxPlanarDepth;
}

bool puts_channels_first(const Transpose& op) {
  const int rank = op.permutation.size();
  for (int axis = 2; axis < rank; ++axis) {
    if (op.permutation[axis] != axis - 1) return false;
  }
  return op.permutation[0] == 0;
}

}  // namespace

void fuse_planar_results(Graph& graph, const MemoryBudget& memory) {
  static const Pattern conv =
      pattern::op<FusedConv>({Pattern(), pattern::constant(), pattern::rest()}).used_once().where(is_shallow_conv);
  static const Pattern planes = pattern::op<Transpose>({conv}, puts_channels_first);
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return planes.apply(node.output(), [&](const Match& m) {
      b.set_origin(m.node(conv).origin);
      return add_fused(b, std::make_shared<PlanarConv>(m.op<FusedConv>(conv)), m.node(conv).inputs, node.output());
    });
  });
}

}  // namespace redpoll::cpu
