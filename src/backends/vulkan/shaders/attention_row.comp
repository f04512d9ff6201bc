// Attention for one query, as in decoding. For the scores, each thread has one key of a block. For the sums, it has four
// elements of the result and a share of the block's values.
#version 450
#include "attention.glsl"

const int kValueQuads = (kValueSize + 3) / 4;  // No more than kThreads.
const int kShares = kThreads / kValueQuads;

shared float by_key[kThreads];
shared vec4 partial_sums[kThreads];

void run(int group) {
  if (!choose_item(group)) return;
  const int quad = remainder(THREAD, kValueQuads);
  const int share = quotient(THREAD, kValueQuads);
  const int end = last_key(0);

  float highest = sink;
  float total = 0;
  vec4 sums = vec4(0);
  for (int block = first_key(0); block < end; block += kThreads) {
    const int count = min(end - block, kThreads);
    float score = -INFINITY;
    if (THREAD < count) {
      const int row = row_offset(block + THREAD, p.keys.row_stride);
      vec4 products = vec4(0);
      for (int i = 0; i < p.size; i += 4) products += query_four(0, i) * key_four(row, i);
      score = scores_of(vec4(products.x + products.y + products.z + products.w), 0, block + THREAD, 1).x;
    }
    by_key[THREAD] = score;
    barrier();

    const float before = highest;
    for (int i = 0; i < count; ++i) highest = max(highest, by_key[i]);
    const vec2 weights = exponential(vec4(before, score, 0, 0) - shift_for(vec4(highest))).xy;
    barrier();
    by_key[THREAD] = weights.y;
    barrier();

    total *= weights.x;
    sums *= weights.x;
    for (int i = share; i < count && share < kShares; i += kShares) {
      total += by_key[i];
      sums += by_key[i] * value_four(row_offset(block + i, p.values.row_stride), 4 * quad);
    }
    barrier();
  }

  by_key[THREAD] = total;
  partial_sums[THREAD] = sums;
  barrier();
  if (share > 0) return;
  for (int i = 1; i < kShares; ++i) {
    total += by_key[i * kValueQuads + quad];
    sums += partial_sums[i * kValueQuads + quad];
  }
  store_sums(0, 4 * quad, sums, total, highest);
}
