// ONNX Runtime's attention operators.
#include <cmath>

#include "base/function_ref.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/attention.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

using enum BinaryKind;

Value* as_int64(Builder& b, Value* x) { return cast(b, x, DType::kInt64); }

void refuse_inputs_from(const Operation& n, size_t first) {
  for (size_t i = first; i < first + 8; ++i) {
    if (n.optional(i) != nullptr) fail<UnsupportedError>("input {}", i);
  }
}

// Which keys a query may see: from flags per key or per pair, from lengths, or from ends followed by starts.
Value* allowed_by(Builder& b, Value* mask, const Value* scores) {
  if (mask->rank() > 3) fail<UnsupportedError>("a mask of {} axes", mask->rank());
  if (mask->rank() > 1)
    return unsqueeze(b, binary(b, kLess, b.scalar(mask->dtype(), 0), mask),
                     mask->rank() == 2 ? std::vector<int64_t>{1, 2} : std::vector<int64_t>{1});
  const Dim batch = scores->dim(0);
  b.require(either(equal(mask->dim(0), batch), equal(mask->dim(0), 2 * batch)),
            "a mask of {} entries does not fit a batch of {}", {mask->dim(0), batch});
  const Values bounds = split_evenly(b, pad(b, as_int64(b, mask), {0}, {2 * batch - mask->dim(0)}), 0, 2);
  Value* keys = iota(b, scores->dim(3));
  return binary(b, kAnd, binary(b, kLess, keys, along_axis(b, bounds[0], 0, 4)),
                binary(b, kLessEqual, along_axis(b, bounds[1], 0, 4), keys));
}

// `heads` holds the queries, the keys and the values. `mask` and `bias` may be null.
Value* attend(Builder& b, const Operation& n, const Values& heads, Value* mask, Value* bias) {
  Value* scores = attention_scores(b, at_least_float32(b, heads[0]), at_least_float32(b, heads[1]), n.real("scale", 0));
  if (bias != nullptr) scores = add(b, scores, cast(b, bias, scores->dtype()));
  if (mask != nullptr)
    scores = mask_scores(b, scores, allowed_by(b, mask, scores), n.real("mask_filter_value", -10000));
  if (n.flag("unidirectional"))
    scores = mask_scores(b, scores, causal_mask(b, scores, b.from_dim(scores->dim(3) - scores->dim(2))), -INFINITY);
  return cast(b, merge_heads(b, weigh_values(b, softmax(b, scores, -1), at_least_float32(b, heads[2]))),
              heads[0]->dtype());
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
  return {attend(b, n, heads, mask, bias), n.wants(1) ? stack(b, {heads[1], heads[2]}, 0) : nullptr};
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
  refuse_inputs_from(n, 8);
  if (n[0]->rank() == 5 || n[1]->rank() == 5) fail<UnsupportedError>("packed operands");
  Values heads;
  Dim first = 0;
  for (size_t i = 0; i < 3; ++i) {
    Value* x = n[i];
    if (x->rank() == 3) {  // Otherwise these are finished keys or values, from an earlier run.
      if (n.optional(3) != nullptr)
        x = add(b, x, slice_axis(b, n[3], 0, std::exchange(first, first + x->dim(2)), x->dim(2)));
      x = split_heads(b, x, n.integer("num_heads"));
    }
    heads.push_back(i > 0 && n.optional(5 + i) != nullptr ? concat(b, {n[5 + i], x}, 2) : x);
  }
  return {attend(b, n, heads, n.optional(4), n.optional(5)), heads[1], heads[2]};
}

// `positions` is [batch or 1, queries].
Value* rotate_at(Builder& b, Value* x, Value* positions, Value* cosines, Value* sines, bool interleaved) {
  const auto angles = [&](Value* table) { return unsqueeze(b, gather(b, table, positions, 0), {1}); };
  return rotary_embedding(b, x, angles(cosines), angles(sines), interleaved);
}

