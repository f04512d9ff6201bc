// Each rule is local. Dequantize nodes move towards the outputs, through products and pools, until what is left of
// them is a multiplication that the next Quantize node takes in.
#include <cmath>

#include "ops/core/conv.hpp"
#include "ops/core/look_up.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

Value* same_op(Builder& b, const Node& node, const Values& operands, DType dtype) {
  return b.add(std::static_pointer_cast<const Operator>(node.op), operands, dtype, node.output()->shape());
}

// The parameter as a scalar, or as a vector if it varies along this axis alone. Otherwise null.
Value* per_column(Builder& b, Value* parameter, const Value* weights, int64_t axis) {
  parameter = shrink(b, parameter);
  if (parameter->rank() == 0) return parameter;
  parameter = raise_rank(b, parameter, weights->rank());
  return product(parameter->shape()) == parameter->dim(axis) ? reshape(b, parameter, {parameter->dim(axis)}) : nullptr;
}

// A bias that is stored in units of the sums, as the integers that it is. Otherwise null.
Value* integer_bias(Builder& b, const Value* bias, const Value* unit, const Value* sums) {
  const auto stored = match_stored(bias);
  if (!stored || !stored->integers->constant || !stored->scale->constant || !unit->constant) return nullptr;
  if (bias->shape() != Shape{sums->dim(-1)} || known_scalar(shrink(b, stored->zero)) != 0) return nullptr;
  const auto own = TensorRef(*stored->scale->constant).to_vector<double>();
  const auto wanted = TensorRef(*unit->constant).to_vector<double>();
  if (own.empty() || wanted.empty()) return nullptr;
  for (size_t i = 0; i < std::max(own.size(), wanted.size()); ++i) {
    if (!(std::abs(own[std::min(i, own.size() - 1)] / wanted[std::min(i, wanted.size() - 1)] - 1) < 1e-6))
      return nullptr;
  }
  return bits_of(stored->integers->dtype()) <= bits_of(sums->dtype()) ? cast(b, stored->integers, sums->dtype())
                                                                      : nullptr;
}

// cast(sums) * unit, where the sums are a product of integers that has no bias yet.
struct ScaledSums {
  Value* add_bias(Builder& b, const Match& m, const Value* bias) const {
    Value* integers = integer_bias(b, bias, m[unit], m[sums]);
    if (integers == nullptr) return nullptr;
    b.set_origin(m.node(sums).origin);
    return mul(b, cast(b, same_op(b, m.node(sums), {m[x], m[w], integers}, m[sums]->dtype()), DType::kFloat32),
               m[unit]);
  }

  Pattern x, w, unit;
  Pattern sums = (pattern::op<Conv>({x, w}) | pattern::op<MatMul>({x, w})).where([](const Value* value) {
    return is_integer(value->dtype());
  });
  Pattern whole = pattern::op<Cast>({sums}) * unit;
};

Value* fold_bias(Builder& b, const Value* sum) {
  static const ScaledSums scaled;
  static const Pattern bias, biased = scaled.whole.used_once() + bias;
  return biased.apply(sum, [&](const Match& m) { return scaled.add_bias(b, m, m[bias]); });
}

// Bytes that are stored with a row for each column of an integer product. That is the order in which they are packed,
// so the transposition is left to the backend.
bool is_turned_matrix(const Value* weights) {
  if (weights->made_by<Transpose>() == nullptr || weights->rank() != 2 || !weights->has_one_use()) return false;
  const Node& user = *weights->users[0];
  if (user.as<MatMul>() == nullptr || weights->dim(0) == 1 || weights->dim(1) == 1) return false;
  const auto x = match_stored(user.inputs[0]);
  const auto w = match_stored(weights->producer->inputs[0]);
  return x && x->is_uniform() && is_byte(x->integers) && w && w->integers->constant && is_byte(w->integers) &&
         w->scale != nullptr && w->scale->constant && w->zero->constant && product(w->zero->shape()) == 1 &&
         (w->scale->rank() == 0 || w->scale->dim(-1) == 1);
}

