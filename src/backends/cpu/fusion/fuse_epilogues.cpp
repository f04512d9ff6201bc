// A GEMM takes in the steps after it one at a time.
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/pattern.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

using Kind = EpilogueStep::Kind;

// After the tile, an operand by column takes a call for each row. Shorter rows are better left to a Chain.
constexpr int64_t kMinLaterColumns = 32;

const GemmOp& gemm_behind(const Value* value) { return static_cast<const GemmOp&>(*value->producer->op); }

Epilogue::Stages stages_of(const Value* gemm) {
  if (gemm->made_by<QuantizedGemm>() != nullptr) return stages::kIntegerTile;
  const auto* op = gemm->made_by<FusedConv>();
  if (op != nullptr && is_depthwise(op->conv, gemm->producer->inputs[1])) return stages::kDepthwise;
  return stages::kFloatTile;
}

bool fits_tile(const Value* gemm, Kind kind) {
  Epilogue longer = gemm_behind(gemm).epilogue;
  longer.steps.push_back({kind});
  return longer.fits(stages_of(gemm));
}

// The GEMM with one more step, which makes a value like `result`.
Value* append(Builder& b, const Value* gemm, EpilogueStep step, Value* operand, const Value* result) {
  const std::shared_ptr<GemmOp> op = gemm_behind(gemm).copy();
  Values inputs = gemm->producer->inputs;
  if (operand != nullptr) {
    step.operand = inputs.size();
    inputs.push_back(operand);
  }
  op->epilogue.steps.push_back(step);
  b.set_origin(gemm->producer->origin);
  return add_fused(b, op, std::move(inputs), result);
}

// The tiles of floats read a whole row of their operands.
Value* operand_by_column(Builder& b, const Value* gemm, Kind kind, Value* vector) {
  if (vector == nullptr || vector->rank() == 1 || kind == Kind::kScale || gemm->made_by<QuantizedGemm>() != nullptr)
    return vector;
  return vector->constant && gemm->dim(-1).is_constant() ? broadcast_to(b, vector, {gemm->dim(-1)}) : nullptr;
}

// `result` is the GEMM's as the step sees it.
Value* append_operand(Builder& b, const Value* gemm, const Value* result, Value* operand, Kind by_column,
                      std::optional<Kind> whole) {
  Value* vector = operand_by_column(b, gemm, by_column, along_only(b, operand, result, -1));
  if (vector != nullptr && fits_tile(gemm, by_column)) return append(b, gemm, {by_column}, vector, gemm);
  if (whole && operand->shape() == result->shape())
    return append(b, gemm, {*whole}, reshape(b, operand, gemm->shape()), gemm);
  const bool is_worthwhile = vector != nullptr && (vector->rank() == 0 || gemm->dim(-1).lower() >= kMinLaterColumns);
  return is_worthwhile ? append(b, gemm, {by_column}, vector, gemm) : nullptr;
}

// Integers add in any order, so two biases are one.
Value* add_to_sums(Builder& b, const Value* gemm, Value* operand) {
  Value* bias = along_only(b, operand, gemm, -1);
  const std::vector<EpilogueStep>& steps = gemm_behind(gemm).epilogue.steps;
  if (bias == nullptr) return nullptr;
  if (steps.empty()) return append(b, gemm, {Kind::kBias}, bias, gemm);
  Values inputs = gemm->producer->inputs;
  inputs[steps[0].operand] = add(b, inputs[steps[0].operand], bias);
  b.set_origin(gemm->producer->origin);
  return add_fused(b, gemm->producer->op, inputs, gemm);
}

Value* append_function(Builder& b, const Value* gemm, const UnaryFunction& function) {
  if (function.kind == UnaryKind::kLeakyRelu && fits_tile(gemm, Kind::kPRelu) && gemm->dim(-1).is_constant())
    return append(b, gemm, {Kind::kPRelu}, filled(b, DType::kFloat32, {gemm->dim(-1)}, function.alpha), gemm);
  const Kind kind = function.kind == UnaryKind::kClamp ? Kind::kClamp : Kind::kActivation;
  return append(b, gemm, {.kind = kind, .function = function}, nullptr, gemm);
}

