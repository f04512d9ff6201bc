// ONNX Runtime's attention operators.
#include <cmath>

#include "base/function_ref.hpp"
#include "import/onnx/operators/attention.hpp"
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
#include "ops/core/rotary.hpp"

namespace redpoll::onnx {
namespace {

using enum BinaryKind;

// Which keys a query may see: from flags per key or per pair, from lengths, or from ends followed by starts.
Value* allowed_by(Builder& b, Value* mask, const AttentionOperands& heads) {
  if (mask->rank() > 3) fail<UnsupportedError>("a mask of {} axes", mask->rank());
  if (mask->rank() > 1)
    return unsqueeze(b, binary(b, kLess, b.scalar(mask->dtype(), 0), mask),
                     mask->rank() == 2 ? std::vector<int64_t>{1, 2} : std::vector<int64_t>{1});
  const Dim batch = heads.queries->dim(0);
  b.require(either(equal(mask->dim(0), batch), equal(mask->dim(0), 2 * batch)),
            "a mask of {} entries does not fit a batch of {}", {mask->dim(0), batch});
  const Values bounds = split_evenly(b, pad(b, cast(b, mask, DType::kInt64), {0}, {2 * batch - mask->dim(0)}), 0, 2);
  Value* keys = iota(b, heads.keys->dim(2));
  return binary(b, kAnd, binary(b, kLess, keys, along_axis(b, bounds[0], 0, 4)),
                binary(b, kLessEqual, along_axis(b, bounds[1], 0, 4), keys));
}

// The first `past` keys come before the queries. `mask` and `bias` may be null.
Value* attend(Builder& b, const Operation& n, AttentionOperands heads, const Dim& past, Value* mask, Value* bias) {
  AttentionOptions options{.scale = given_scale(n), .offset = past, .undefined = AttentionOptions::Undefined::kNaN};
  if (bias != nullptr) heads.masks.push_back({bias});
  if (mask != nullptr) {
    heads.masks.push_back({select(b, allowed_by(b, mask, heads), b.scalar(DType::kFloat32, 0),
                                  b.scalar(DType::kFloat32, n.real("mask_filter_value", -10000)))});
  }
  const Dim queries = heads.queries->dim(2);
  const Dim keys = heads.keys->dim(2);
  if (n.flag("unidirectional") && less_equal(keys, past + queries) == 1) {
    options.after = 0;
  } else if (n.flag("unidirectional")) {
    // ONNX Runtime lets the last query see every key, even where there are more new keys than queries.
    Value* query = unsqueeze(b, iota(b, queries), {1});
    Value* limit =
        select(b, binary(b, kLess, query, b.from_dim(queries - 1)), add(b, query, b.from_dim(past)), b.from_dim(keys));
    heads.masks.push_back({binary(b, kLessEqual, iota(b, keys), limit), {MaskRule::Kind::kKeep}});
  }
  return merge_heads(b, attention(b, heads, options));
}

// `project(first, count)` gives those columns of the product with the weights.
Values attend_projected(Builder& b, const Operation& n, FunctionRef<Value*(const Dim&, const Dim&)> project,
                        Value* mask, Value* past, Value* bias) {
  for (const char* option : {"do_rotary", "past_present_share_buffer"}) {
    if (n.flag(option)) fail<UnsupportedError>("{}", option);
  }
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

Values lower_multi_head(Builder& b, const Operation& n) {
  enum Input : size_t {
    kQueries,
    kKeys,
    kValues,
    kBias,
    kMask,
    kScoreBias,
    kPastKeys,
    kPastValues,
    kPastLength,
    kBeams
  };
  refuse_inputs_from(n, kBeams);
  if (n[kQueries]->rank() == 5 || n[kKeys]->rank() == 5) fail<UnsupportedError>("packed operands");
  Dim first = 0;
  const auto heads = [&](size_t input) {
    Value* x = n[input];
    if (x->rank() != 3) return x;  // These are finished keys or values, from an earlier run.
    if (n.optional(kBias) != nullptr)
      x = add(b, x, slice_axis(b, n[kBias], 0, std::exchange(first, first + x->dim(2)), x->dim(2)));
    return split_heads(b, x, n.integer("num_heads"));
  };
  AttentionOperands operands{heads(kQueries), heads(kKeys), heads(kValues)};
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
  operands.keys = has_room ? slice_axis(b, keys, 2, 0, total) : keys;
  operands.values = has_room ? slice_axis(b, values, 2, 0, total) : values;
  return {attend(b, n, operands, past, n.optional(kMask), n.optional(kScoreBias)), keys, values};
}

Values lower_microsoft_rotary(Builder& b, const Operation& n) {
  enum Input : size_t { kX, kPositions, kCosines, kSines };
  if (n.flag("is_packed_batching") || n.real("scale", 1) != 1) fail<UnsupportedError>("packed batches or a scale");
  const Dim pairs = n.flag("rotary_embedding_dim") ? n.integer("rotary_embedding_dim") / 2 : n[kCosines]->dim(1);
  const bool is_packed = n[kX]->rank() == 3;
  Value* x = n[kX];
  if (is_packed)
    x = unflatten_heads(b, x, n.flag("num_heads") ? n.integer("num_heads") : floor_div(x->dim(2), 2 * pairs));
  validate(x->rank() == 4, "the input needs 3 or 4 axes, but has {}", x->rank());
  // ONNX Runtime takes each row of a table to hold one angle for each pair, even if the table is wider.
  const auto table = [&](Value* given) {
    Value* flat = reshape(b, given, {product(given->shape())});
    return reshape(b, slice_axis(b, flat, 0, 0, given->dim(0) * pairs), {given->dim(0), pairs});
  };
  Value* positions = n[kPositions];
  if (positions->rank() != 2) positions = add(b, reshape(b, positions, {1, 1}), iota(b, x->dim(is_packed ? 1 : 2)));
  Value* y = rotary(b, {x, table(n[kCosines]), table(n[kSines]), unsqueeze(b, positions, {is_packed ? 2 : 1})},
                    pairing_of(n, "interleaved"), pairs);
  return {reshape(b, y, n[kX]->shape())};
}

constexpr OperatorEntry kMicrosoftAttentionTable[] = {
    {"com.microsoft.Attention", lower_packed_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale unidirectional"},
    {"com.microsoft.GroupQueryAttention", lower_group_query,
     "causal do_rotary kv_num_heads local_window_size num_heads qk_norm_epsilon qk_output rotary_interleaved scale "
     "smooth_softmax softcap"},
    {"com.microsoft.MultiHeadAttention", lower_multi_head, "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.QAttention", lower_quantized_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"com.microsoft.RotaryEmbedding", lower_microsoft_rotary,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

}  // namespace

OperatorTable microsoft_attention_operators() { return kMicrosoftAttentionTable; }

}  // namespace redpoll::onnx
