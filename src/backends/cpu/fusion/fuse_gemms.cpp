#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

bool keeps_last_axis(const Permutation& order) { return order.back() == std::ssize(order) - 1; }

// Replaces `operand` with what it is a transpose of, and returns the permutation.
Permutation absorb_transpose(Value*& operand, bool needs_dense_rows) {
  const auto* op = operand->made_by<Transpose>();
  if (op == nullptr || (needs_dense_rows && !keeps_last_axis(op->permutation)))
    return identity_permutation(operand->rank());
  operand = operand->producer->inputs[0];
  return op->permutation;
}

Value* start_product(Builder& b, const Node& node) {
  const Epilogue epilogue{.has_bias = node.inputs.size() > 2};
  if (const auto* conv = node.as<Conv>()) {
    return add_fused(b, std::make_shared<FusedConv>(*conv, epilogue), node.inputs, node.output());
  }
  Values operands = node.inputs;
  auto op = std::make_shared<FusedMatMul>();
  op->left = absorb_transpose(operands[0], true);
  op->right = absorb_transpose(operands[1], false);
  op->result = identity_permutation(node.output()->rank());
  op->epilogue = epilogue;
  return add_fused(b, std::move(op), std::move(operands), node.output());
}

// The epilogue of the product that makes `value`, if nothing else needs the value as it is and more can follow.
const Epilogue* open_epilogue(const Value* value) {
  const auto* conv = value->made_by<FusedConv>();
  const auto* matmul = value->made_by<FusedMatMul>();
  if ((conv == nullptr && matmul == nullptr) || !value->has_one_use()) return nullptr;
  const Epilogue& epilogue = conv != nullptr ? conv->epilogue : matmul->epilogue;
  return epilogue.is_activated() ? nullptr : &epilogue;
}

Value* with_epilogue(Builder& b, const Value* product, const Epilogue& epilogue, Value* residual = nullptr) {
  const Node& node = *product->producer;
  Values operands = node.inputs;
  if (residual != nullptr) operands.push_back(residual);
  b.set_origin(node.origin);
  const auto replace = [&](auto op) {
    op.epilogue = epilogue;
    return add_fused(b, std::make_shared<decltype(op)>(std::move(op)), operands, product);
  };
  return node.as<FusedConv>() != nullptr ? replace(*node.as<FusedConv>()) : replace(*node.as<FusedMatMul>());
}

// One slope for all, or one for each channel.
Value* fuse_slopes(Builder& b, const Value* x, std::span<const float> values) {
  const Epilogue* epilogue = open_epilogue(x);
  const auto* op = x->made_by<FusedConv>();
  if (epilogue == nullptr || op == nullptr || is_depthwise(op->conv, x->producer->inputs[1])) return nullptr;
  Tensor by_column = b.memory().tensor(DType::kFloat32, {x->dim(-1).constant()});
  for (size_t i = 0; i < by_column.size(); ++i) by_column.values<float>()[i] = values[i % values.size()];
  return with_epilogue(b, x, {epilogue->has_bias, epilogue->has_residual, std::nullopt, std::move(by_column)});
}

Value* fuse_prelu(Builder& b, const Value* x, const Value* slopes) {
  if (!slopes->constant || slopes->rank() > x->rank()) return nullptr;
  const std::span<const float> values = slopes->constant->values<float>();
  if (values.size() != 1 && (slopes->dim(-1) != x->dim(-1) || slopes->dim(-1) != std::ssize(values))) return nullptr;
  return fuse_slopes(b, x, values);
}

Value* fuse_activation(Builder& b, const UnaryFunction& function, const Value* x) {
  if (function.kind == UnaryKind::kLeakyRelu) {
    if (Value* fused = fuse_slopes(b, x, {&function.alpha, 1})) return fused;
  }
  const Epilogue* epilogue = open_epilogue(x);
  if (epilogue == nullptr || !has_kernel(function.kind)) return nullptr;
  return with_epilogue(b, x, {epilogue->has_bias, epilogue->has_residual, function});
}

Value* fuse_residual(Builder& b, const Value* x, Value* residual) {
  const Epilogue* epilogue = open_epilogue(x);
  if (epilogue == nullptr || epilogue->has_residual || x->shape() != residual->shape()) return nullptr;
  return with_epilogue(b, x, {epilogue->has_bias, true}, residual);
}

// Only a batch of separate products can put its rows anywhere. With one right operand, all rows form one matrix.
Value* fuse_result_transpose(Builder& b, const Node& node, const Permutation& order) {
  const Value* x = node.inputs[0];
  if (!x->has_one_use() || !keeps_last_axis(order)) return nullptr;
  const auto absorb = [&](auto op) {
    op.result = permuted(op.result, order);
    b.set_origin(x->producer->origin);
    return add_fused(b, std::make_shared<decltype(op)>(std::move(op)), x->producer->inputs, node.output());
  };
  const auto* matmul = x->made_by<FusedMatMul>();
  return matmul != nullptr && !matmul->epilogue.has_residual && matmul->right.size() > 2 ? absorb(*matmul) : nullptr;
}

}  // namespace

void fuse_gemms(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (!is_float32(node.output())) return nullptr;
    if (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr) return start_product(b, node);
    if (const auto* op = node.as<Unary>()) return fuse_activation(b, op->function, node.inputs[0]);
    if (const auto* op = node.as<Transpose>()) return fuse_result_transpose(b, node, op->permutation);
    if (const auto operands = match_binary(node.output(), BinaryKind::kPRelu))
      return fuse_prelu(b, operands->first, operands->second);
    const auto sum = match_binary(node.output(), BinaryKind::kAdd);
    if (!sum) return nullptr;
    Value* fused = fuse_residual(b, sum->first, sum->second);
    return fused != nullptr ? fused : fuse_residual(b, sum->second, sum->first);
  });
}

}  // namespace redpoll::cpu
