#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ir/usual_size.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// Whether it has a factor for each channel of `image`, the same in all its pixels.
bool is_gate(const Value* factors, const Value* image) {
  return factors->rank() == image->rank() && factors->dim(-1) == image->dim(-1) &&
         std::all_of(factors->shape().begin() + 1, factors->shape().end() - 1, [](const Dim& dim) { return dim == 1; });
}

}  // namespace

void fuse_gates(Graph& graph, const MemoryBudget& memory) {
  static const Pattern image, factors, weights = pattern::constant();
  static const Pattern gated = (image * factors).used_once();
  static const Pattern convolution = pattern::op<FusedConv>({gated, weights, pattern::rest()},
                                                            [](const FusedConv& op) { return is_pointwise(op.conv); });
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return convolution.apply(node.output(), [&](const Match& m) -> Value* {
      const Shape& shape = m[gated]->shape();
      if (!is_gate(m[factors], m[gated]) || m[image]->shape() != shape) return nullptr;
      const std::optional<int64_t> pixels = usual_value(product(std::span(shape).subspan(1, shape.size() - 2)));
      if (pixels && *pixels <= m[weights]->dim(0).constant()) return nullptr;
      Values inputs = node.inputs;
      inputs[0] = m[image];
      inputs.push_back(m[factors]);
      return add_fused(b, std::make_shared<GatedConv>(m.op<FusedConv>(convolution), node.inputs.size()), inputs,
                       node.output());
    });
  });
}

}  // namespace redpoll::cpu