Value* fold_product(Builder& b, const Node& node) {
  const bool is_conv = node.as<Conv>() != nullptr;
  const auto x = match_stored(node.inputs[0]);
  const bool is_turned = is_turned_matrix(node.inputs[1]);
  const auto w = match_stored(is_turned ? node.inputs[1]->producer->inputs[0] : node.inputs[1]);
  if (!x || !w || x->scale == nullptr || product(x->scale->shape()) != 1 || product(x->zero->shape()) != 1)
    return nullptr;
  // Integer kernels take bytes, and symmetric int16 with symmetric weights. The rest is far faster in float32.
  const bool is_symmetric_int16 =
      x->integers->dtype() == DType::kInt16 && known_scalar(x->zero) == 0 && known_scalar(shrink(b, w->zero)) == 0;
  if ((bits_of(x->integers->dtype()) > 8 && !is_symmetric_int16) || bits_of(w->integers->dtype()) > 8) return nullptr;
  Value* weight_scale = per_column(b, w->scale, w->integers, is_conv || is_turned ? 0 : -1);
  if (weight_scale == nullptr) return nullptr;

  // The sums must not wrap, whatever the inputs.
  const Dim depth = is_conv ? product(std::span(w->integers->shape()).subspan(1)) : node.inputs[1]->dim(-2);
  const int64_t safe_depth =
      int64_t{1} << std::max(31 - bits_of(x->integers->dtype()) - bits_of(w->integers->dtype()), 0);
  const DType dtype = depth.upper() <= safe_depth && is_byte(x->integers) ? DType::kInt32 : DType::kInt64;
  Value* weights = centered(b, w->integers, w->zero, dtype);
  Value* sums = same_op(
      b, node, {centered(b, x->integers, x->zero, dtype), is_turned ? transpose_matrices(b, weights) : weights}, dtype);
  Value* scaled = mul(b, cast(b, sums, DType::kFloat32), mul(b, reshape(b, x->scale, {}), weight_scale));
  if (node.inputs.size() == 2) return scaled;
  static const ScaledSums unbiased;
  Value* biased = unbiased.whole.apply(scaled, [&](const Match& m) { return unbiased.add_bias(b, m, node.inputs[2]); });
  return biased != nullptr ? biased : add(b, scaled, node.inputs[2]);
}

// Whole numbers add up exactly in float32, in any order, so the scale is applied after the mean.
Value* fold_mean(Builder& b, const Node& node) {
  const auto x = match_stored(node.inputs[0]);
  if (!x || !x->is_uniform() || known_scalar(x->scale) == 1) return nullptr;
  return mul(b, same_op(b, node, {rebuild(b, {x->integers, x->zero, b.scalar(DType::kFloat32, 1)})}, DType::kFloat32),
             x->scale);
}

Value* fold_softmax(Builder& b, const Node& node) {
  static const Pattern real = stored_pattern(), factor = pattern::scalar();
  static const Pattern softmax =
      pattern::op<Softmax>({real * factor | real}, [](const Softmax& op) { return !op.logarithmic; });
  const Match m = softmax.match(node.output());
  const auto x = m ? match_stored(m[real]) : std::nullopt;
  if (!x || !x->is_uniform() || !is_byte(x->integers)) return nullptr;
  const double scale = known_scalar(x->scale).value_or(0) * (m[factor] != nullptr ? m.number(factor) : 1);
  const bool is_on_rows =
      x->integers->shape() == node.output()->shape() && m.op<Softmax>(softmax).axis == x->integers->rank() - 1;
  return is_on_rows && scale > 0 && std::isfinite(scale) ? softmax_of_bytes(b, x->integers, scale) : nullptr;
}

// Whole numbers, or their mean.
Pattern whole_numbers() {
  const Pattern integers = Pattern().where([](const Value* value) { return is_integer(value->dtype()); });
  return pattern::op<Cast>({integers}) | pattern::op<Pool>({stored_pattern()}) |
         pattern::op<Reduce>({stored_pattern()});
}

// value / scale, with the division done on constants. Null if the value is not made so that it can be.
Value* divided(Builder& b, Value* value, Value* scale, int depth = 0) {
  constexpr int kMaxDepth = 4;
  if (value->constant) return div(b, value, scale);
  if (const auto x = match_stored(value); x && x->scale->constant)
    return rebuild(b, {x->integers, x->zero, div(b, x->scale, scale)});
  if (depth == kMaxDepth || !value->has_one_use()) return nullptr;

  // Only a factor that comes from quantization takes the scale. The rounding of float arithmetic stays as it is.
  static const Pattern x, y;
  static const Pattern scaled = x * (y & stored_pattern()) | (x & whole_numbers()) * (y & pattern::constant());
  static const Pattern terms = (x + y) | (x - y), clamped = pattern::unary(UnaryKind::kClamp, x);
  if (const Match m = scaled.match(value)) {
    Value* factor = divided(b, m[y], scale);
    return factor != nullptr ? mul(b, m[x], factor) : nullptr;
  }
  if (const Match m = terms.match(value)) {
    Value* first = divided(b, m[x], scale, depth + 1);
    Value* second = first != nullptr ? divided(b, m[y], scale, depth + 1) : nullptr;
    return second != nullptr ? binary(b, m.op<Binary>(terms).kind, first, second) : nullptr;
  }
  const Match m = clamped.match(value);
  Value* inner = m ? divided(b, m[x], scale, depth + 1) : nullptr;
  if (inner == nullptr) return nullptr;
  const UnaryFunction& bounds = value->made_by<Unary>()->function;
  const auto divisor = static_cast<float>(known_scalar(scale).value_or(1));
  return unary(b, {UnaryKind::kClamp, bounds.alpha / divisor, bounds.beta / divisor}, inner);
}

// Evaluates an elementwise function of one tensor of bytes for all 256 of them.
struct Tabulation {
  static constexpr int kMaxDepth = 8;

  static bool curves(const Node& node) {
    return node.as<LookUp>() != nullptr ||
           (node.as<Unary>() != nullptr && node.as<Unary>()->function.kind != UnaryKind::kClamp);
  }

