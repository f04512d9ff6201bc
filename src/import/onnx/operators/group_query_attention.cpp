// ONNX Runtime's GroupQueryAttention: a decoder's rotary embedding, cache and attention in one node.
#include <cmath>

#include "import/onnx/operators/attention.hpp"
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/shared.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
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
    const float epsilon =
        n.real(weights == kQueryNorm ? "q_norm_epsilon" : "k_norm_epsilon", n.real("qk_norm_epsilon", 1e-6F));
    return has_norms ? layer_norm(b, x, n[weights], nullptr, -1, epsilon, false) : x;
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

enum class CacheScales { kNone, kOne, kByChannel };

CacheScales scales_of(const Operation& n, size_t cache) {
  using enum CacheScales;
  return n.choice<CacheScales>(cache == kPastKeys ? "k_quant_type" : "v_quant_type",
                               {{"NONE", kNone}, {"PER_TENSOR", kOne}, {"PER_CHANNEL", kByChannel}});
}

// The tokens of a chunk that is padded at its end: each row's start where its valid ones must.
TokenPositions positions_of_chunk(Builder& b, const Operation& n, const Dim& queries) {
  const auto by_row = [&](size_t input) { return cast(b, reshape(b, n[input], {n[kQueries]->dim(0)}), DType::kInt64); };
  Value* lengths = add(b, by_row(kLastPositions), 1.0);
  Value* first = sub(b, lengths, by_row(kQueryLengths));
  return {lengths, first, first, add(b, unsqueeze(b, first, {1}), iota(b, queries))};
}

// How many of the first `tokens` have left a cache that holds a window of them. When it is full, all that lie before
// the window leave at once.
Value* evicted_from(Builder& b, const Operation& n, Value* tokens) {
  const int64_t window = n.integer("local_window_size", -1);
  const Dim capacity = n[kPastKeys]->dim(2);
  validate(window >= 1, "sliding_window_cache needs a local_window_size");
  b.require(less_equal(window, capacity), "a cache of {} cannot hold a window of {}", {capacity, window});
  Value* at_once = b.from_dim(capacity - window + 1);
  return mul(b, div(b, binary(b, BinaryKind::kMax, sub(b, tokens, b.from_dim(window)), 0.0), at_once), at_once);
}

struct Cache {
  Value* stored;
  Value* real;
};

// A quantized cache is appended to as whole floats.
Cache appended(Builder& b, const Operation& n, size_t input, Value* tokens, Value* starts, const Dim& capacity) {
  Value* past = n.optional(input) != nullptr ? n[input] : slice_axis(b, tokens, 2, 0, 0);
  const auto append = [&] { return append_to_cache(b, past, tokens, starts, capacity, AppendToCache::Rest::kZeros); };
  const CacheScales scales = scales_of(n, input);
  if (scales == CacheScales::kNone) {
    Value* present = append();
    return {present, present};
  }
  if (n.integer("kv_cache_bit_width", 8) != 8 || n[input]->dtype() != DType::kInt8)
    fail<UnsupportedError>("a quantized cache that is not of int8");
  Value* scale = n[input == kPastKeys ? kKeyScale : kValueScale];
  scale = reshape(b, scale, scales == CacheScales::kByChannel ? Shape{tokens->dim(1), 1, tokens->dim(3)} : Shape());
  const DType dtype = tokens->dtype();
  tokens = cast(b, quantize(b, tokens, {scale, b.scalar(DType::kInt8, 0)}), DType::kFloat32);
  past = cast(b, past, DType::kFloat32);
  Value* present = append();
  return {cast(b, present, DType::kInt8), cast(b, mul(b, present, scale), dtype)};
}

// [batch, heads, queries, total], with zeros for the keys that a query does not see.
Value* scores_of(Builder& b, const Operation& n, const AttentionOperands& operands, const Dim& total) {
  const int64_t stage = n.integer("qk_output");
  validate(stage == 1 || stage == 2, "qk_output cannot be {}", stage);
  AttentionOptions options = options_of(n);
  options.result = stage == 1 ? AttentionOptions::Result::kScores : AttentionOptions::Result::kWeights;
  Value* scores = slice_axis(b, attention(b, operands, options), 3, 0, total);
  return select(b, binary(b, BinaryKind::kEqual, scores, -INFINITY), b.scalar(scores->dtype(), 0), scores);
}

}  // namespace

