#include <cmath>

#include "import/onnx/operators/tables.hpp"
#include "ops/composite/attention.hpp"
#include "ops/core/control.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

Value* apply_mask(Builder& b, Value* scores, Value* mask) {
  // A mask that is too short hides the keys beyond it.
  const bool is_flags = mask->dtype() == DType::kBool;
  mask = raise_rank(b, is_flags ? mask : cast(b, mask, scores->dtype()), 1);
  Shape after(mask->rank(), 0);
  after.back() = max(scores->dim(-1) - mask->dim(-1), 0);
  mask = pad(b, mask, Shape(mask->rank(), 0), after, PadMode::kConstant,
             b.scalar(mask->dtype(), is_flags ? 0 : -INFINITY));
  return is_flags ? mask_scores(b, scores, mask, -INFINITY) : add(b, scores, mask);
}

Values lower_attention(Builder& b, const Operation& n) {
  const bool is_packed = n[0]->rank() == 3;
  const auto heads = [&](size_t input, std::string_view count) {
    return is_packed ? split_heads(b, n[input], n.integer(count)) : n[input];
  };
  const auto with_past = [&](size_t input, size_t past) {
    return n.optional(past) != nullptr ? concat(b, {n[past], heads(input, "kv_num_heads")}, 2)
                                       : heads(input, "kv_num_heads");
  };
  Value* keys = with_past(1, 4);
  Value* values = with_past(2, 5);

  Value* scores =
      attention_scores(b, at_least_float32(b, heads(0, "q_num_heads")), at_least_float32(b, keys), n.real("scale", 0));
  Values stages{scores};
  scores = stages.emplace_back(soft_cap(b, scores, n.real("softcap", 0)));
  if (n.optional(3) != nullptr) scores = apply_mask(b, scores, n[3]);
  if (n.flag("is_causal")) {
    scores = mask_scores(b, scores, causal_mask(b, scores, b.from_dim(n.optional(4) != nullptr ? n[4]->dim(2) : 0)),
                         -INFINITY);
  }
  if (n.optional(6) != nullptr) {
    scores = mask_scores(b, scores, binary(b, BinaryKind::kLess, iota(b, keys->dim(2)), along_axis(b, n[6], 0, 4)),
                         -INFINITY);
  }
  stages.insert(stages.end(), {scores, softmax(b, scores, -1)});
  const int64_t shown = n.integer("qk_matmul_output_mode", 0);
  validate(shown >= 0 && shown < std::ssize(stages), "qk_matmul_output_mode cannot be {}", shown);

  Value* y = weigh_values(b, stages.back(), cast(b, values, scores->dtype()));
  return {cast(b, is_packed ? merge_heads(b, y) : y, n[0]->dtype()), keys, values,
          cast(b, stages[shown], n[0]->dtype())};
}

Values lower_flex_attention(Builder& b, const Operation& n) {
  const DType precision = n.dtype("softmax_precision", at_least_float32(b, n[0])->dtype());
  const auto modified = [&](std::string_view name, Value* x) {
    if (!n.has(name)) return x;
    Values operands = n.captures();
    operands.insert(operands.begin(), x);
    const Values results = n.body(name)(b, operands);
    validate(results.size() == 1, "{} must give one result", name);
    if (!results[0]->type.is_settled()) fail<UnsupportedError>("a {} whose ranks depend on data", name);
    return results[0];
  };
  Value* scores = attention_scores(b, at_least_float32(b, n[0]), at_least_float32(b, n[1]), n.real("scale", 0));
  Value* weights = modified("prob_mod", softmax(b, modified("score_mod", cast(b, scores, precision)), -1));
  return {cast(b, weigh_values(b, weights, cast(b, n[2], precision)), n[0]->dtype())};
}