  // A quick look, which builds nothing.
  static bool may_curve(const Value* value, int depth = 0) {
    const Node* node = value->producer;
    if (node == nullptr || depth == kMaxDepth || dynamic_cast<const Elementwise*>(node->op.get()) == nullptr)
      return false;
    if (curves(*node)) return true;
    return (depth == 0 || !is_byte(value)) &&
           std::ranges::any_of(node->inputs, [&](const Value* input) { return may_curve(input, depth + 1); });
  }

  Value* of(Value* value, int depth = 0) {
    if (known_scalar(value)) return reshape(b, value, {});
    if (is_byte(value) && depth > 0 && !(joins_tables && value->made_by<LookUp>() != nullptr)) {
      if (source == nullptr) source = value;
      return source == value ? all_bytes(b, value->dtype()) : nullptr;
    }
    const Node* node = value->producer;
    if (node == nullptr || depth == kMaxDepth || dynamic_cast<const Elementwise*>(node->op.get()) == nullptr)
      return nullptr;
    is_curved = is_curved || curves(*node);
    Values operands;
    for (Value* input : node->inputs) {
      if (operands.emplace_back(of(input, depth + 1)) == nullptr) return nullptr;
    }
    const Shape shape = std::ranges::max(operands, {}, &Value::rank)->shape();
    if (node->as<Dequantize>() != nullptr)
      return b.add(std::make_shared<Dequantize>(true), operands, value->dtype(), shape);
    return b.add(std::static_pointer_cast<const Operator>(node->op), operands, value->dtype(), shape);
  }

  Builder& b;
  bool joins_tables;  // Whether an earlier table is a part of the function.
  Value* source = nullptr;
  bool is_curved = false;  // Otherwise vectors are faster than a table, and just as exact.
};

Value* fold_quantize(Builder& b, const Node& node) {
  const Value* out = node.output();
  Value* scale = node.inputs[1];
  Value* zero = node.inputs[2];
  if (!(known_scalar(scale) > 0) || !known_scalar(zero)) return nullptr;
  const auto x = match_stored(node.inputs[0]);
  if (x && x->integers->dtype() == out->dtype() && bits_of(out->dtype()) <= 16 &&
      known_scalar(x->scale) == known_scalar(scale) && known_scalar(x->zero) == known_scalar(zero)) {
    return x->integers;
  }
  for (const bool joins_tables : {true, false}) {
    Tabulation tabulation{b, joins_tables};
    const Value* table = is_byte(out) && Tabulation::may_curve(out) ? tabulation.of(node.output()) : nullptr;
    if (table != nullptr && table->constant && tabulation.is_curved && tabulation.source != nullptr &&
        tabulation.source->shape() == out->shape()) {
      return look_up(b, tabulation.source, table->constant.value());
    }
  }
  // Parts with scales of their own are joined as integers.
  const Value* joined = node.inputs[0];
  if (joined->made_by<Concat>() != nullptr && joined->has_one_use() &&
      std::ranges::any_of(joined->producer->inputs, [](const Value* part) { return match_stored(part).has_value(); })) {
    Values parts = joined->producer->inputs;
    for (Value*& part : parts) {
      part = quantize(b, part, {scale, zero});
      Value* folded = part->made_by<Quantize>() != nullptr ? fold_quantize(b, *part->producer) : nullptr;
      if (folded != nullptr) part = folded;
    }
    return concat(b, parts, joined->made_by<Concat>()->axis);
  }
  // A lone conversion keeps its own rounding, since nothing is gained by another.
  Value* steps = x || known_scalar(scale) == 1 ? nullptr : divided(b, node.inputs[0], reshape(b, scale, {}));
  return steps != nullptr ? quantize(b, steps, {b.scalar(DType::kFloat32, 1), zero}) : nullptr;
}

Value* fold(Builder& b, const Node& node) {
  if (node.inputs.empty() || !node.output()->type.is_ranked_tensor()) return nullptr;
  if (is_turned_matrix(node.output())) return nullptr;
  if (Value* moved = move_before_dequantize(b, node)) return moved;
  if (node.as<Quantize>() != nullptr) return fold_quantize(b, node);
  if (node.output()->dtype() != DType::kFloat32) return nullptr;
  if (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr) return fold_product(b, node);
  if (node.as<Softmax>() != nullptr) return fold_softmax(b, node);
  const auto* reduction = node.as<Reduce>();
  if (node.as<Pool>() != nullptr || (reduction != nullptr && reduction->kind != ReduceKind::kProd))
    return fold_mean(b, node);
  return fold_bias(b, node.output());
}

bool has_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.as<Dequantize>() != nullptr; });
}

}  // namespace

void fold_quantized(Graph& graph, const MemoryBudget& memory) {
  if (!has_quantized(graph)) return;
  rewrite(graph, memory, [](Builder& b, const Node& node) { return fold(b, node); });
}

void settle_quantized(Graph& graph, const MemoryBudget& memory) {
  if (!has_quantized(graph)) return;
  for (const auto pass : {fold_constants, sink_transposes, fold_quantized}) pass(graph, memory);
}

}  // namespace redpoll
