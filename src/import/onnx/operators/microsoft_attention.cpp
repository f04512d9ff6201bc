// ONNX Runtime's attention operators.
#include <limits>

#include "base/function_ref.hpp"
#include "import/onnx/operators/attention.hpp"
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

using enum BinaryKind;

// Which keys a query may see: from flags per key or per pair, from lengths, or from ends followed by starts. In a
// fourth form, the lengths are followed by two tables of offsets that only CUDA's kernels read.
Value* allowed_by(Builder& b, Value* mask, const AttentionOperands& heads) {
  if (mask->rank() > 3) fail<UnsupportedError>("a mask of {} axes", mask->rank());
  if (mask->rank() > 1)
    return unsqueeze(b, binary(b, kLess, b.scalar(mask->dtype(), 0), mask),
                     mask->rank() == 2 ? std::vector<int64_t>{1, 2} : std::vector<int64_t>{1});
  const Dim batch = heads.queries->dim(0);
  const Dim has_starts = equal(mask->dim(0), 2 * batch);
  b.require(either(has_starts, either(equal(mask->dim(0), batch), equal(mask->dim(0), 3 * batch + 2))),
            "a mask of {} entries does not fit a batch of {}", {mask->dim(0), batch});
  const Dim starts = has_starts * batch;
  mask = slice_axis(b, cast(b, mask, DType::kInt64), 0, 0, batch + starts);
  const Values bounds = split_evenly(b, pad(b, mask, {0}, {batch - starts}), 0, 2);
  Value* keys = iota(b, heads.keys->dim(2));
  return binary(b, kAnd, binary(b, kLess, keys, along_axis(b, bounds[0], 0, 4)),
                binary(b, kLessEqual, along_axis(b, bounds[1], 0, 4), keys));
}

// The first `past` keys come before the queries. `mask` and `bias` may be null.
Value* attend(Builder& b, const Operation& n, AttentionOperands heads, const Dim& past, Value* mask, Value* bias,
              Value** scores = nullptr) {
  AttentionOptions options{.scale = given_scale(n), .offset = past, .undefined = AttentionOptions::Undefined::kNaN};
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const float filter = n.real("mask_filter_value", -10000);
  if (bias != nullptr) heads.masks.push_back({bias});
  if (mask != nullptr) {
    heads.masks.push_back(
        {select(b, allowed_by(b, mask, heads), b.scalar(DType::kFloat32, 0), b.scalar(DType::kFloat32, filter))});
  }
  // ONNX Runtime gives the future the lowest finite score. That shows in the scores, and beside padding as low as it.
  const bool shows_future = scores != nullptr || (mask != nullptr && filter <= kLowest);
  const Dim queries = heads.queries->dim(2);
  const Dim keys = heads.keys->dim(2);
  if (n.flag("unidirectional") && !shows_future && less_equal(keys, past + queries) == 1) {
    options.after = 0;
  } else if (n.flag("unidirectional")) {
    // It lets the last query see every key, even where there are more new keys than queries.
    Value* query = unsqueeze(b, iota(b, queries), {1});
    Value* limit =
        select(b, binary(b, kLess, query, b.from_dim(queries - 1)), add(b, query, b.from_dim(past)), b.from_dim(keys));
    heads.masks.push_back({binary(b, kLessEqual, iota(b, keys), limit), {MaskRule::Kind::kKeep, kLowest}});
  }
  Value* y = merge_heads(b, attention(b, heads, options));
  options.result = AttentionOptions::Result::kScores;
  if (scores != nullptr) *scores = attention(b, heads, options);
  return y;
}

// `project(first, count)` gives those columns of the product with the weights.
Values attend_projected(Builder& b, const Operation& n, FunctionRef<Value*(const Dim&, const Dim&)> project,
                        Value* mask, Value* past, Value* bias) {
  refuse_flags(n, {"do_rotary", "past_present_share_buffer"});
  const Shape sizes =
      n.has("qkv_hidden_sizes") ? to_shape(n.integers("qkv_hidden_sizes")) : Shape(3, floor_div(n[1]->dim(1), 3));
  validate(sizes.size() == 3, "qkv_hidden_sizes must have 3 elements");
  Values heads;
  Dim first = 0;
  for (const Dim& size : sizes) {
    Value* x = project(first, size);
    heads.push_back(split_heads(b, n.optional(2) != nullptr ? add(b, x, slice_axis(b, n[2], 0, first, size)) : x,
                                n.integer("num_heads")));
    if (past != nullptr && heads.size() > 1)
      heads.back() = concat(b, {pick(b, past, 0, std::ssize(heads) - 2), heads.back()}, 2);
    first = first + size;
  }
  if (mask != nullptr && mask->rank() == 2)  // One flag for several keys hides none of them.
    mask = binary(b, kMax, mask, b.from_dim(less(mask->dim(1), heads[1]->dim(2)), mask->dtype()));
  return {attend(b, n, {heads[0], heads[1], heads[2]}, heads[1]->dim(2) - heads[0]->dim(2), mask, bias),
          n.wants(1) ? stack(b, {heads[1], heads[2]}, 0) : nullptr};
}

Values lower_packed_attention(Builder& b, const Operation& n) {
  const auto project = [&](const Dim& first, const Dim& count) {
    return matmul(b, n[0], slice_axis(b, n[1], 1, first, count));
  };
  return attend_projected(b, n, project, n.optional(3), n.optional(4), n.optional(5));
}

