#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/conv/winograd_tiles.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ir/usual_size.hpp"
#include "passes/pattern.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

// Whether an image, as floats, is too large to stay in the cache between two steps. If its size is unknown, a network's
// early layers, which have few channels, are taken to be the large ones.
bool is_large(const Value* image) {
  constexpr int64_t kMaxEarlyChannels = 192;
  double bytes = kFloatBytes;
  for (const Dim& dim : std::span(image->shape()).subspan(1)) {
    const std::optional<int64_t> extent = usual_value(dim);
    if (!extent) return image->dim(-1).upper() <= kMaxEarlyChannels;
    bytes *= static_cast<double>(*extent);
  }
  // Bands also save integers a conversion to floats and back.
  return bytes > (is_float32(image) ? 1.25 : 0.5) * static_cast<double>(l2_cache_bytes());
}

// What a node could be in a Bottleneck.
struct Roles {
  bool expands = false;
  bool filters = false;
  bool projects = false;
};

// `is_inner` says that its epilogue needs nothing of the result's own shape.
Roles roles_of(const Conv& conv, const Value* weights, bool is_inner) {
  if (conv.window.rank() != 2 || !weights->constant) return {};
  if (is_depthwise(conv, weights)) return {.filters = is_inner};
  return {.expands = is_inner && conv.groups == 1, .projects = is_pointwise(conv)};
}

Roles roles_of(const QuantizedGemm& op, const Node& node) {
  // As many products of two bytes as certainly add up exactly in float32.
  constexpr int64_t kMaxTaps = 256;
  const Values& inputs = node.inputs;
  if (!op.conv || !is_byte(inputs[Input::kX]) || !is_byte(node.output()) || !inputs[Input::kWeightZero]->constant)
    return {};
  Roles roles = roles_of(*op.conv, inputs[Input::kWeights], op.epilogue.fits(stages::kDepthwiseToBytes));
  roles.filters = roles.filters && op.conv->window.size.product() <= kMaxTaps && op.conv->groups % 4 == 0;
  return roles;
}

Roles roles_of(const Node& node) {
  if (const auto* op = node.as<FusedConv>())
    return roles_of(op->conv, node.inputs[1], !op->epilogue.has_whole_operand());
  if (const auto* op = node.as<QuantizedGemm>()) return roles_of(*op, node);
  const auto* op = node.as<Pool>();
  return {.filters =
              op != nullptr && op->kind == PoolKind::kMax && op->window.rank() == 2 && is_float32(node.output())};
}

// Integers pass from stage to stage less their zero point, so both must mean the same one.
bool can_hand_over(const Op& earlier, const Node& node) {
  const auto* op = dynamic_cast<const QuantizedGemm*>(&earlier);
  return op == nullptr ||
         (node.as<QuantizedGemm>() != nullptr && known_scalar(node.inputs[Input::kXZero]) == op->epilogue.zero_point());
}

Bottleneck::Stage stage_of(const Node& node, const Node* earlier = nullptr) {
  return {node.op, earlier != nullptr ? earlier->inputs.size() - 1 : 0, node.inputs.size()};
}

Value* join(Builder& b, Bottleneck op, const Node& node) {
  const Node& earlier = *node.inputs[0]->producer;
  Values inputs = earlier.inputs;
  inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
  b.set_origin(earlier.origin);
  return add_fused(b, std::make_shared<Bottleneck>(std::move(op)), inputs, node.output());
}

Value* join_expansion(Builder& b, const Node& node, const Node& earlier) {
  const Value* x = node.inputs[0];
  if (!roles_of(earlier).expands || !is_large(x) || !can_hand_over(*earlier.op, node)) return nullptr;
  // Bands have no Winograd, which saves more than they do from this many channels on.
  constexpr int64_t kMinWinogradChannels = 16;
  const auto* dense = earlier.as<FusedConv>();
  if (dense != nullptr && suits_winograd(dense->conv) && earlier.inputs[1]->dim(-1).constant() >= kMinWinogradChannels)
    return nullptr;
  Bottleneck joined;
  joined.expand = stage_of(earlier);
  joined.filter = stage_of(node, &earlier);
  joined.expanded = x->shape();
  joined.filtered = node.output()->shape();
  return join(b, std::move(joined), node);
}

Value* join_projection(Builder& b, const Node& node, const Node& earlier) {
  Bottleneck joined;
  if (const auto* started = earlier.as<Bottleneck>(); started != nullptr && !started->project) {
    joined = *started;
  } else if (roles_of(earlier).filters && is_large(earlier.output())) {
    joined.filter = stage_of(earlier);
    joined.expanded = earlier.inputs[0]->shape();
    joined.filtered = earlier.output()->shape();
  } else {
    return nullptr;
  }
  joined.project = stage_of(node, &earlier);
  return can_hand_over(*joined.filter.op, node) ? join(b, std::move(joined), node) : nullptr;
}

}  // namespace

void fuse_bottlenecks(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    static const Pattern earlier = pattern::op<Op>().used_once();
    static const Pattern stage = pattern::op<GemmOp>({earlier, pattern::rest()}) | pattern::op<Pool>({earlier});
    const Match m = stage.match(node.output());
    const Roles roles = m ? roles_of(node) : Roles();
    if (!roles.filters && !roles.projects) return nullptr;
    return (roles.filters ? join_expansion : join_projection)(b, node, m.node(earlier));
  });
}

}  // namespace redpoll::cpu
