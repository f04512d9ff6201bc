// Attention for up to 32 queries, against 32 keys at a time. The threads form a square of eight by eight. Each has four
// queries: their scores with four of the keys, and four of each 32 elements of their results.
#version 450
#include "attention.glsl"

const int kSide = 8;
const int kBlock = 4 * kSide;
const int kChunks = (kValueSize + kBlock - 1) / kBlock;
const int kPitch = kSide + 1;  // In quads. The padding spreads a column over the memory banks.
const float kUnseen = -1;      // The weight of a key outside a query's band.

shared vec4 left_tile[kTileQueries * kPitch];  // Queries, and later their weights.
shared vec4 right_tile[kBlock * kPitch];       // Keys, and later values.
shared vec4 by_query[kThreads];                // One number for each of a thread's queries.

void run(int group) {
  if (!choose_item(group)) return;
  const int across = remainder(THREAD, kSide);
  const int down = quotient(THREAD, kSide);
  const int end = last_key(item.count - 1);

  vec4 highest = vec4(sink);  // These two have a component for each query.
  vec4 totals = vec4(0);
  mat4 sums[kChunks];
  [[unroll]] for (int chunk = 0; chunk < kChunks; ++chunk) sums[chunk] = mat4(0);

  for (int block = first_key(0); block < end; block += kBlock) {
    mat4 scores = mat4(0);
    for (int depth = 0; depth < p.size; depth += kBlock) {
      const int i = depth + 4 * across;
      [[unroll]] for (int j = 0; j < 4; ++j) {
        const int query = j * kSide + down;
        const int key = block + 4 * down + j;
        left_tile[query * kPitch + across] = query < item.count && i < p.size ? query_four(query, i) : vec4(0);
        right_tile[query * kPitch + across] =
            key < end && i < p.size ? key_four(row_offset(key, p.keys.row_stride), i) : vec4(0);
      }
      barrier();
      for (int quad = 0; quad < kSide; ++quad) {
        mat4 own_keys;
        [[unroll]] for (int j = 0; j < 4; ++j) own_keys[j] = right_tile[(j * kSide + across) * kPitch + quad];
        [[unroll]] for (int j = 0; j < 4; ++j) scores[j] += left_tile[(j * kSide + down) * kPitch + quad] * own_keys;
      }
      barrier();
    }

    const int key = block + 4 * across;
    bvec4 is_seen[4];
    vec4 own_highest;
    [[unroll]] for (int j = 0; j < 4; ++j) {
      const int query = min(j * kSide + down, item.count - 1);
      const int first = first_key(query);
      is_seen[j] = lessThan(uvec4(key + ivec4(0, 1, 2, 3) - first), uvec4(last_key(query) - first));
      if (key < end) scores[j] = scores_of(scores[j], query, key, end - key);
      scores[j] = choose(is_seen[j], scores[j], vec4(-INFINITY));
      own_highest[j] = max(max(scores[j].x, scores[j].y), max(scores[j].z, scores[j].w));
    }
    by_query[THREAD] = own_highest;
    barrier();

    const vec4 before = highest;
    for (int i = 0; i < kSide; ++i) highest = max(highest, by_query[down * kSide + i]);
    const vec4 shifts = shift_for(highest);
    const vec4 decay = exponential(before - shifts);
    totals *= decay;
    [[unroll]] for (int j = 0; j < 4; ++j) {
      const vec4 weights = exponential(scores[j] - shifts[j]);
      totals[j] += weights.x + weights.y + weights.z + weights.w;
      left_tile[(j * kSide + down) * kPitch + across] = choose(is_seen[j], weights, vec4(kUnseen));
    }

    // An unseen value may be NaN, so a weight of zero would not do.
    const bool is_all_seen = block >= first_key(item.count - 1) && block + kBlock <= last_key(0);
    [[unroll]] for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int i = chunk * kBlock + 4 * across;
      [[unroll]] for (int j = 0; j < 4; ++j) {
        const int row = j * kSide + down;
        right_tile[row * kPitch + across] =
            block + row < end && i < kValueSize ? value_four(row_offset(block + row, p.values.row_stride), i) : vec4(0);
        sums[chunk][j] *= decay[j];
      }
      barrier();
      for (int quad = 0; quad < kSide; ++quad) {
        mat4 own_values;
        [[unroll]] for (int j = 0; j < 4; ++j) own_values[j] = right_tile[(4 * quad + j) * kPitch + across];
        [[unroll]] for (int j = 0; j < 4; ++j) {
          const vec4 weights = left_tile[(j * kSide + down) * kPitch + quad];
          if (is_all_seen) {
            sums[chunk][j] += own_values * weights;
          } else {
            [[unroll]] for (int k = 0; k < 4; ++k)
              sums[chunk][j] += choose(bvec4(weights[k] == kUnseen), vec4(0), own_values[k] * weights[k]);
          }
        }
      }
      barrier();
    }
  }

  by_query[THREAD] = totals;
  barrier();
  totals = vec4(0);
  for (int i = 0; i < kSide; ++i) totals += by_query[down * kSide + i];
  [[unroll]] for (int i = 0; i < 4 * kChunks; ++i) {
    const int query = i % 4 * kSide + down;
    if (query < item.count) store_sums(query, i / 4 * kBlock + 4 * across, sums[i / 4][i % 4], totals[i % 4], highest[i % 4]);
  }
}