Values lower_rotary(Builder& b, const Operation& n) {
  const bool is_packed = n[0]->rank() == 3;
  Value* x = is_packed ? split_heads(b, n[0], n.integer("num_heads")) : n[0];
  const Dim pairs = floor_div(n.flag("rotary_embedding_dim") ? n.integer("rotary_embedding_dim") : x->dim(3), 2);
  const auto angles = [&](Value* table) {
    return unsqueeze(b, slice_axis(b, n.optional(3) != nullptr ? gather(b, table, n[3], 0) : table, -1, 0, pairs), {1});
  };
  Value* y = rotary_embedding(b, x, angles(n[1]), angles(n[2]), n.flag("interleaved"));
  return {is_packed ? merge_heads(b, y) : y};
}

// The inputs are the step, a condition, the state, and then with heads: queries, keys, values, decays and rates.
Values linear_attention_step(Builder& b, const Values& inputs, bool corrects) {
  const auto now = [&](size_t i) { return gather(b, inputs[i], reshape(b, inputs[0], {1}), 2); };
  Value* state = mul(b, inputs[2], transpose_matrices(b, now(6)));
  Value* update = corrects ? mul(b, sub(b, now(5), matmul(b, now(4), state)), now(7)) : now(5);
  state = add(b, state, mul(b, transpose_matrices(b, now(4)), update));
  return {inputs[1], state, squeeze(b, weigh_values(b, now(3), state), {2})};
}

Values lower_linear_attention(Builder& b, const Operation& n) {
  const auto [decays, corrects] = n.choice<std::pair<bool, bool>>(
      "update_rule",
      {{"gated_delta", {true, true}}, {"gated", {true, false}}, {"delta", {false, true}}, {"linear", {false, false}}});
  const auto heads = [&](size_t input) {
    return split_heads(b, at_least_float32(b, n[input]), n.integer(input == 0 ? "q_num_heads" : "kv_num_heads"));
  };
  Value* queries = heads(0);
  Value* keys = heads(1);
  Value* values = heads(2);
  const DType dtype = queries->dtype();
  Value* ones = filled(b, dtype, {1, 1, keys->dim(2), 1}, 1);
  Value* factors = decays ? unary(b, UnaryKind::kExp, heads(4)) : ones;
  Value* rates = corrects ? unsqueeze(b, transpose_matrices(b, cast(b, n[5], dtype)), {3}) : ones;
  Value* state = n.optional(3) != nullptr
                     ? cast(b, n[3], dtype)
                     : filled(b, dtype, {keys->dim(0), keys->dim(1), keys->dim(3), values->dim(3)}, 0);

  const Values results = loop(b, {b.from_dim(keys->dim(2)), nullptr, {state}, {queries, keys, values, factors, rates}},
                              [corrects = corrects](Builder& builder, const Values& inputs) {
                                return linear_attention_step(builder, inputs, corrects);
                              });
  Value* y =
      reshape(b, move_axis(b, results[1], 0, 1), {queries->dim(0), queries->dim(2), queries->dim(1) * values->dim(3)});
  const float scale = n.real("scale", 0);
  y = scale != 0 ? mul(b, y, scale)
                 : div(b, y, unary(b, UnaryKind::kSqrt, cast(b, b.from_dim(queries->dim(3)), dtype)));
  return {cast(b, y, n[0]->dtype()), cast(b, results[0], n[n.optional(3) != nullptr ? 3 : 0]->dtype())};
}

constexpr OperatorEntry kAttentionTable[] = {
    {"Attention", lower_attention,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"LinearAttention", lower_linear_attention, "chunk_size kv_num_heads q_num_heads scale update_rule"},
    {"RotaryEmbedding", lower_rotary, "interleaved num_heads rotary_embedding_dim"},
    {"ai.onnx.preview.FlexAttention", lower_flex_attention, "prob_mod scale score_mod softmax_precision"},
};

}  // namespace

OperatorTable attention_operators() { return kAttentionTable; }

}  // namespace redpoll::onnx
