#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// A residual would have to be laid out as the whole result.
bool writes_in_place(const Value* x) {
  const auto* op = x->made_by<FusedConv>();
  return op != nullptr && x->has_one_use() && op->conv.groups == 1 && !op->epilogue.has_whole_operand() &&
         !is_depthwise(op->conv, x->producer->inputs[1]);
}

const Pattern& pointwise_conv() {
  static const Pattern conv = pattern::op<FusedConv>({Pattern(), pattern::constant(), pattern::rest()},
                                                     [](const FusedConv& op) { return is_pointwise(op.conv); });
  return conv;
}

// Parts of fewer channels than this would leave the tiles half empty, or K in short runs.
bool is_wide_part(const Dim& channels) {
  return channels.is_constant() && channels != 0 && channels.constant() % 16 == 0;
}

bool takes_channels(const Node* node) {
  const auto* op = node->as<Slice>();
  if (op == nullptr) return false;
  Shape shape = node->inputs[0]->shape();
  shape.back() = node->output()->dim(-1);
  return shape == node->output()->shape() && op->step == Shape(shape.size(), 1) && op->begin.back().is_constant() &&
         is_wide_part(shape.back());
}

// A convolution whose result is only split becomes one for each piece.
Value* split_conv(Builder& b, const Node& node) {
  const Value* whole = node.inputs[0];
  if (!pointwise_conv().match(whole) || whole->is_output || !std::ranges::all_of(whole->users, takes_channels))
    return nullptr;
  int64_t taken = 0;
  for (const Node* user : whole->users) taken += user->output()->dim(-1).constant();
  const Epilogue& epilogue = whole->made_by<FusedConv>()->epilogue;
  if (taken > whole->dim(-1).constant() || epilogue.has_whole_operand()) return nullptr;
  Values inputs = whole->producer->inputs;
  for (Value*& operand : std::span(inputs).subspan(1)) {
    if (operand->rank() > 0)
      operand = slice_axis(b, operand, 0, node.as<Slice>()->begin.back(), node.output()->dim(-1));
  }
  b.set_origin(whole->producer->origin);
  return add_fused(b, whole->producer->op, inputs, node.output());
}

Value* read_parts(Builder& b, const Node& node) {
  if (!pointwise_conv().match(node.output())) return nullptr;
  const Value* joined = node.inputs[0];
  const auto* op = joined->made_by<Concat>();
  if (op == nullptr || op->axis != joined->rank() - 1 || !joined->has_one_use()) return nullptr;
  const Values& parts = joined->producer->inputs;
  const auto is_like_first = [&](const Value* part) { return part->dim(-1) == parts[0]->dim(-1); };
  if (parts.size() > ConvOfParts::kMaxParts || !is_wide_part(parts[0]->dim(-1)) ||
      !std::ranges::all_of(parts, is_like_first) || std::ranges::all_of(parts, writes_in_place))
    return nullptr;
  Values inputs = node.inputs;
  inputs[0] = parts[0];
  inputs.insert(inputs.end(), parts.begin() + 1, parts.end());
  return add_fused(b, std::make_shared<ConvOfParts>(*node.as<FusedConv>(), node.inputs.size()), inputs, node.output());
}

Value* join_convs(Builder& b, const Node& node) {
  static const Pattern channels =
      Pattern().where([](const Value* x) { return x->dim(-1).is_constant() && x->dim(-1) != 0; });
  static const Pattern joined = pattern::op<Concat>({pattern::rest(channels)}).where([](const Value* x) {
    return is_float32(x) && x->made_by<Concat>()->axis == x->rank() - 1;
  });
  if (!joined.match(node.output())) return nullptr;

  auto op = std::make_shared<JoinedConvs>();
  Values inputs;
  int64_t first_channel = 0;
  for (Value* part : node.inputs) {
    const auto placed = writes_in_place(part) ? std::make_shared<FusedConv>(*part->made_by<FusedConv>()) : nullptr;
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
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return node.as<Slice>() != nullptr ? split_conv(b, node) : read_parts(b, node);
  });
  rewrite(graph, memory, [](Builder& b, const Node& node) { return join_convs(b, node); });
}

}  // namespace redpoll::cpu
