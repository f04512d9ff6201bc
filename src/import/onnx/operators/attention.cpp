#include "import/onnx/operators/attention.hpp"

#include <cmath>

#include "import/onnx/operators/tables.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/control.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/rotary.hpp"

namespace redpoll::onnx {
namespace {

// Times the node's scale, or else over the root of the queries' size.
Value* scale_by_size(Builder& b, const Operation& n, Value* x, const Value* queries) {
  if (const std::optional<float> scale = given_scale(n)) return mul(b, x, *scale);
  return div(b, x, unary(b, UnaryKind::kSqrt, cast(b, b.from_dim(queries->dim(3)), x->dtype())));
}

// A mask that is too short hides the keys beyond it.
AttentionOperands::Mask padded_mask(Builder& b, Value* mask, const Dim& keys) {
  const bool is_flags = mask->dtype() == DType::kBool;
  mask = raise_rank(b, is_integer(mask->dtype()) ? cast(b, mask, DType::kFloat32) : mask, 1);
  Shape after(mask->rank(), 0);
  after.back() = max(keys - mask->dim(-1), 0);
  return {pad(b, mask, Shape(mask->rank(), 0), after, PadMode::kConstant,
              b.scalar(mask->dtype(), is_flags ? 0 : -INFINITY)),
          {is_flags ? MaskRule::Kind::kKeep : MaskRule::Kind::kAdd}};
}

std::optional<int64_t> window_bound(const Operation& n, std::string_view name) {
  const int64_t size = n.integer(name, -1);
  validate(size >= -1, "{} cannot be {}", name, size);
  return size >= 0 ? std::optional(size) : std::nullopt;
}

// The scores at the stage that the node asks for.
Value* shown_scores(Builder& b, const Operation& n, AttentionOperands operands, AttentionOptions options) {
  enum Mode { kProducts, kCapped, kMasked, kWeights };
  const int64_t mode = n.integer("qk_matmul_output_mode", kProducts);
  validate(mode >= kProducts && mode <= kWeights, "qk_matmul_output_mode cannot be {}", mode);
  if (mode == kProducts || mode == kCapped) {
    operands = {operands.queries, operands.keys, operands.values};
    options = {.scale = options.scale, .cap = mode == kCapped ? options.cap : 0};
  }
  options.result = mode == kWeights ? AttentionOptions::Result::kWeights : AttentionOptions::Result::kScores;
  return attention(b, operands, options);
}

Values lower_attention(Builder& b, const Operation& n) {
  enum Input : size_t { kQueries, kKeys, kValues, kMask, kPastKeys, kPastValues, kLengths };
  const bool is_packed = n[kQueries]->rank() == 3;
  const bool has_past = n.optional(kPastKeys) != nullptr;
  validate(has_past == (n.optional(kPastValues) != nullptr), "past keys and past values must be given together");
  const auto heads = [&](size_t input, std::string_view count) {
    return is_packed ? split_heads(b, n[input], n.integer(count)) : n[input];
  };
  const auto with_past = [&](size_t input, size_t past) {
    return has_past ? concat(b, {n[past], heads(input, "kv_num_heads")}, 2) : heads(input, "kv_num_heads");
  };
  AttentionOperands operands{.queries = heads(kQueries, "q_num_heads"),
                             .keys = with_past(kKeys, kPastKeys),
                             .values = with_past(kValues, kPastValues),
                             .lengths = n.optional(kLengths)};
  if (n.optional(kMask) != nullptr) operands.masks = {padded_mask(b, n[kMask], operands.keys->dim(2))};

  AttentionOptions options{.scale = given_scale(n),
                           .cap = n.real("softcap", 0),
                           .before = window_bound(n, "left_window_size"),
                           .after = window_bound(n, "right_window_size")};
  if (n.flag("is_causal")) options.after = 0;
  // The queries follow the past, or end where a cache that the model keeps for itself does.
  if (has_past) {
    options.offset = n[kPastKeys]->dim(2);
  } else if (operands.lengths != nullptr) {
    operands.offsets = operands.lengths;
    options.offset = 0 - operands.queries->dim(2);
  }
  Value* y = attention(b, operands, options);
  return {is_packed ? merge_heads(b, y) : y, operands.keys, operands.values,
          n.wants(3) ? shown_scores(b, n, operands, options) : nullptr};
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
  Value* products = grouped_matmul(b, at_least_float32(b, n[0]), transpose_matrices(b, at_least_float32(b, n[1])));
  Value* scores = scale_by_size(b, n, products, n[0]);
  Value* weights = modified("prob_mod", softmax(b, modified("score_mod", cast(b, scores, precision)), -1));
  return {cast(b, grouped_matmul(b, weights, cast(b, n[2], precision)), n[0]->dtype())};
}

Values lower_rotary(Builder& b, const Operation& n) {
  const bool is_packed = n[0]->rank() == 3;
  Value* x = is_packed ? unflatten_heads(b, n[0], n.integer("num_heads")) : n[0];
  validate(x->rank() == 4, "the input needs 3 or 4 axes, but has {}", x->rank());
  const auto for_all_heads = [&](Value* by_position) { return unsqueeze(b, by_position, {is_packed ? 2 : 1}); };
  const RotaryOperands operands = n.optional(3) != nullptr
                                      ? RotaryOperands{x, n[1], n[2], for_all_heads(n[3])}
                                      : RotaryOperands{x, for_all_heads(n[1]), for_all_heads(n[2])};
  const Dim pairs = floor_div(n.flag("rotary_embedding_dim") ? n.integer("rotary_embedding_dim") : x->dim(3), 2);
  Value* y = rotary(b, operands, pairing_of(n, "interleaved"), pairs);
  return {reshape(b, y, n[0]->shape())};
}

// The inputs are the step, a condition, the state, and then with heads: queries, keys, values, decays and rates.
Values linear_attention_step(Builder& b, const Values& inputs, bool corrects, bool shows_states) {
  const auto now = [&](size_t i) { return gather(b, inputs[i], reshape(b, inputs[0], {1}), 2); };
  Value* state = mul(b, inputs[2], transpose_matrices(b, now(6)));
  Value* update = corrects ? mul(b, sub(b, now(5), matmul(b, now(4), state)), now(7)) : now(5);
  state = add(b, state, mul(b, transpose_matrices(b, now(4)), update));
  Values results{inputs[1], state, squeeze(b, grouped_matmul(b, now(3), state), {2})};
  if (shows_states) results.push_back(state);
  return results;
}

Values lower_linear_attention(Builder& b, const Operation& n) {
  const auto [decays, corrects] = n.choice<std::pair<bool, bool>>(
      "update_rule",
      {{"gated_delta", {true, true}}, {"gated", {true, false}}, {"delta", {false, true}}, {"linear", {false, false}}});
  // The state has a head for each of the values'. Queries or keys with fewer heads share theirs.
  const int64_t query_heads = n.integer("q_num_heads");
  const int64_t value_heads = n.flag("v_num_heads") ? n.integer("v_num_heads") : n.integer("kv_num_heads");
  const auto heads = [&](size_t input, const Dim& count) {
    return split_heads(b, at_least_float32(b, n[input]), count);
  };
  const auto repeated = [&](Value* x) {
    const Dim repeats = max(floor_div(value_heads, x->dim(1)), 1);
    return reshape(b, broadcast_to(b, unsqueeze(b, x, {2}), {repeats, 1, 1}),
                   {x->dim(0), max(x->dim(1), value_heads), x->dim(2), x->dim(3)});
  };
  Value* queries = repeated(heads(0, query_heads));
  Value* keys = repeated(heads(1, floor_div(n[1]->dim(2), queries->dim(3))));
  Value* values = heads(2, value_heads);
  b.require_equal(keys->dim(1), value_heads, "{} heads of values do not fit those of the keys", {value_heads});
  const DType dtype = queries->dtype();
  Value* ones = filled(b, dtype, {1, 1, keys->dim(2), 1}, 1);
  Value* factors = decays ? unary(b, UnaryKind::kExp, heads(4, value_heads)) : ones;
  Value* rates = corrects ? unsqueeze(b, transpose_matrices(b, cast(b, n[5], dtype)), {3}) : ones;
  Value* state = n.optional(3) != nullptr
                     ? cast(b, n[3], dtype)
                     : filled(b, dtype, {keys->dim(0), keys->dim(1), keys->dim(3), values->dim(3)}, 0);

  const Values results = loop(b, {b.from_dim(keys->dim(2)), nullptr, {state}, {queries, keys, values, factors, rates}},
                              [corrects = corrects, shows_states = n.wants(2)](Builder& builder, const Values& inputs) {
                                return linear_attention_step(builder, inputs, corrects, shows_states);
                              });
  Value* y =
      reshape(b, move_axis(b, results[1], 0, 1), {queries->dim(0), queries->dim(2), queries->dim(1) * values->dim(3)});
  y = scale_by_size(b, n, y, queries);
  const DType state_type = n[n.optional(3) != nullptr ? 3 : 0]->dtype();
  Shape states = state->shape();
  states.insert(states.begin() + 1, keys->dim(2));
  return {cast(b, y, n[0]->dtype()), cast(b, results[0], state_type),
          n.wants(2) ? cast(b, reshape(b, move_axis(b, results[2], 0, 1), states), state_type) : nullptr};
}

constexpr OperatorEntry kAttentionTable[] = {
    {"Attention", lower_attention,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"LinearAttention", lower_linear_attention, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"RotaryEmbedding", lower_rotary, "interleaved num_heads rotary_embedding_dim"},
    {"ai.onnx.preview.FlexAttention", lower_flex_attention, "prob_mod scale score_mod softmax_precision"},
};

}  // namespace

OperatorTable attention_operators() { return kAttentionTable; }

}  // namespace redpoll::onnx
