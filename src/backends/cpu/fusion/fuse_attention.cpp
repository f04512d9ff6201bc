#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// The x of x * c or x / c, for a constant c that `scale` then takes in. Null for any other value.
Value* unscaled(const Value* value, double& scale) {
  auto factors = match_binary(value, BinaryKind::kMul);
  if (factors && factors->first->constant) std::swap(factors->first, factors->second);
  const auto operands = factors ? factors : match_binary(value, BinaryKind::kDiv);
  const double number = operands ? known_scalar(operands->second).value_or(0) : 0;
  if (!std::isnormal(number) || operands->first->shape() != value->shape()) return nullptr;
  scale = factors ? scale * number : scale / number;
  return operands->first;
}

StridedView dense_view(const Value* value) {
  StridedView view{value->shape(), value->shape(), 0};
  for (int axis = 0; axis < value->rank(); ++axis)
    view.strides[axis] = product(std::span(view.shape).subspan(axis + 1));
  return view;
}

bool differs_in_ones_alone(Shape x, Shape y) {
  std::erase(x, 1);
  std::erase(y, 1);
  return x == y;
}

// Moves `value` back through transposes, slices and squeezes, and through constant factors if `scale` is given.
StridedView trace(Value*& value, double* scale, int depth = 0) {
  constexpr int kMaxDepth = 8;
  const Node* node = value->producer;
  if (node == nullptr || depth == kMaxDepth) return dense_view(value);
  if (Value* inner = scale != nullptr ? unscaled(value, *scale) : nullptr)
    return trace(value = inner, scale, depth + 1);
  const Shape& shape = value->shape();
  const bool is_squeeze = node->as<Reshape>() != nullptr && differs_in_ones_alone(node->inputs[0]->shape(), shape);
  if (!is_squeeze && node->as<Transpose>() == nullptr && node->as<Slice>() == nullptr) return dense_view(value);

  const StridedView whole = trace(value = node->inputs[0], scale, depth + 1);
  if (const auto* op = node->as<Transpose>()) return {shape, permuted(whole.strides, op->permutation), whole.offset};
  StridedView view{shape, {}, whole.offset};
  for (size_t axis = 0, from = 0; axis < shape.size(); ++axis) {
    if (const auto* op = node->as<Slice>()) {
      view.offset = view.offset + op->begin[axis] * whole.strides[axis];
      view.strides.push_back(shape[axis] == 1 ? 0 : op->step[axis] * whole.strides[axis]);
    } else {
      while (shape[axis] != 1 && whole.shape[from] == 1) ++from;
      view.strides.push_back(shape[axis] == 1 ? 0 : whole.strides[from++]);
    }
  }
  return view;
}

// The p of select(p != p, 0, p), or null.
Value* match_nan_to_zero(const Value* value) {
  if (value->made_by<Select>() == nullptr || known_scalar(value->producer->inputs[1]) != 0) return nullptr;
  Value* p = value->producer->inputs[2];
  const auto negation = match_binary(value->producer->inputs[0], BinaryKind::kEqual);
  const bool is_nan = negation && known_scalar(negation->second) == 0 &&
                      match_binary(negation->first, BinaryKind::kEqual) == std::pair(p, p);
  return is_nan && p->users.size() == 3 && !p->is_output && p->shape() == value->shape() ? p : nullptr;
}

// The product behind scores that nothing else needs, or null.
const Node* match_scores(const Value* scores, double& scale) {
  double factor = 1;
  const Value* inner = scores->has_one_use() ? unscaled(scores, factor) : nullptr;
  if (inner != nullptr) scores = inner;
  if (scores->made_by<MatMul>() == nullptr || !scores->has_one_use() || scores->producer->inputs.size() > 2)
    return nullptr;
  scale = factor;
  return scores->producer;
}

Value* fuse(Builder& b, const Node& node) {
  const Value* out = node.output();
  const Value* cleared = match_nan_to_zero(node.inputs[0]);
  const Value* weights = cleared != nullptr ? cleared : node.inputs[0];
  const auto* softmax = weights->made_by<Softmax>();
  if (softmax == nullptr || softmax->logarithmic || softmax->axis != weights->rank() - 1 ||
      !node.inputs[0]->has_one_use())
    return nullptr;

  double scale = 1;
  const Value* scores = weights->producer->inputs[0];
  const Node* first = match_scores(scores, scale);
  Value* mask = nullptr;
  if (auto terms = match_binary(scores, BinaryKind::kAdd); terms && scores->has_one_use()) {
    if (match_scores(terms->first, scale) == nullptr) std::swap(terms->first, terms->second);
    first = match_scores(terms->first, scale);
    mask = terms->second;
  }
  // A constant right operand is better packed once, by a product of its own.
  if (first == nullptr || first->inputs[1]->constant || node.inputs[1]->constant || weights->dim(-1) == 0)
    return nullptr;

  auto op = std::make_shared<FusedAttention>();
  Values inputs{first->inputs[0], first->inputs[1], node.inputs[1]};
  double query_scale = 1;
  op->operands = {trace(inputs[0], &query_scale), trace(inputs[1], &scale), trace(inputs[2], nullptr)};
  if (op->operands[0].strides.back() != 1) {
    op->operands[0] = dense_view(inputs[0] = first->inputs[0]);
    query_scale = 1;
  }
  op->scale = static_cast<float>(scale * query_scale);
  op->clears_nan = cleared != nullptr;
  op->result = identity_permutation(out->rank());
  if (mask != nullptr) inputs.push_back(mask);
  b.set_origin(first->origin);
  return add_fused(b, std::move(op), inputs, out);
}

}  // namespace

void fuse_attention(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return node.as<MatMul>() != nullptr && node.inputs.size() == 2 && is_float32(node.output()) ? fuse(b, node)
                                                                                                : nullptr;
  });
}

}  // namespace redpoll::cpu