Bounds limits_of(DType dtype, std::int32_t zero) {
  return {static_cast<float>(lowest_integer(dtype) - zero),
          static_cast<float>(static_cast<int64_t>(highest_integer(dtype)) - zero)};
}

class EpiloguePatterns {
 public:
  Value* fuse(Builder& b, const Node& node) const {
    const Value* out = node.output();
    const auto fuse_float_step = [&](const Match& m) {
      Value* fused = append_float_step(b, m);
      return fused != nullptr ? reshape(b, fused, out->shape()) : nullptr;
    };
    if (Value* fused = float_step_.apply(out, fuse_float_step)) return fused;
    if (const Match m = integer_sum_.match(out)) return add_to_sums(b, m[gemm_], m[operand_]);
    if (const Match m = to_float_.match(out)) return append(b, m[gemm_], {Kind::kToFloat}, nullptr, out);
    if (const Match m = requantized_.match(out); m && fits_tile(m[gemm_], Kind::kRequantize)) {
      const auto zero = static_cast<std::int32_t>(m.number(zero_));
      return append(b, m[gemm_],
                    {.kind = Kind::kRequantize, .zero_point = zero, .limits = limits_of(out->dtype(), zero)}, nullptr,
                    out);
    }
    return quantized_sum_.apply(out, [&](const Match& m) { return append_addition(b, m, out); });
  }

  std::string_view why_not(const Node& node) const {
    const Match m = float_step_.match(node.output());
    return m ? "its other operand has neither the product's shape nor one element for each of enough columns" : m.why();
  }

 private:
  static Pattern of_type(const Pattern& part, DType dtype) {
    return part.where([dtype](const Value* x) { return x->type.is_ranked_tensor() && x->dtype() == dtype; });
  }

  // The same shape as the GEMM's result: the operand is not what decides it.
  Pattern unbroadcast(const Pattern& step) const {
    return step.where([step, result = result_](const Match& m) { return m[step]->shape() == m[result]->shape(); },
                      "it may broadcast the result of the product before it");
  }

  Value* append_float_step(Builder& b, const Match& m) const {
    const Value* gemm = m[gemm_];
    if (m[function_] != nullptr) return append_function(b, gemm, m.op<Unary>(function_).function);
    if (m[product_] != nullptr) return append_operand(b, gemm, m[result_], m[operand_], Kind::kScale, Kind::kMultiply);
    if (m[sum_] != nullptr) return append_operand(b, gemm, m[result_], m[operand_], Kind::kBias, Kind::kResidual);
    return append_operand(b, gemm, m[result_], m[operand_], Kind::kPRelu, std::nullopt);
  }

  Value* append_addition(Builder& b, const Match& m, const Value* out) const {
    const Value* gemm = m[gemm_];
    if (gemm->dtype() != out->dtype() || !is_byte(out) || !is_byte(m[operand_]) || gemm->shape() != out->shape() ||
        m[operand_]->shape() != out->shape() || !(m.number(own_scale_) > 0 && m.number(other_scale_) > 0) ||
        !fits_tile(gemm, Kind::kAddQuantized) || m.number(own_zero_) != gemm_behind(gemm).epilogue.zero_point())
      return nullptr;
    const UnaryFunction* clamp = m[clamped_] != nullptr ? &m.op<Unary>(clamped_).function : nullptr;
    const auto zero = static_cast<std::int32_t>(m.number(zero_));
    const Addition addition{
        static_cast<float>(m.number(own_scale_)), m[operand_]->dtype(),
        static_cast<std::int32_t>(m.number(other_zero_)), static_cast<float>(m.number(other_scale_)),
        within(clamp != nullptr ? Bounds{clamp->alpha, clamp->beta} : Bounds{}, limits_of(out->dtype(), zero))};
    return append(b, gemm, {.kind = Kind::kAddQuantized, .zero_point = zero, .addition = addition}, m[operand_], out);
  }

