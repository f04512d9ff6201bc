// The kernels of attention, the rotary embedding, the cache and concatenation take strides, so the data movement around
// them is free.
#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/rotary.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// What a kernel needs of an operand's strides.
enum class ViewNeed {
  kNothing,
  kDenseRows,
  kDenseOrConstantRows,
  kWhole,  // It is read as the tensor that it is.
};

bool meets(const StridedView& view, ViewNeed need) {
  if (need == ViewNeed::kNothing || view.shape.empty() || view.shape.back() == 1) return true;
  return view.strides.back() == 1 || (need == ViewNeed::kDenseOrConstantRows && view.strides.back() == 0);
}

// Follows `value` back through as much data movement as the kernel can do without.
Traced trace_for(Value* value, ViewNeed need, bool passes_shared = true) {
  return trace_view(
      value, [&](const Value* moved) { return need != ViewNeed::kWhole && (passes_shared || moved->has_one_use()); },
      [&](const StridedView& view) { return meets(view, need); });
}

ViewNeed need_of(const Attention& op, size_t input) {
  if (input == op.offsets || input == op.lengths) return ViewNeed::kWhole;
  if (input == Attention::kKeys || input == Attention::kValues) return ViewNeed::kNothing;
  return input == Attention::kQueries ? ViewNeed::kDenseRows : ViewNeed::kDenseOrConstantRows;
}

ViewNeed need_of(const CachedAttention& /*op*/, size_t input) {
  return input <= Attention::kValues ? ViewNeed::kDenseRows : ViewNeed::kDenseOrConstantRows;
}

ViewNeed need_of(const Rotary& /*op*/, size_t /*input*/) { return ViewNeed::kDenseRows; }

ViewNeed need_of(const AppendToCache& /*op*/, size_t input) {
  return input == AppendToCache::kTokens ? ViewNeed::kDenseRows : ViewNeed::kWhole;
}

template <class Base>
Value* fold_operands(Builder& b, const Node& node, std::string_view step_name) {
  auto op = std::make_shared<Strided<Base>>(step_name, *node.as<Base>());
  op->result = identity_permutation(node.output()->rank());
  Values sources;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Traced traced = trace_for(node.inputs[i], need_of(op->op, i));
    sources.push_back(traced.source);
    op->views.push_back(std::move(traced.view));
  }
  return b.add_unfolded(std::move(op), std::move(sources), {node.output()->type}).output();
}

bool is_other_float(const Value* x) { return is_float(x->dtype()) && !is_float32(x); }

template <class Base>
Value* fold_result(Builder& b, const Node& node) {
  static const Pattern attended = pattern::op<Strided<Base>>().used_once();
  static const Pattern transposed = pattern::op<Transpose>(
      {attended}, [](const Transpose& op) { return op.permutation.back() == std::ssize(op.permutation) - 1; });
  const Match m = transposed.match(node.output());
  if (!m) return nullptr;
  auto op = std::make_shared<Strided<Base>>(m.op<Strided<Base>>(attended));
  op->result = permuted(op->result, m.op<Transpose>(transposed).permutation);
  b.set_origin(m.node(attended).origin);
  return b.add_unfolded(std::move(op), m.node(attended).inputs, {node.output()->type}).output();
}

}  // namespace

void fold_views(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (node.as<AppendToCache>() != nullptr) return fold_operands<AppendToCache>(b, node, "AppendToCache");
    if (std::ranges::any_of(node.inputs, is_other_float)) return nullptr;
    if (node.as<Attention>() != nullptr) return fold_operands<Attention>(b, node, "FusedAttention");
    if (node.as<CachedAttention>() != nullptr) return fold_operands<CachedAttention>(b, node, "CachedAttention");
    if (node.as<Rotary>() != nullptr) return fold_operands<Rotary>(b, node, "Rotary");
    Value* folded = fold_result<Attention>(b, node);
    return folded != nullptr ? folded : fold_result<CachedAttention>(b, node);
  });
}

void fold_concat_views(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (node.as<Concat>() == nullptr) return nullptr;
    auto op = std::make_shared<Strided<Concat>>("Concat", *node.as<Concat>());
    Values sources;
    for (Value* part : node.inputs) {
      Traced traced = trace_for(part, ViewNeed::kNothing, false);
      sources.push_back(traced.source);
      op->views.push_back(std::move(traced.view));
    }
    return sources != node.inputs ? b.add_unfolded(std::move(op), sources, node.output_types()).output() : nullptr;
  });
}

}  // namespace redpoll::cpu
