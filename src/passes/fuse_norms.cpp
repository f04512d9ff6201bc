#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

int first_reduced_axis(const Value* reduced) {
  int axis = 0;
  while (!reduced->made_by<Reduce>()->axes[axis]) ++axis;
  return axis;
}

// A mean over all axes from some axis on.
Pattern row_mean(const Pattern& x) {
  return pattern::op<Reduce>({x}, [](const Reduce& op) { return op.kind == ReduceKind::kMean; })
      .where(
          [](const Value* mean) { return product(std::span(mean->shape()).subspan(first_reduced_axis(mean))) == 1; });
}

// Layer norm if `centered`, otherwise root-mean-square norm.
struct SpeltOutNorm {
  explicit SpeltOutNorm(bool is_centered) : centered(is_centered) {}

  Value* fuse(Builder& b, const Value* out) const {
    return whole.apply(out, [&](const Match& m) -> Value* {
      const int axis = first_reduced_axis(m[variance]);
      if (centered && (first_reduced_axis(m[mean]) != axis || first_reduced_axis(m[second_mean]) != axis))
        return nullptr;
      const auto rounded = static_cast<float>(m.number(epsilon));
      if (rounded != m.number(epsilon) || m[x]->shape() != out->shape()) return nullptr;
      return norm(b, m[x], axis, rounded, centered);
    });
  }

  bool centered;
  Pattern x;
  Pattern epsilon = pattern::scalar();
  // Some exporters center x once for the numerator and again for the variance.
  Pattern mean = row_mean(x);
  Pattern second_mean = row_mean(x);
  Pattern numerator = centered ? x - mean : x;
  Pattern d = centered ? x - second_mean : x;
  Pattern variance = row_mean(d * d);
  Pattern deviation = pattern::unary(UnaryKind::kSqrt, variance + epsilon);
  Pattern whole =
      numerator / deviation | numerator * (1 / deviation | pattern::unary(UnaryKind::kReciprocal, deviation));
};

Pattern along_one_axis(ReduceKind kind, const Pattern& x) {
  return pattern::op<Reduce>({x}, [kind](const Reduce& op) { return op.kind == kind && op.axes.count() == 1; });
}

Value* fuse_softmax(Builder& b, const Value* out) {
  static const Pattern x, highest = along_one_axis(ReduceKind::kMax, x), shifted = x - highest;
  static const Pattern weights = pattern::unary(UnaryKind::kExp, shifted);
  static const Pattern sum = along_one_axis(ReduceKind::kSum, weights),
                       logarithm = pattern::unary(UnaryKind::kLog, sum);
  static const Pattern whole = weights / sum | (shifted - logarithm);
  return whole.apply(out, [&](const Match& m) -> Value* {
    const int axis = first_reduced_axis(m[sum]);
    return first_reduced_axis(m[highest]) == axis ? softmax(b, m[x], axis, m[logarithm] != nullptr) : nullptr;
  });
}

}  // namespace

void fuse_norms(Graph& graph, const MemoryBudget& memory) {
  static const SpeltOutNorm layer_norm(true), rms_norm(false);
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (!is_full_float(node.output())) return nullptr;
    Value* fused = layer_norm.fuse(b, node.output());
    if (fused == nullptr) fused = rms_norm.fuse(b, node.output());
    return fused != nullptr ? fused : fuse_softmax(b, node.output());
  });
}

}  // namespace redpoll