Values lower_microsoft_rotary(Builder& b, const Operation& n) {
  if (n.flag("is_packed_batching") || n.real("scale", 1) != 1) fail<UnsupportedError>("packed batches or a scale");
  Value* x = n[0];
  if (x->rank() == 3) {
    x = split_heads(b, x,
                    n.flag("num_heads") ? n.integer("num_heads")
                                        : demand_integers(b.from_dim(floor_div(x->dim(2), 2 * n[2]->dim(1))))[0]);
  }
  Value* positions = n[1]->rank() == 2 ? n[1] : add(b, reshape(b, n[1], {1, 1}), iota(b, x->dim(2)));
  Value* y = rotate_at(b, x, positions, n[2], n[3], n.flag("interleaved"));
  return {n[0]->rank() == 3 ? merge_heads(b, y) : y};
}

// A cache of at least `length` positions: the past, with `x` written at `positions`.
Value* extend_cache(Builder& b, Value* past, Value* x, Value* positions, const Dim& length) {
  if (past == nullptr) past = slice_axis(b, x, 2, 0, 0);
  Value* cache = pad(b, past, Shape(4, 0), {0, 0, max(length - past->dim(2), 0), 0});
  return scatter_elements(b, cache, broadcast_to(b, unsqueeze(b, positions, {1, 3}), x->shape()), x, 2);
}

Values lower_group_query(Builder& b, const Operation& n) {
  refuse_inputs_from(n, 11);
  if (n.integer("smooth_softmax", 0) == 1 || n.flag("qk_output")) fail<UnsupportedError>("smooth_softmax or qk_output");
  const int64_t query_heads = n.integer("num_heads");
  const int64_t key_heads = n.integer("kv_num_heads");
  Values heads =
      n.optional(1) == nullptr
          ? split(b, split_heads(b, n[0], checked_add(query_heads, checked_mul(2, key_heads))), 1,
                  {query_heads, key_heads, key_heads})
          : Values{split_heads(b, n[0], query_heads), split_heads(b, n[1], key_heads), split_heads(b, n[2], key_heads)};
  // A first prompt starts at 0 however it is padded. Later tokens end at each row's last position.
  const Dim count = heads[0]->dim(2);
  const Dim total = b.dim(n[6]);
  Value* last = reshape(b, as_int64(b, n[5]), {n[0]->dim(0), 1});
  Value* positions =
      add(b, mul(b, sub(b, last, b.from_dim(count - 1)), b.from_dim(negation(equal(count, total)))), iota(b, count));
  for (size_t i = 0; i < 2 && n.flag("do_rotary"); ++i) {
    heads[i] =
        rotate_at(b, heads[i], n.optional(9) != nullptr ? n[9] : positions, n[7], n[8], n.flag("rotary_interleaved"));
  }
  Value* keys = extend_cache(b, n.optional(3), heads[1], positions, total);
  Value* values = extend_cache(b, n.optional(4), heads[2], positions, total);

  const auto used = [&](Value* cache) { return at_least_float32(b, slice_axis(b, cache, 2, 0, total)); };
  Value* scores = soft_cap(b, attention_scores(b, at_least_float32(b, heads[0]), used(keys), n.real("scale", 0)),
                           n.real("softcap", 0));
  if (n.optional(10) != nullptr) scores = add(b, scores, cast(b, slice_axis(b, n[10], 3, 0, total), scores->dtype()));
  Value* age = sub(b, unsqueeze(b, positions, {1, 3}), iota(b, total));
  const int64_t window = n.integer("local_window_size", -1);
  Value* allowed = binary(b, kAnd, binary(b, kLessEqual, b.from_dim(0), age),
                          binary(b, kLess, age, b.from_dim(window < 0 ? kInt64Max : window)));
  Value* y = weigh_values(b, softmax(b, mask_scores(b, scores, allowed, -INFINITY), -1), used(values));
  return {cast(b, merge_heads(b, y), n[0]->dtype()), keys, values};
}

constexpr OperatorEntry kMicrosoftAttentionTable[] = {
    {"com.microsoft.Attention", lower_packed_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale unidirectional"},
    {"com.microsoft.GroupQueryAttention", lower_group_query,
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax softcap"},
    {"com.microsoft.MultiHeadAttention", lower_multi_head, "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.QAttention", lower_quantized_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"com.microsoft.RotaryEmbedding", lower_microsoft_rotary,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

}  // namespace

OperatorTable microsoft_attention_operators() { return kMicrosoftAttentionTable; }

}  // namespace redpoll::onnx
