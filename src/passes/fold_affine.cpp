#include <algorithm>
#include <cmath>

#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

// The operators here all take (x, weights, bias), and have one weight slice and one bias for each channel.
constexpr size_t kWeights = 1;
constexpr size_t kBias = 2;

struct Channels {
  int first_axis;   // They span the output's axes from this one on.
  int weight_axis;  // And this axis of the weights.
};

std::optional<Channels> channels_of(const Node& node) {
  const int last = node.output()->rank() - 1;
  if (node.as<Conv>() != nullptr) return Channels{last, 0};
  if (node.as<MatMul>() != nullptr) return Channels{last, node.inputs[kWeights]->rank() - 1};
  if (const auto* op = node.as<Norm>()) return Channels{op->axis, 0};
  return std::nullopt;
}

// The constant as a vector with one element per channel, or null if it varies along any other axis.
Value* per_channel(Builder& b, Value* constant, const Value* x, const Channels& channels) {
  const Shape row(x->shape().begin() + channels.first_axis, x->shape().end());
  if (!is_constant(row) || constant->rank() > x->rank()) return nullptr;
  constant = raise_rank(b, constant, x->rank());
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (constant->dim(axis) != 1 && (axis < channels.first_axis || constant->dim(axis) != x->dim(axis))) return nullptr;
  }
  return reshape(b, broadcast_to(b, constant, row), {product(row)});
}

// Zeros and infinities would turn a product's own infinities and zeros into other special values than before.
bool is_safe_scale(const Value* scale) {
  return std::ranges::all_of(TensorRef(*scale->constant).to_vector<double>(),
                             [](double x) { return std::isnormal(x); });
}

Value* fold_into(Builder& b, BinaryKind kind, Value* x, Value* constant) {
  if (!constant->constant || x->producer == nullptr || !x->has_one_use()) return nullptr;
  const Node& node = *x->producer;
  const std::optional<Channels> channels = channels_of(node);
  Value* vector = channels ? per_channel(b, constant, x, *channels) : nullptr;
  if (vector == nullptr) return nullptr;

  Values operands = node.inputs;
  if (operands.size() == kWeights) operands.push_back(filled(b, x->dtype(), vector->shape(), 1));
  if (kind == BinaryKind::kAdd || kind == BinaryKind::kSub) {
    if (operands.size() == kBias) operands.push_back(filled(b, x->dtype(), vector->shape(), -0.0));
  } else {
    Value*& weights = operands[kWeights];
    // Scaling shared weights would keep a second copy of them.
    if (!weights->constant || weights->users.size() > 1 || !is_safe_scale(constant)) return nullptr;
    weights = binary(b, kind, weights, along_axis(b, vector, channels->weight_axis, weights->rank()));
  }
  if (operands.size() > kBias) operands[kBias] = binary(b, kind, operands[kBias], vector);
  b.set_origin(node.origin);
  return b.add(std::static_pointer_cast<const Operator>(node.op), operands, x->dtype(), x->shape());
}

}  // namespace

void fold_affine(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const auto* op = node.as<Binary>();
    if (op == nullptr || !is_full_float(node.output())) return nullptr;
    const bool commutes = op->kind == BinaryKind::kAdd || op->kind == BinaryKind::kMul;
    if (commutes && node.inputs[0]->constant) return fold_into(b, op->kind, node.inputs[1], node.inputs[0]);
    if (!commutes && op->kind != BinaryKind::kSub && op->kind != BinaryKind::kDiv) return nullptr;
    return fold_into(b, op->kind, node.inputs[0], node.inputs[1]);
  });
}

}  // namespace redpoll