Values lower_quantized_attention(Builder& b, const Operation& n) {
  Value* sums = matmul(b, centered(b, n[0], n.optional(6)), centered(b, n[1], n.optional(7)));
  Value* all = mul(b, cast(b, sums, n[3]->dtype()), mul(b, n[3], n[4]));
  const auto project = [&](const Dim& first, const Dim& count) { return slice_axis(b, all, -1, first, count); };
  return attend_projected(b, n, project, n.optional(5), n.optional(8), nullptr);
}

namespace multi_head {

enum Input : size_t { kQueries, kKeys, kValues, kBias, kMask, kScoreBias, kPastKeys, kPastValues, kPastLength, kBeams };

// The queries, keys and values with their bias. Those that are packed share an axis after the heads'.
AttentionOperands new_heads(Builder& b, const Operation& n) {
  Values parts{n[kQueries], n.optional(kKeys), n.optional(kValues)};
  for (const size_t first : {kKeys, kQueries}) {
    Value* packed = parts[first];
    if (packed == nullptr || packed->rank() != 5) continue;
    for (size_t i = first; i < parts.size(); ++i)
      parts[i] = merge_heads(b, swap_heads(b, pick(b, packed, 3, static_cast<int64_t>(i - first))));
  }
  Dim column = 0;
  for (Value*& x : parts) {
    validate(x != nullptr, "the keys or the values are missing");
    if (x->rank() != 3) continue;  // These are finished keys or values, from an earlier run.
    if (n.optional(kBias) != nullptr)
      x = add(b, x, slice_axis(b, n[kBias], 0, std::exchange(column, column + x->dim(2)), x->dim(2)));
    x = split_heads(b, x, n.integer("num_heads"));
  }
  return {parts[0], parts[1], parts[2]};
}

// In a beam search, each of the first `past` tokens of a row lies in the cache of the beam that it came from.
Value* follow_beams(Builder& b, Value* cache, Value* beams, const Dim& past) {
  validate(beams->rank() == 3, "the beam indices need 3 axes, but have {}", beams->rank());
  const Dim width = beams->dim(1);
  Value* sources =
      concat(b,
             {cast(b, slice_axis(b, beams, 2, 0, past), DType::kInt64),
              broadcast_to(b, along_axis(b, iota(b, width), 1, 3), {beams->dim(0), width, cache->dim(2) - past})},
             2);
  Value* by_beam = reshape(b, cache, {beams->dim(0), width, cache->dim(1), cache->dim(2), cache->dim(3)});
  Value* picked = gather_elements(b, by_beam, broadcast_to(b, unsqueeze(b, sources, {2, 4}), by_beam->shape()), 1);
  return reshape(b, picked, cache->shape());
}

}  // namespace multi_head

Values lower_multi_head(Builder& b, const Operation& n) {
  using namespace multi_head;
  refuse_inputs_from(n, kBeams + 1);
  AttentionOperands operands = new_heads(b, n);
  const bool has_past = n.optional(kPastKeys) != nullptr;
  const bool has_room = has_past && n.optional(kPastLength) != nullptr;
  const Dim past = has_room ? b.dim(n[kPastLength]) : (has_past ? n[kPastKeys]->dim(2) : 0);
  const Dim total = past + operands.keys->dim(2);
  const auto present = [&](Value* tokens, size_t cache) {
    if (!has_room) return has_past ? concat(b, {n[cache], tokens}, 2) : tokens;
    b.require(both(less_equal(0, past), less_equal(total, n[cache]->dim(2))),
              "a past length of {} is out of range for a cache of shape {}", {past, n[cache]->shape()});
    return append_to_cache(b, n[cache], tokens, broadcast_to(b, b.from_dim(past), {tokens->dim(0)}), n[cache]->dim(2),
                           AppendToCache::Rest::kPast);
  };
  Value* keys = present(operands.keys, kPastKeys);
  Value* values = present(operands.values, kPastValues);
  const auto valid = [&](Value* cache) {
    if (!has_room) return cache;
    cache = slice_axis(b, cache, 2, 0, total);
    return n.optional(kBeams) != nullptr ? follow_beams(b, cache, n[kBeams], past) : cache;
  };
  operands.keys = valid(keys);
  operands.values = valid(values);
  Value* scores = nullptr;
  Value* y = attend(b, n, operands, past, n.optional(kMask), n.optional(kScoreBias), n.wants(3) ? &scores : nullptr);
  return {y, keys, values, scores};
}

// MultiHeadAttention for one token, with its inputs in another order. The width of the beams is their indices' own.
Values lower_decoder_multi_head(Builder& b, const Operation& n) {
  using namespace multi_head;
  constexpr size_t kOwnBias = 10;
  refuse_inputs_from(n, kOwnBias + 1);
  b.require(equal(n[kQueries]->dim(1), 1), "there must be one query in a row, not {}", {n[kQueries]->dim(1)});
  Operation moved = n.with_input(kBias, n.optional(kOwnBias)).with_input(kOwnBias, nullptr);
  for (size_t input = kMask; input <= kPastLength; ++input) moved = moved.with_input(input, n.optional(input - 1));
  return lower_multi_head(b, moved);
}

constexpr OperatorEntry kMicrosoftAttentionTable[] = {
    {"com.microsoft.Attention", lower_packed_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional"},
    {"com.microsoft.DecoderMaskedMultiHeadAttention", lower_decoder_multi_head,
     "mask_filter_value num_heads output_qk past_present_share_buffer scale"},
    {"com.microsoft.GroupQueryAttention", lower_group_query,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
     "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap "
     "v_quant_type"},
    {"com.microsoft.MultiHeadAttention", lower_multi_head, "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.QAttention", lower_quantized_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
};

}  // namespace

OperatorTable microsoft_attention_operators() { return kMicrosoftAttentionTable; }

}  // namespace redpoll::onnx
