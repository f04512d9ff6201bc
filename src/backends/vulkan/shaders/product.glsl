// How GEMM and GEMV read their operands. Whatever lies beyond K reads as zero.
#define PARAMETERS ProductParameters
#define WINDOW p.window
#include "common.glsl"
#include "chain.glsl"
#include "weights.glsl"
#include "window.glsl"

// With quads, an operand is read in aligned fours along the axis in which it is dense.
layout(constant_id = kFirstOwnId + 4) const bool kIsConv = false;
layout(constant_id = kFirstOwnId + 5) const bool kLeftQuads = false;
layout(constant_id = kFirstOwnId + 6) const bool kRightQuads = false;
layout(constant_id = kFirstOwnId + 7) const bool kRightAlongK = false;

REALS(kFirstOwnBinding, left)
REALS(kFirstOwnBinding + 1, right)
LOCATOR(locate_batch, p.batch)

vec4 within_depth(vec4 values, int k) { return choose(lessThan(k + ivec4(0, 1, 2, 3), ivec4(p.k)), values, vec4(0)); }

// What `left_four` needs to know of a row. Those beyond M repeat the last.
ivec4 left_row(int m) {
  m = min(m, p.m - 1);
  return kIsConv ? window_origin(m) : ivec4(m * p.left_row_stride);
}

// The same of a depth: for a convolution, the distance of its tap and then its channel.
ivec4 left_depth(int k) {
  if (!kIsConv || k >= p.k) return ivec4(0);
  const int channel = take(k, p.group_channels);
  return ivec4(tap_distance(k), channel);
}

// The elements of a row from k on. `depths` has the `left_depth` of each, or with quads of the first.
vec4 left_four(int start, ivec4 row, int k, ivec4 depths[4]) {
  if (k >= p.k) return vec4(0);
  if (!kIsConv) {
    if (kLeftQuads) return left_quad(start + row.x + k);
    return within_depth(left_run(start + row.x + k * p.left_depth_stride, p.left_depth_stride, p.k - k), k);
  }
  vec4 values = vec4(0);
  [[unroll]] for (int i = 0; i < (kLeftQuads ? 1 : 4); ++i) {
    const int pixel = pixel_offset(row, depths[i].xyz);
    if (pixel < 0 || k + i >= p.k) continue;
    if (kLeftQuads) {
      values = left_quad(start + pixel + depths[i].w);
    } else {
      values[i] = left(start + pixel + depths[i].w);
    }
  }
  return values;
}

ivec4[4] left_depths(int k) { return ivec4[](left_depth(k), left_depth(k + 1), left_depth(k + 2), left_depth(k + 3)); }

vec2 widened(uint pair) {
  return kFormat == kHalfWords ? unpackHalf2x16(pair) : uintBitsToFloat(uvec2(pair << 16, pair & 0xFFFF0000u));
}

vec4 right_four(int at, int step, int count) {
  if (kFormat == kReals) return kRightQuads ? right_quad(at) : right_run(at, step, count);
  if (kRightQuads) return vec4(widened(words[at >> 1]), widened(words[(at >> 1) + 1]));
  vec4 values;
  [[unroll]] for (int i = 0; i < 4; ++i) values[i] = widened(short_at(2 * (at + min(i, count - 1) * step))).x;
  return values;
}

// Four depths from 32 * group + i on, each with the four columns from n on. The first of both lie within the matrix.
mat4 right_block(int start, int group, int i, int n) {
  const int k = 32 * group + i;
  mat4 block;
  if (kRightAlongK) {
    [[unroll]] for (int j = 0; j < 4; ++j) {
      const int column = min(n + j, p.n - 1);
      const int at = start + column * p.right_column_stride + k * p.right_depth_stride;
      block[j] = kFormat >= kCodes ? decode(column, group, i) : right_four(at, p.right_depth_stride, p.k - k);
      if (!kRightQuads) block[j] = within_depth(block[j], k);
    }
    return transpose(block);
  }
  [[unroll]] for (int j = 0; j < 4; ++j) {
    const int at = start + n * p.right_column_stride + min(k + j, p.k - 1) * p.right_depth_stride;
    block[j] = choose(bvec4(k + j < p.k), right_four(at, p.right_column_stride, p.n - n), vec4(0));
  }
  return block;
}

// sums + block * x, as four multiply-adds.
vec4 add_products(vec4 sums, mat4 block, vec4 x) {
  [[unroll]] for (int i = 0; i < 4; ++i) sums = fma(block[i], vec4(x[i]), sums);
  return sums;
}

void finish_product(ivec4 starts, int m, int n, vec4 sums) {
  if (m < p.m && n < p.n) finish_at(starts.z + m * p.result_row_stride + n, starts.w + n, p.n - n, sums);
}
