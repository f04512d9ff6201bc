// Products with few rows, whose time goes into reading the weights. A workgroup has some columns of one row. Each thread
// has four of those for a share of K, and decodes their weights in registers.
#version 450
#include "product.glsl"

layout(constant_id = kFirstOwnId + 8) const int kLanes = 16;  // The threads that share K.

const int kTileQuads = kThreads / kLanes;
const int kRun = kFormat >= kCodes ? 32 : 4;  // The depths that a thread takes at once: those that share a scale.

shared vec4 partial_sums[kThreads];

void run(int group) {
  const int m = take(group, p.m);  // Rows come first, so that the later ones find the weights in the cache.
  const int first_n = take(group, quotient_up(p.n, 4 * kTileQuads)) * 4 * kTileQuads;
  const ivec4 starts = locate_batch(group);
  const ivec4 row = left_row(m);
  const int lane = kRightAlongK ? remainder(THREAD, kLanes) : quotient(THREAD, kTileQuads);
  const int quad = kRightAlongK ? quotient(THREAD, kLanes) : remainder(THREAD, kTileQuads);
  const int n = first_n + 4 * quad;

  vec4 sums = vec4(0);
  for (int first_k = lane * kRun; first_k < p.k && n < p.n; first_k += kLanes * kRun) {
    [[unroll]] for (int i = 0; i < kRun; i += 4) {
      const int k = first_k + i;
      if (kFormat <= kCodes && k >= p.k) continue;
      const mat4 block = right_block(starts.y, first_k >> 5, kRun == 32 ? i : k & 31, n);
      sums = add_products(sums, block, left_four(starts.x, row, k, left_depths(k)));
    }
  }
  partial_sums[lane * kTileQuads + quad] = sums;
  barrier();

  if (THREAD >= kTileQuads) return;
  sums = vec4(0);
  for (int i = 0; i < kLanes; ++i) sums += partial_sums[i * kTileQuads + THREAD];
  finish_product(starts, m, first_n + 4 * THREAD, sums);
}
