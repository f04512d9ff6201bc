// What the two attention shaders share. A workgroup has one Item in one head, and goes through its keys a block at a
// time with a running softmax, so the scores never exist whole.
#define PARAMETERS AttentionParameters
#include "common.glsl"
#include "math.glsl"

layout(constant_id = kFirstOwnId) const int kValueSize = 64;
layout(constant_id = kFirstOwnId + 1) const int kMaskRules = 0;  // Two bits for each.
layout(constant_id = kFirstOwnId + 2) const int kUndefined = kZeroIfHidden;
layout(constant_id = kFirstOwnId + 3) const bool kHasCap = false;
layout(constant_id = kFirstOwnId + 4) const bool kHasSinks = false;
layout(constant_id = kFirstOwnId + 5) const bool kIsPaged = false;
layout(constant_id = kFirstOwnId + 6) const bool kHasQuads = false;  // All rows are dense and aligned, but paged keys.

ARRAY(kFirstOwnBinding, readonly, int, table);
REALS(kFirstOwnBinding + 1, queries)
REALS(kFirstOwnBinding + 2, keys)
REALS(kFirstOwnBinding + 3, values)
REALS(kFirstOwnBinding + 4, sinks)
REALS(kFirstOwnBinding + 5, mask0)
REALS(kFirstOwnBinding + 6, mask1)
REALS(kFirstOwnBinding + 7, mask2)
REALS(kFirstOwnBinding + 8, mask3)

Item item;
int query_start, key_start, value_start, result_start;
ivec4 mask_starts;
float sink;

// Where a head has the row of the item's first query, or with `row` 0 its first key.
int start_of(Heads operand, ivec3 head, int row) {
  const ivec3 parts = ivec3(uvec3(head) / uvec3(operand.sharing.xyz)) * operand.strides.xyz;
  return operand.strides.w + parts.x + parts.y + parts.z + row * operand.row_stride;
}

// Returns false for an item without queries.
bool choose_item(int group) {
  ivec3 head;
  head.z = take(group, p.heads);
  head.y = take(group, p.groups);
  const int at = p.first_item + group * kItemWords;
  item = Item(table[at], table[at + 1], table[at + 2], table[at + 3], table[at + 4], table[at + 5], table[at + 6],
              table[at + 7]);
  if (item.count == 0) return false;
  head.x = item.batch;
  query_start = start_of(p.queries, head, item.first);
  key_start = start_of(p.keys, head, 0);
  value_start = start_of(p.values, head, 0);
  result_start = start_of(p.result, head, item.first);
  [[unroll]] for (int i = 0; i < kMasks; ++i)
    mask_starts[i] = start_of(p.masks[i], head, item.first) + item.mask_shift * p.masks[i].column_stride;
  sink = kHasSinks ? sinks(start_of(p.sinks, head, 0)) : -INFINITY;
  return true;
}

int first_key(int query) { return clamp(item.from + query, 0, item.valid); }
int last_key(int query) { return clamp(item.to + query, first_key(query), item.valid); }

int row_offset(int key, int stride) {
  if (!kIsPaged) return key * stride;
  return table[item.pages + quotient(key, kPagePositions)] * p.page_stride + remainder(key, kPagePositions) * stride;
}

vec4 first_few(vec4 four, int count) { return choose(lessThan(ivec4(0, 1, 2, 3), ivec4(count)), four, vec4(0)); }

// These three give four elements of a row from i on, which lies within it. Any beyond its end are zero.
vec4 query_four(int query, int i) {
  const int at = query_start + query * p.queries.row_stride + i * p.queries.column_stride;
  return kHasQuads ? queries_quad(at) : first_few(queries_run(at, p.queries.column_stride, p.size - i), p.size - i);
}

vec4 key_four(int row, int i) {
  const int at = key_start + row + i * p.keys.column_stride;
  return kHasQuads && !kIsPaged ? keys_quad(at) : first_few(keys_run(at, p.keys.column_stride, p.size - i), p.size - i);
}

vec4 value_four(int row, int i) {
  const int at = value_start + row + i * p.values.column_stride;
  return kHasQuads ? values_quad(at) : values_run(at, p.values.column_stride, kValueSize - i);
}

#define APPLY_MASK(i)                                                                                               \
  if ((kMaskRules >> 2 * i & 3) != kNoMask) {                                                                       \
    const int step = p.masks[i].column_stride;                                                                      \
    const vec4 entries = mask##i##_run(mask_starts[i] + query * p.masks[i].row_stride + key * step, step, count);   \
    const bvec4 is_kept = equal(equals(entries, 0), bvec4((kMaskRules >> 2 * i & 3) == kHideMask));                 \
    scores = (kMaskRules >> 2 * i & 3) == kAddMask ? scores + entries : choose(is_kept, scores, vec4(p.fills[i]));  \
  }

// From the products of a query with `count` neighbouring keys, which are all valid, to their scores.
vec4 scores_of(vec4 products, int query, int key, int count) {
  vec4 scores = products * p.scale;
  if (kHasCap) scores = p.cap * hyperbolic_tangent(scores / p.cap);
  APPLY_MASK(0) APPLY_MASK(1) APPLY_MASK(2) APPLY_MASK(3)
  return scores;
}

// What is subtracted from the scores of a row, given the highest so far.
vec4 shift_for(vec4 highest) { return choose(equals(highest, -INFINITY), vec4(0), highest); }

// `total` lacks the sink's weight.
void store_sums(int query, int i, vec4 sums, float total, float highest) {
  if (kHasSinks) total += exponential(sink - shift_for(vec4(highest))).x;
  const bool is_nan_total = is_nan(vec4(total)).x;
  const bool is_zero = is_nan_total ? kUndefined == kZeroIfUndefined : total == 0 && kUndefined != kNaNIfUndefined;
  sums = is_zero || first_key(query) == last_key(query) ? vec4(0) : (total == 0 ? vec4(NAN) : sums / total);
  [[unroll]] for (int j = 0; j < 4; ++j) {
    if (i + j < kValueSize) store(result_start + query * p.result.row_stride + (i + j) * p.result.column_stride, sums[j]);
  }
}
