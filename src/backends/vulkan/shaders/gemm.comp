// Matrix products, and convolutions as implicit ones. A workgroup has a tile of the result, and takes both operands
// through shared memory kGemmDepth at a time. Each thread keeps kRows by 4 * kColumnQuads sums in registers.
#version 450
#include "product.glsl"

layout(constant_id = kFirstOwnId + 8) const int kRows = 4;
layout(constant_id = kFirstOwnId + 9) const int kColumnQuads = 1;
layout(constant_id = kFirstOwnId + 10) const int kAcross = 8;  // The threads along N.

const int kDown = kThreads / kAcross;
const int kTileRows = kDown * kRows;
const int kTileQuads = kAcross * kColumnQuads;
const int kDepthQuads = kGemmDepth / 4;
const int kLoadedRows = kTileRows * kDepthQuads / kThreads;

shared vec4 left_tile[kTileRows * kDepthQuads];
shared vec4 right_tile[kGemmDepth * kTileQuads];

void run(int group) {
  const int first_n = take(group, quotient_up(p.n, 4 * kTileQuads)) * 4 * kTileQuads;
  const int first_m = take(group, quotient_up(p.m, kTileRows)) * kTileRows;
  const ivec4 starts = locate_batch(group);
  const int across = remainder(THREAD, kAcross);
  const int down = quotient(THREAD, kAcross);

  // What this thread loads. Neighbouring threads read neighbouring memory.
  ivec4 rows[kLoadedRows];
  [[unroll]] for (int i = 0; i < kLoadedRows; ++i) rows[i] = left_row(first_m + quotient(i * kThreads + THREAD, kDepthQuads));
  const int left_k = 4 * remainder(THREAD, kDepthQuads);
  const int right_k = kRightAlongK ? left_k : 4 * quotient(THREAD, kTileQuads);
  const int right_quad = kRightAlongK ? quotient(THREAD, kDepthQuads) : remainder(THREAD, kTileQuads);

  vec4 sums[kRows * kColumnQuads];
  [[unroll]] for (int i = 0; i < kRows * kColumnQuads; ++i) sums[i] = vec4(0);

  for (int first_k = 0; first_k < p.k; first_k += kGemmDepth) {
    const ivec4 depths[4] = left_depths(first_k + left_k);
    [[unroll]] for (int i = 0; i < kLoadedRows; ++i)
      left_tile[i * kThreads + THREAD] = left_four(starts.x, rows[i], first_k + left_k, depths);
    if (THREAD < kDepthQuads * kTileQuads) {
      const int k = first_k + right_k;
      const int n = first_n + 4 * right_quad;
      const mat4 block = k < p.k && n < p.n ? right_block(starts.y, k >> 5, k & 31, n) : mat4(0);
      [[unroll]] for (int i = 0; i < 4; ++i) right_tile[(right_k + i) * kTileQuads + right_quad] = block[i];
    }
    barrier();

    for (int quad = 0; quad < kDepthQuads; ++quad) {
      mat4 blocks[kColumnQuads];
      [[unroll]] for (int j = 0; j < kColumnQuads; ++j) {
        [[unroll]] for (int i = 0; i < 4; ++i) blocks[j][i] = right_tile[(4 * quad + i) * kTileQuads + j * kAcross + across];
      }
      [[unroll]] for (int i = 0; i < kRows; ++i) {
        const vec4 x = left_tile[(i * kDown + down) * kDepthQuads + quad];
        [[unroll]] for (int j = 0; j < kColumnQuads; ++j)
          sums[i * kColumnQuads + j] = add_products(sums[i * kColumnQuads + j], blocks[j], x);
      }
    }
    barrier();
  }

  // Unrolled, this would hold the chain many times over. The sums move up instead, since an index that varies would take
  // them out of the registers.
  [[dont_unroll]] for (int row = 0; row < kRows; ++row) {
    [[unroll]] for (int j = 0; j < kColumnQuads; ++j)
      finish_product(starts, first_m + row * kDown + down, first_n + 4 * (j * kAcross + across), sums[j]);
    [[unroll]] for (int i = 0; i < (kRows - 1) * kColumnQuads; ++i) sums[i] = sums[i + kColumnQuads];
  }
}
