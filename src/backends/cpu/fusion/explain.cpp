#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/normalize.hpp"

namespace redpoll::cpu {
namespace {

bool is_product(const Value* x) {
  return x->made_by<FusedConv>() != nullptr || x->made_by<FusedMatMul>() != nullptr ||
         x->made_by<GatedConv>() != nullptr || x->made_by<Bottleneck>() != nullptr ||
         x->made_by<QuantizedGemm>() != nullptr;
}

std::string_view why_apart(const Node& node, const Value* product) {
  if (product->is_output) return "the result of the product before it is an output of the model";
  if (std::ranges::count(product->users, &node) < std::ssize(product->users))
    return "other steps read the result of the product before it";
  if (node.as<Softmax>() != nullptr) return "its result does not go to one matrix product alone";
  if (product->shape() != node.output()->shape()) return "it may broadcast the result of the product before it";
  return "a product takes only a bias, a residual of its own shape and one activation, in that order";
}

}  // namespace

void explain_unfused(Graph& graph) {
  for (Node& node : graph.nodes()) {
    if (node.as<Chain>() == nullptr && node.as<Softmax>() == nullptr) continue;
    const auto product = std::ranges::find_if(node.inputs, is_product);
    if (product != node.inputs.end()) node.note = why_apart(node, *product);
  }
}

}  // namespace redpoll::cpu