  const Pattern operand_;
  const Pattern gemm_ = pattern::op<GemmOp>()
                            .where([](const Value* x) { return !x->is_output; },
                                   "the result of the product before it is an output of the model")
                            .used_once("other steps read the result of the product before it");

  // Converters flatten the rows of a product's operand, and restore them after it.
  const Pattern result_ = gemm_ | pattern::op<Reshape>({gemm_}).used_once().where([](const Value* x) {
    return x->rank() > 0 && x->dim(-1) == x->producer->inputs[0]->dim(-1);
  });

  const Pattern function_ = pattern::op<Unary>({result_});
  const Pattern sum_ = result_ + operand_;
  const Pattern product_ = result_ * operand_;
  const Pattern float_step_ = unbroadcast(
      of_type(function_ | sum_ | product_ | pattern::binary(BinaryKind::kPRelu, result_, operand_), DType::kFloat32));

  const Pattern integer_sum_ = unbroadcast(of_type((result_ & gemm_) + operand_, DType::kInt32));

  // Sums that were widened to int64 are the same numbers as before.
  const Pattern sums_ = of_type(gemm_, DType::kInt32);
  const Pattern to_float_ = of_type(
      pattern::op<Cast>({of_type(pattern::op<Cast>({sums_}), DType::kInt64).used_once() | sums_}), DType::kFloat32);

  // These two are as fold_quantized leaves them.
  const Pattern zero_ = pattern::scalar();
  const Pattern one_ = pattern::scalar().where([](const Value* x) { return known_scalar(x) == 1; });
  const Pattern requantized_ =
      pattern::op<Quantize>({gemm_, one_, zero_}).where([](const Value* x) { return fits_float32(x->dtype()); });

  const Pattern own_zero_ = pattern::scalar(), own_scale_ = pattern::scalar();
  const Pattern other_zero_ = pattern::scalar(), other_scale_ = pattern::scalar();
  const Pattern real_sum_ = (pattern::op<Dequantize>({gemm_, own_zero_, own_scale_}).used_once() +
                             pattern::op<Dequantize>({operand_, other_zero_, other_scale_}))
                                .used_once();
  const Pattern clamped_ = pattern::unary(UnaryKind::kClamp, real_sum_).used_once();
  const Pattern quantized_sum_ = pattern::op<Quantize>({clamped_ | real_sum_, one_, zero_});
};

const EpiloguePatterns& epilogue_patterns() {
  static const EpiloguePatterns patterns;
  return patterns;
}

// Only a batch of separate products can put its rows anywhere. With one right operand, all rows form one matrix.
Value* fuse_result_transpose(Builder& b, const Node& node) {
  static const Pattern batch = pattern::op<FusedMatMul>({pattern::rest()}, [](const FusedMatMul& op) {
                                 return !op.epilogue.has_whole_operand() && op.right.size() > 2;
                               }).used_once();
  static const Pattern transposed =
      pattern::op<Transpose>({batch}, [](const Transpose& op) { return keeps_last_axis(op.permutation); });
  const Match m = transposed.match(node.output());
  if (!m) return nullptr;
  auto op = std::make_shared<FusedMatMul>(m.op<FusedMatMul>(batch));
  op->result = permuted(op->result, m.op<Transpose>(transposed).permutation);
  b.set_origin(m.node(batch).origin);
  return add_fused(b, std::move(op), m.node(batch).inputs, node.output());
}

}  // namespace

void fuse_epilogues(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    return node.as<Transpose>() != nullptr ? fuse_result_transpose(b, node) : epilogue_patterns().fuse(b, node);
  });
  for (Node& node : graph.nodes()) {
    if (node.outputs.size() == 1 && node.note.empty()) node.note = epilogue_patterns().why_not(node);
  }
}

}  // namespace redpoll::cpu
