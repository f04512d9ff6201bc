// Depthwise convolution. A thread has kDepthwisePixels neighbours in a row, and of those one channel or with kQuads four.
// For each row of taps, it reads each pixel and each weight once.
#version 450
#define PARAMETERS Sliding
#define WINDOW p
#include "common.glsl"
#include "chain.glsl"
#include "window.glsl"

// Of the last spatial axis: how many taps are taken at once, and the stride. More than one needs a dilation of 1.
layout(constant_id = kFirstOwnId) const int kTaps = 1;
layout(constant_id = kFirstOwnId + 1) const int kStride = 1;
layout(constant_id = kFirstOwnId + 2) const int kFiltersPerChannel = 1;

REALS(kFirstOwnBinding, image)
REALS(kFirstOwnBinding + 1, weights)  // [taps, filters]

vec4 pixel_at(ivec4 origin, ivec3 distance, int channel) {
  const int at = pixel_offset(origin, distance);
  if (at < 0) return vec4(0);
  return kQuads ? image_quad(at + channel) : vec4(image(at + channel));
}

void run(int group) {
  int row = group * kThreads + THREAD;
  if (row >= p.count) return;
  const int filter_ = take(row, quotient(p.result.w, kWidth)) * kWidth;
  const int channel = quotient(filter_, kFiltersPerChannel);
  const int first_x = take(row, quotient_up(p.result.z, kDepthwisePixels)) * kDepthwisePixels;
  const ivec4 origin = window_origin(first_x, row);

  vec4 sums[kDepthwisePixels];
  [[unroll]] for (int i = 0; i < kDepthwisePixels; ++i) sums[i] = vec4(0);
  int next_weight = filter_;
  for (int z = 0; z < p.size.x; ++z) {
    for (int y = 0; y < p.size.y; ++y) {
      for (int x = 0; x < p.size.z; x += kTaps) {
        const ivec3 distance = ivec3(z, y, x) * p.dilation.xyz;
        // Where windows do not overlap, the pixels between them are left out.
        const int kStep = kStride < kTaps ? kStride : kTaps;
        vec4 pixels[(kDepthwisePixels - 1) * kStep + kTaps];
        [[unroll]] for (int i = 0; i < pixels.length(); ++i)
          pixels[i] = pixel_at(origin, distance + ivec3(0, 0, i / kStep * kStride + i % kStep), channel);
        [[unroll]] for (int tap = 0; tap < kTaps; ++tap, next_weight += p.result.w) {
          const vec4 weight = kQuads ? weights_quad(next_weight) : vec4(weights(next_weight));
          [[unroll]] for (int i = 0; i < kDepthwisePixels; ++i) sums[i] += pixels[i * kStep + tap] * weight;
        }
      }
    }
  }
  [[unroll]] for (int i = 0; i < kDepthwisePixels; ++i) {
    if (first_x + i < p.result.z) finish_at((row * p.result.z + first_x + i) * p.result.w + filter_, filter_, kWidth, sums[i]);
  }
}
