// The product starts with int32 results, and takes in the steps after it one at a time, in the order of Requantization.
#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

bool is_centered(const Value* value) {
  return value->made_by<Dequantize>() != nullptr && value->producer->inputs.size() == 2;
}

// The operand as a scalar or a vector, if it varies along no axis of `x` but this one. Otherwise null.
Value* along_only(Builder& b, Value* operand, const Value* x, int axis) {
  const Dim count = product(operand->shape());
  if (operand->rank() > x->rank()) return nullptr;
  if (count == 1) return reshape(b, operand, {});
  const int own = x->axis(axis) - (x->rank() - operand->rank());
  return own >= 0 && operand->dim(own) == count && count == x->dim(axis) ? reshape(b, operand, {count}) : nullptr;
}

// Whether int64 sums of 16-bit inputs stay within int32, which constant weights can show.
bool fits_int32(const Node& node, const Value* weights, int axis) {
  const Values& x = node.inputs[0]->producer->inputs;
  if (!weights->constant || known_scalar(node.inputs[1]->producer->inputs[1]) != 0 || known_scalar(x[1]) != 0)
    return false;
  const TensorRef ref(*weights->constant);
  const AxisSplit split(ref.shape, weights->axis(axis));
  std::vector<double> bounds(split.length);
  if (node.inputs.size() > 2) {
    if (!node.inputs[2]->constant) return false;
    for (int64_t i = 0; i < split.length; ++i)
      bounds[i] = std::abs(TensorRef(*node.inputs[2]->constant).get<double>(i));
  }
  for (int64_t i = 0; i < ref.count(); ++i)
    bounds[i / split.inner % split.length] += std::ldexp(std::abs(ref.get<double>(i)), 15);
  return std::ranges::all_of(bounds, [](double bound) { return bound <= INT32_MAX; });
}

Value* start(Builder& b, const Node& node) {
  if (!is_centered(node.inputs[0]) || !is_centered(node.inputs[1])) return nullptr;
  const Values& x = node.inputs[0]->producer->inputs;
  const Values& w = node.inputs[1]->producer->inputs;
  const Value* out = node.output();
  auto op = std::make_shared<QuantizedGemm>();
  if (const auto* conv = node.as<Conv>()) op->conv = *conv;
  const int axis = op->conv ? 0 : -1;
  Value* weights = w[0];
  Value* weight_zero = along_only(b, w[1], weights, axis);
  if (product(x[1]->shape()) != 1 || weight_zero == nullptr || bits_of(weights->dtype()) > 8) return nullptr;
  const bool has_bytes = is_byte(x[0]);
  const bool is_narrow = has_bytes && out->dtype() == DType::kInt32;
  if (!is_narrow && !((has_bytes || x[0]->dtype() == DType::kInt16) && out->dtype() == DType::kInt64 &&
                      fits_int32(node, weights, axis)))
    return nullptr;
  if (bits_of(weights->dtype()) < 8) {
    weights = cast(b, weights, DType::kInt8);
    weight_zero = cast(b, weight_zero, DType::kInt8);
  }
  Value* bias = node.inputs.size() > 2 ? cast(b, node.inputs[2], DType::kInt32) : b.scalar(DType::kInt32, 0);
  Value* sums = b.add_unfolded(std::move(op), {x[0], x[1], weights, weight_zero, bias},
                               {Type::tensor(DType::kInt32, out->shape())})
                    .output();
  return cast(b, sums, out->dtype());
}

// The product that makes `value`, if more can follow and nothing else needs the value as it is.
const Node* open_product(const Value* value, DType dtype) {
  const bool is_open = value->made_by<QuantizedGemm>() != nullptr && value->has_one_use() && value->dtype() == dtype;
  return is_open ? value->producer : nullptr;
}

Value* extend(Builder& b, const Node& product, const Value* result, const Values& more,
              const QuantizedGemm* op = nullptr) {
  Values inputs = product.inputs;
  inputs.insert(inputs.end(), more.begin(), more.end());
  b.set_origin(product.origin);
  return add_fused(b, op != nullptr ? std::make_shared<QuantizedGemm>(*op) : product.op, inputs, result);
}

Value* take_operand(Builder& b, const Node& node, BinaryKind kind, const Value* x, Value* other) {
  const Value* out = node.output();
  const Node* product = open_product(x, out->dtype());
  if (product == nullptr || x->shape() != out->shape() || product->as<QuantizedGemm>()->activation) return nullptr;
  Value* by_column = along_only(b, other, x, -1);
  Values inputs = product->inputs;
  if (out->dtype() == DType::kInt32) {
    if (kind != BinaryKind::kAdd || by_column == nullptr) return nullptr;
    inputs[Input::kBias] = add(b, inputs[Input::kBias], by_column);
  } else if (out->dtype() != DType::kFloat32) {
    return nullptr;
  } else if (kind == BinaryKind::kMul && by_column != nullptr && inputs.size() == Input::kShift &&
             known_scalar(inputs.back()) == 1) {
    inputs.back() = by_column;
  } else if (kind == BinaryKind::kAdd && by_column != nullptr && inputs.size() == Input::kShift) {
    inputs.push_back(by_column);
  } else if (kind == BinaryKind::kAdd && other->shape() == x->shape() && inputs.size() <= Input::kResidual) {
    inputs.resize(Input::kResidual, b.scalar(DType::kFloat32, -0.0));
    inputs.push_back(other);
  } else {
    return nullptr;
  }
  b.set_origin(product->origin);
  return add_fused(b, product->op, inputs, out);
}

