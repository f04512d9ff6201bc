#include "backends/cpu/depthwise.hpp"
#include "backends/cpu/rewrites.hpp"
#include "ir/usual_size.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// Whether an image is too large to stay in the cache between two steps. If its size is unknown, a network's early
// layers, which have few channels, are taken to be the large ones.
bool is_large(const Value* image) {
  constexpr int64_t kMaxEarlyChannels = 192;
  const std::optional<int64_t> size = usual_value(product(std::span(image->shape()).subspan(1)));
  return size ? *size > l2_cache_bytes() / 2 / kFloatBytes : image->dim(-1).upper() <= kMaxEarlyChannels;
}

// The convolution that makes `value`, if it can be a stage that hands that to the next.
const FusedConv* inner_stage(const Value* value) {
  const auto* op = value->made_by<FusedConv>();
  return op != nullptr && value->has_one_use() && !op->epilogue.has_residual && value->producer->inputs[1]->constant
             ? op
             : nullptr;
}

Value* join(Builder& b, Bottleneck op, const Node& node) {
  const Node& earlier = *node.inputs[0]->producer;
  Values inputs = earlier.inputs;
  inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
  b.set_origin(earlier.origin);
  return add_fused(b, std::make_shared<Bottleneck>(std::move(op)), inputs, node.output());
}

Value* join_expansion(Builder& b, const Node& node, const FusedConv& op) {
  const Value* x = node.inputs[0];
  const FusedConv* expand = inner_stage(x);
  if (expand == nullptr || expand->conv.groups != 1 || op.epilogue.has_residual || !is_large(x)) return nullptr;
  Bottleneck joined;
  joined.expand = *expand;
  joined.depthwise = op;
  joined.expanded = x->shape();
  joined.filtered = node.output()->shape();
  return join(b, std::move(joined), node);
}

Value* join_projection(Builder& b, const Node& node, const FusedConv& op) {
  const Window& window = op.conv.window;
  const Value* x = node.inputs[0];
  const bool is_pointwise = window.size.product() == 1 && window.stride.product() == 1 &&
                            window.pad_begin == Shape(2, 0) && window.pad_end == Shape(2, 0);
  if (!is_pointwise || op.conv.groups != 1 || !x->has_one_use()) return nullptr;
  Bottleneck joined;
  if (const auto* started = x->made_by<Bottleneck>(); started != nullptr && !started->project) {
    joined = *started;
  } else if (const FusedConv* filter = inner_stage(x);
             filter != nullptr && is_depthwise(filter->conv, x->producer->inputs[1]) && is_large(x)) {
    joined.depthwise = *filter;
    joined.expanded = x->producer->inputs[0]->shape();
    joined.filtered = x->shape();
  } else {
    return nullptr;
  }
  joined.project = op;
  return join(b, std::move(joined), node);
}

}  // namespace

void fuse_bottlenecks(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const auto* op = node.as<FusedConv>();
    if (op == nullptr || op->conv.window.rank() != 2 || !node.inputs[1]->constant) return nullptr;
    return (is_depthwise(op->conv, node.inputs[1]) ? join_expansion : join_projection)(b, node, *op);
  });
}

}  // namespace redpoll::cpu
