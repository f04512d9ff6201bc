// ONNX Runtime's GroupQueryAttention: a decoder's rotary embedding, cache and attention in one node.
#include "import/onnx/operators/attention.hpp"
#include "import/onnx/operators/shared.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/token_positions.hpp"

namespace redpoll::onnx {
namespace group_query {
namespace {

// [batch, queries]. Of the positions that are given for a first prompt, only the very first counts.
Value* rotary_positions(Builder& b, const Operation& n, const DecoderStep& step, Value* implied) {
  if (!n.flag("do_rotary") || n.optional(kPositions) == nullptr) return implied;
  Value* given = cast(b, n[kPositions], DType::kInt64);
  Value* from_first = add(b, implied, slice(b, given, {0, 0}, {1, 1}));
  return select(b, b.from_dim(step.is_first, DType::kBool), from_first, given);
}

// The new queries, keys and values, with their norms and rotary embedding.
AttentionOperands new_heads(Builder& b, const Operation& n, Value* positions) {
  const Dim queries = n.integer("num_heads");
  const Dim keys = n.integer("kv_num_heads");
  const auto turned = [&](Value* x) {
    if (!n.flag("do_rotary")) return swap_heads(b, x);
    Value* own = unsqueeze(b, slice_axis(b, positions, 1, 0, x->dim(1)), {2});
    Value* y = rotary(b, {x, n[kCosines], n[kSines], own}, pairing_of(n, "rotary_interleaved"), n[kCosines]->dim(1));
    return swap_heads(b, y);
  };
  const bool has_norms = n.optional(kQueryNorm) != nullptr || n.optional(kKeyNorm) != nullptr;
  const auto normed = [&](Value* x, size_t weights) {
    return has_norms ? layer_norm(b, x, n[weights], nullptr, -1, n.real("qk_norm_epsilon", 1e-6F), false) : x;
  };
  if (n.optional(kKeys) != nullptr) {
    return {turned(normed(unflatten_heads(b, n[kQueries], queries), kQueryNorm)),
            turned(normed(unflatten_heads(b, n[kKeys], keys), kKeyNorm)), split_heads(b, n[kValues], keys)};
  }
  Value* all = unflatten_heads(b, n[kQueries], queries + 2 * keys);
  if (has_norms) {
    const Values parts = split(b, all, 2, {queries, keys, keys});
    return {turned(normed(parts[0], kQueryNorm)), turned(normed(parts[1], kKeyNorm)), swap_heads(b, parts[2])};
  }
  const Values parts = split(b, all, 2, {queries + keys, keys});
  const Values asking = split(b, turned(parts[0]), 1, {queries, keys});
  return {asking[0], asking[1], swap_heads(b, parts[1])};
}

void refuse_extras(const Operation& n) {
  refuse_inputs_from(n, kKeyNorm + 1);
  if (n.optional(kKeyScale) != nullptr || n.optional(kValueScale) != nullptr)
    fail<UnsupportedError>("a quantized cache");
  if (n.flag("qk_output")) fail<UnsupportedError>("qk_output");
}

Value* sinks_of(Builder& b, const Operation& n) {
  const bool is_smooth = n.optional(kSinks) == nullptr && n.integer("smooth_softmax", 0) == 1;
  return is_smooth ? b.scalar(DType::kFloat32, 0) : n.optional(kSinks);
}

AttentionOptions options_of(const Operation& n) {
  AttentionOptions options{.scale = given_scale(n), .cap = n.real("softcap", 0)};
  if (n.flag("causal", true)) options.after = 0;
  if (const int64_t window = n.integer("local_window_size", -1); window >= 0) {
    validate(options.after.has_value(), "a local window needs causal attention");
    options.before = window - 1;
  }
  return options;
}

}  // namespace

std::pair<AttentionOperands, AttentionOptions> of_new_tokens(Builder& b, const Operation& n, Value* positions,
                                                             const Dim& longest) {
  refuse_extras(n);
  if (!n.flag("causal", true)) fail<UnsupportedError>("attention that is not causal");
  AttentionOperands operands = new_heads(b, n, n.optional(kPositions) != nullptr ? n[kPositions] : positions);
  operands.sinks = sinks_of(b, n);
  if (n.optional(kBias) != nullptr) operands.masks = {{slice_axis(b, n[kBias], 3, 0, longest)}};
  return {operands, options_of(n)};
}

}  // namespace group_query

Values lower_group_query(Builder& b, const Operation& n) {
  using namespace group_query;
  refuse_extras(n);
  const Dim queries = n[kQueries]->dim(1);
  const Dim new_keys = n.optional(kKeys) != nullptr ? n[kKeys]->dim(1) : queries;
  const Dim past = n.optional(kPastKeys) != nullptr ? n[kPastKeys]->dim(2) : 0;
  const Dim total = b.dim(n[kTotalLength]);
  b.require(either(equal(new_keys, queries), equal(new_keys, 0)), "{} new keys do not fit {} queries",
            {new_keys, queries});
  b.require(both(less_equal(new_keys, total), less_equal(total, past + new_keys)),
            "a total length of {} is out of range for {} past keys and {} new ones", {total, past, new_keys});
  const DecoderStep step{queries, new_keys, equal(queries, total)};
  const TokenPositions positions = token_positions(b, n[kLastPositions], step);

  AttentionOperands operands = new_heads(b, n, rotary_positions(b, n, step, positions.of_queries));
  const auto present = [&](Value* tokens, size_t cache) {
    Value* before = n.optional(cache) != nullptr ? n[cache] : slice_axis(b, tokens, 2, 0, 0);
    b.require_equal(before->dim(2), past, "the past has {} values but {} keys", {before->dim(2), past});
    return append_to_cache(b, before, tokens, positions.first_key, max(total, past), AppendToCache::Rest::kZeros);
  };
  Value* keys = operands.keys = present(operands.keys, kPastKeys);
  Value* values = operands.values = present(operands.values, kPastValues);
  operands.offsets = positions.first_query;
  operands.lengths = positions.lengths;
  operands.sinks = sinks_of(b, n);
  if (n.optional(kBias) != nullptr) {
    operands.keys = slice_axis(b, keys, 2, 0, total);
    operands.values = slice_axis(b, values, 2, 0, total);
    operands.masks = {{slice_axis(b, n[kBias], 3, 0, total)}};
  }

  return {merge_heads(b, attention(b, operands, options_of(n))), keys, values};
}

}  // namespace redpoll::onnx
