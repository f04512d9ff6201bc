#include <algorithm>
#include <cmath>

#include "base/mapped_tensor.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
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

Channels channels_of(const Node& node) {
  if (const auto* op = node.as<Norm>()) return {op->axis, 0};
  return {node.output()->rank() - 1, node.as<MatMul>() != nullptr ? node.inputs[kWeights]->rank() - 1 : 0};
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
  const Node& node = *x->producer;
  const Channels channels = channels_of(node);
  Value* vector = per_channel(b, constant, x, channels);
  if (vector == nullptr) return nullptr;

  Values operands = node.inputs;
  if (operands.size() == kWeights) operands.push_back(filled(b, x->dtype(), vector->shape(), 1));
  if (kind == BinaryKind::kAdd || kind == BinaryKind::kSub) {
    if (operands.size() == kBias) operands.push_back(filled(b, x->dtype(), vector->shape(), -0.0));
  } else {
    Value*& weights = operands[kWeights];
    // Scaling weights that nodes or processes share would keep a second copy of them.
    if (!weights->constant || weights->users.size() > 1 || is_mapped(*weights->constant) || !is_safe_scale(constant))
      return nullptr;
    weights = binary(b, kind, weights, along_axis(b, vector, channels.weight_axis, weights->rank()));
  }
  if (operands.size() > kBias) operands[kBias] = binary(b, kind, operands[kBias], vector);
  b.set_origin(node.origin);
  return b.add(std::static_pointer_cast<const Operator>(node.op), operands, x->dtype(), x->shape());
}

}  // namespace

void fold_affine(Graph& graph, const MemoryBudget& memory) {
  using pattern::op;
  static const Pattern x = (op<Conv>() | op<MatMul>() | op<Norm>()).used_once(), c = pattern::constant();
  static const Pattern affine = ((x + c) | (x - c) | (x * c) | (x / c)).where(is_full_float);
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return affine.apply(node.output(),
                        [&](const Match& m) { return fold_into(b, m.op<Binary>(affine).kind, m[x], m[c]); });
  });
}

}  // namespace redpoll
