#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

Value* join_convs(Builder& b, const Node& node) {
  static const Pattern channels =
      Pattern().where([](const Value* x) { return x->dim(-1).is_constant() && x->dim(-1) != 0; });
  static const Pattern joined = pattern::op<Concat>({pattern::rest(channels)}).where([](const Value* x) {
    return is_float32(x) && x->made_by<Concat>()->axis == x->rank() - 1;
  });
  // A residual would have to be laid out as the whole result.
  static const Pattern writes_in_place = pattern::op<FusedConv>().used_once().where([](const Value* x) {
    const FusedConv& op = *x->made_by<FusedConv>();
    return op.conv.groups == 1 && !op.epilogue.has_whole_operand() && !is_depthwise(op.conv, x->producer->inputs[1]);
  });
  if (!joined.match(node.output())) return nullptr;

  auto op = std::make_shared<JoinedConvs>();
  Values inputs;
  int64_t first_channel = 0;
  for (Value* part : node.inputs) {
    const auto placed =
        writes_in_place.match(part) ? std::make_shared<FusedConv>(*part->made_by<FusedConv>()) : nullptr;
    if (placed) placed->first_channel = first_channel;
    const Values operands = placed ? part->producer->inputs : Values{part};
    inputs.insert(inputs.end(), operands.begin(), operands.end());
    op->parts.push_back({placed, first_channel, operands.size()});
    first_channel += part->dim(-1).constant();
  }
  return inputs.size() > node.inputs.size() ? add_fused(b, std::move(op), inputs, node.output()) : nullptr;
}

}  // namespace

void fuse_concats(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) { return join_convs(b, node); });
}

}  // namespace redpoll::cpu