std::pair<AttentionOperands, AttentionOptions> of_new_tokens(Builder& b, const Operation& n, Value* positions,
                                                             const Dim& longest) {
  refuse_inputs_from(n, kQueryLengths);
  refuse_flags(n, {"qk_output"});
  if (n.optional(kKeyScale) != nullptr || n.optional(kValueScale) != nullptr)
    fail<UnsupportedError>("a quantized cache");
  if (!n.flag("causal", true)) fail<UnsupportedError>("attention that is not causal");
  AttentionOperands operands = new_heads(b, n, n.optional(kPositions) != nullptr ? n[kPositions] : positions);
  operands.sinks = sinks_of(b, n);
  if (n.optional(kBias) != nullptr) operands.masks = {{slice_axis(b, n[kBias], 3, 0, longest)}};
  return {operands, options_of(n)};
}

}  // namespace group_query

Values lower_group_query(Builder& b, const Operation& n) {
  using namespace group_query;
  refuse_inputs_from(n, kQueryLengths + 1);
  const Dim queries = n[kQueries]->dim(1);
  const Dim new_keys = n.optional(kKeys) != nullptr ? n[kKeys]->dim(1) : queries;
  const Dim past = n.optional(kPastKeys) != nullptr ? n[kPastKeys]->dim(2) : 0;
  const Dim total = b.dim(n[kTotalLength]);
  b.require(either(equal(new_keys, queries), equal(new_keys, 0)), "{} new keys do not fit {} queries",
            {new_keys, queries});
  const bool is_chunk = n.optional(kQueryLengths) != nullptr;
  const bool is_windowed = n.flag("sliding_window_cache");
  if (!is_chunk && !is_windowed) {
    b.require(both(less_equal(new_keys, total), less_equal(total, past + new_keys)),
              "a total length of {} is out of range for {} past keys and {} new ones", {total, past, new_keys});
  }
  if (n.optional(kPastValues) != nullptr)
    b.require_equal(n[kPastValues]->dim(2), past, "the past has {} values but {} keys", {n[kPastValues]->dim(2), past});
  const DecoderStep step{queries, new_keys, is_chunk ? 0 : equal(queries, total)};
  TokenPositions at = is_chunk ? positions_of_chunk(b, n, queries) : token_positions(b, n[kLastPositions], step);
  AttentionOperands operands = new_heads(b, n, rotary_positions(b, n, step, at.of_queries));

  Value* kept = nullptr;  // The places of the tokens that a window keeps, among its old ones and the new.
  if (is_windowed) {
    if (n.optional(kBias) != nullptr || n.flag("qk_output"))
      fail<UnsupportedError>("a bias or an output of scores with sliding_window_cache");
    Value* before = evicted_from(b, n, at.first_key);
    kept =
        add(b, along_axis(b, sub(b, evicted_from(b, n, at.lengths), before), 0, 4), along_axis(b, iota(b, past), 2, 4));
    for (Value** place : {&at.lengths, &at.first_key, &at.first_query}) *place = sub(b, *place, before);
    kept = binary(b, BinaryKind::kMin, kept, b.from_dim(past + new_keys - 1));
  }
  const auto present = [&](Value*& tokens, size_t input) {
    const Cache cache = appended(b, n, input, tokens, at.first_key, is_windowed ? past + new_keys : max(total, past));
    tokens = n.optional(kBias) != nullptr ? slice_axis(b, cache.real, 2, 0, total) : cache.real;
    return is_windowed ? gather_elements(b, cache.stored, broadcast_to(b, kept, n[input]->shape()), 2) : cache.stored;
  };
  Value* keys = present(operands.keys, kPastKeys);
  Value* values = present(operands.values, kPastValues);
  operands.offsets = at.first_query;
  operands.lengths = at.lengths;
  operands.sinks = sinks_of(b, n);
  if (n.optional(kBias) != nullptr) operands.masks = {{slice_axis(b, n[kBias], 3, 0, total)}};
  return {merge_heads(b, attention(b, operands, options_of(n))), keys, values,
          n.flag("qk_output") ? scores_of(b, n, operands, total) : nullptr};
}

}  // namespace redpoll::onnx