Bounds limits_of(DType dtype, std::int32_t zero) {
  return {static_cast<float>(lowest_integer(dtype) - zero),
          static_cast<float>(static_cast<int64_t>(highest_integer(dtype)) - zero)};
}

// quantize(clamp(dequantize(product) + dequantize(other))), as fold_quantized leaves it.
Value* take_addition(Builder& b, const Node& node) {
  const Value* out = node.output();
  const Value* sum = node.inputs[0];
  Bounds bounds;
  if (const Value* unclamped = sum->has_one_use() ? match_unary(sum, UnaryKind::kClamp) : nullptr) {
    bounds = {sum->made_by<Unary>()->function.alpha, sum->made_by<Unary>()->function.beta};
    sum = unclamped;
  }
  const auto terms = sum->has_one_use() ? match_binary(sum, BinaryKind::kAdd) : std::nullopt;
  const std::optional<double> zero = known_scalar(node.inputs[2]);
  if (!terms || !is_byte(out) || !zero || known_scalar(node.inputs[1]) != 1) return nullptr;
  for (const auto& [first, second] : {*terms, std::pair(terms->second, terms->first)}) {
    const std::optional<Stored> own = match_stored(first);
    const std::optional<Stored> other = match_stored(second);
    if (!own || !other || !own->is_uniform() || !other->is_uniform() || !is_byte(other->integers)) return nullptr;
    const Node* product = first->has_one_use() ? open_product(own->integers, out->dtype()) : nullptr;
    if (product == nullptr || first->shape() != out->shape() || second->shape() != out->shape()) continue;
    QuantizedGemm op = *product->as<QuantizedGemm>();
    if (op.addition || known_scalar(own->zero) != op.zero) continue;
    const auto number = [](const Value* constant) { return static_cast<float>(known_scalar(constant).value_or(0)); };
    op.zero = static_cast<std::int32_t>(*zero);
    op.addition = {number(own->scale), other->integers->dtype(), static_cast<std::int32_t>(number(other->zero)),
                   number(other->scale), within(bounds, limits_of(out->dtype(), op.zero))};
    return extend(b, *product, out, {other->integers}, &op);
  }
  return nullptr;
}

Value* take_function(Builder& b, const Node& node) {
  const Node* product = open_product(node.inputs[0], DType::kFloat32);
  if (product == nullptr) return nullptr;
  QuantizedGemm op = *product->as<QuantizedGemm>();
  if (const auto* function = node.as<Unary>()) {
    if (op.activation || !has_kernel(function->function.kind)) return nullptr;
    op.activation = function->function;
  } else {
    const std::optional<double> zero = known_scalar(node.inputs[2]);
    const bool only_rounds = known_scalar(node.inputs[1]) == 1 && zero && has_kernel(node.output()->dtype());
    if (!only_rounds || (op.activation && op.activation->kind != UnaryKind::kClamp)) return nullptr;
    op.zero = static_cast<std::int32_t>(*zero);
    op.limits = limits_of(node.output()->dtype(), op.zero);
  }
  return extend(b, *product, node.output(), {}, &op);
}

Value* take_cast(Builder& b, const Node& node) {
  const Value* sums = node.inputs[0];
  // Sums that `start` widened to int64 are the same numbers as before.
  if (sums->made_by<Cast>() != nullptr && sums->dtype() == DType::kInt64 && sums->has_one_use())
    sums = sums->producer->inputs[0];
  const Node* product = open_product(sums, DType::kInt32);
  return product != nullptr && is_float32(node.output())
             ? extend(b, *product, node.output(), {b.scalar(DType::kFloat32, 1)})
             : nullptr;
}

}  // namespace

void fuse_quantized_gemms(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr) return start(b, node);
    if (node.as<Cast>() != nullptr) return take_cast(b, node);
    if (Value* added = node.as<Quantize>() != nullptr ? take_addition(b, node) : nullptr) return added;
    if (node.as<Unary>() != nullptr || node.as<Quantize>() != nullptr) return take_function(b, node);
    const auto* op = node.as<Binary>();
    if (op == nullptr) return nullptr;
    Value* fused = take_operand(b, node, op->kind, node.inputs[0], node.inputs[1]);
    return fused != nullptr ? fused : take_operand(b, node, op->kind, node.inputs[1], node.inputs[0]);
  });
}

}  // namespace redpoll::cpu
