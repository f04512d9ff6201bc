#include "ops/quantize.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {

void fold_quantized(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (node.as<Dequantize>() == nullptr) return nullptr;
    return b.add(std::make_shared<Dequantize>(true), node.inputs, node.output()->dtype(), node.output()->shape());
  });
}

}  // namespace redpoll
