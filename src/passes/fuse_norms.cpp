#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

struct Mean {
  Value* of;
  int first_axis;
};

// A mean over all axes from some axis on.
std::optional<Mean> match_row_mean(const Value* value) {
  const auto* op = value->made_by<Reduce>();
  if (op == nullptr || op->kind != ReduceKind::kMean) return std::nullopt;
  Value* x = value->producer->inputs[0];
  int first = 0;
  while (!op->axes[first]) ++first;
  for (int axis = first; axis < x->rank(); ++axis) {
    if (value->dim(axis) != 1) return std::nullopt;
  }
  return Mean{x, first};
}

// The x of x - mean(x), or null.
Value* match_centered(const Value* value, int first_axis) {
  const auto difference = match_binary(value, BinaryKind::kSub);
  const auto mean = difference ? match_row_mean(difference->second) : std::nullopt;
  return mean && mean->of == difference->first && mean->first_axis == first_axis ? mean->of : nullptr;
}

// numerator / sqrt(mean(d * d) + epsilon), where d is the numerator or a second copy of it.
Value* fuse(Builder& b, Value* numerator, const Value* deviation) {
  const Value* radicand = match_unary(deviation, UnaryKind::kSqrt);
  auto sum = radicand != nullptr ? match_binary(radicand, BinaryKind::kAdd) : std::nullopt;
  if (!sum) return nullptr;
  if (sum->first->constant) std::swap(sum->first, sum->second);
  const std::optional<double> epsilon = known_scalar(sum->second);
  const auto variance = match_row_mean(sum->first);
  const auto square = variance ? match_binary(variance->of, BinaryKind::kMul) : std::nullopt;
  if (!epsilon || static_cast<float>(*epsilon) != *epsilon || !square || square->first != square->second)
    return nullptr;

  const int axis = variance->first_axis;
  Value* x = match_centered(numerator, axis);
  const bool centered = x != nullptr && x == match_centered(square->first, axis);
  if (!centered && square->first != numerator) return nullptr;
  return norm(b, centered ? x : numerator, axis, static_cast<float>(*epsilon), centered);
}

// The y of 1 / y, or null.
const Value* match_reciprocal(const Value* value) {
  const auto quotient = match_binary(value, BinaryKind::kDiv);
  return quotient && known_scalar(quotient->first) == 1 ? quotient->second : match_unary(value, UnaryKind::kReciprocal);
}

}  // namespace

void fuse_norms(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const Value* out = node.output();
    if (!is_full_float(out)) return nullptr;
    const auto attempt = [&](Value* numerator, const Value* deviation) {
      return deviation != nullptr && numerator->shape() == out->shape() ? fuse(b, numerator, deviation) : nullptr;
    };
    if (const auto quotient = match_binary(out, BinaryKind::kDiv)) return attempt(quotient->first, quotient->second);
    const auto factors = match_binary(out, BinaryKind::kMul);
    if (!factors) return nullptr;
    Value* fused = attempt(factors->first, match_reciprocal(factors->second));
    return fused != nullptr ? fused : attempt(factors->second, match_reciprocal(factors->first));
  });
}

}  // namespace redpoll
