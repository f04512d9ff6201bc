// The kernels of attention, the rotary embedding, the cache and concatenation take strides, so the data movement around
// them is free.
#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/reshape.hpp"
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

struct Traced {
  Value* source;
  StridedView view;
};

Traced whole_view(Value* value) {
  StridedView view{value->shape(), value->shape(), 0};
  for (int axis = 0; axis < value->rank(); ++axis)
    view.strides[axis] = product(std::span(view.shape).subspan(axis + 1));
  return {value, view};
}

// A reshape has strides if it only splits axes, and adds or drops those of extent 1.
std::optional<StridedView> reshaped_view(const StridedView& from, const Shape& shape) {
  StridedView view{shape, Shape(shape.size(), 0), from.offset};
  size_t next = shape.size();
  for (size_t axis = from.shape.size(); axis-- > 0;) {
    for (Dim covered = 1; covered != from.shape[axis]; covered = covered * shape[next]) {
      if (next-- == 0) return std::nullopt;
      view.strides[next] = covered * from.strides[axis];
    }
  }
  return product(std::span(shape).first(next)) == 1 ? std::optional(view) : std::nullopt;
}

// The view that is the node's result, given that of its operand.
std::optional<StridedView> moved_view(const Node& node, const StridedView& from) {
  const Shape& shape = node.output()->shape();
  if (node.as<Reshape>() != nullptr) return reshaped_view(from, shape);
  if (const auto* op = node.as<Transpose>()) return {{shape, permuted(from.strides, op->permutation), from.offset}};
  StridedView view{shape, Shape(shape.size(), 0), from.offset};
  const size_t added = shape.size() - from.shape.size();
  for (size_t axis = 0; axis < from.shape.size(); ++axis) {
    const Dim& stride = from.strides[axis];
    if (const auto* op = node.as<Slice>()) {
      view.offset = view.offset + op->begin[axis] * stride;
      view.strides[axis] = shape[axis] == 1 ? 0 : op->step[axis] * stride;
    } else {
      const bool stays = from.shape[axis] == shape[added + axis];
      view.strides[added + axis] = stays ? stride : select(equal(from.shape[axis], 1), 0, stride);
    }
  }
  return view;
}

bool meets(const StridedView& view, ViewNeed need) {
  if (need == ViewNeed::kNothing || view.shape.empty() || view.shape.back() == 1) return true;
  return view.strides.back() == 1 || (need == ViewNeed::kDenseOrConstantRows && view.strides.back() == 0);
}

// Follows `value` back through as much data movement as the kernel can do without.
Traced trace_view(Value* value, ViewNeed need, bool passes_shared = true) {
  using pattern::op;
  constexpr size_t kMaxMoves = 8;
  static const Pattern movement = op<Transpose>() | op<Slice>() | op<Reshape>() | op<Broadcast>();
  Values path{value};
  while (need != ViewNeed::kWhole && path.size() <= kMaxMoves && movement.match(path.back()) &&
         (passes_shared || path.back()->has_one_use()))
    path.push_back(path.back()->producer->inputs[0]);
  for (; path.size() > 1; path.pop_back()) {
    std::optional<StridedView> view = whole_view(path.back()).view;
    for (size_t i = path.size() - 1; view && i-- > 0;) view = moved_view(*path[i]->producer, *view);
    if (view && meets(*view, need)) return {path.back(), *view};
  }
  return whole_view(value);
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
    Traced traced = trace_view(node.inputs[i], need_of(op->op, i));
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
      Traced traced = trace_view(part, ViewNeed::kNothing, false);
      sources.push_back(traced.source);
      op->views.push_back(std::move(traced.view));
    }
    return sources != node.inputs ? b.add_unfolded(std::move(op), sources, node.output_types()).output() : nullptr;
  });
}

}  // namespace redpoll::cpu
