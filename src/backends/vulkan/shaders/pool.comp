// Pooling. A thread has one channel of one pixel, or with kQuads four.
#version 450
#define PARAMETERS Sliding
#define WINDOW p
#include "common.glsl"
#include "chain.glsl"
#include "window.glsl"

layout(constant_id = kFirstOwnId) const int kKind = kMaxPool;

REALS(kFirstOwnBinding, image)

// How many of each axis's taps lie before `end`.
ivec3 taps_before(ivec3 end, ivec3 origin) {
  return min(ivec3((uvec3(max(end - origin, 0)) + p.dilation.xyz - 1) / p.dilation.xyz), p.size.xyz);
}

void run(int group) {
  int pixel = group * kThreads + THREAD;
  if (pixel >= p.count) return;
  const int index = pixel * kWidth;
  const int channel = take(pixel, quotient(p.image.w, kWidth)) * kWidth;
  const ivec4 origin = window_origin(pixel);
  const ivec3 first = taps_before(ivec3(0), origin.xyz);
  const ivec3 last = taps_before(p.image.xyz, origin.xyz);
  vec4 total = vec4(kKind == kMaxPool ? -INFINITY : 0);
  for (int z = first.x; z < last.x; ++z) {
    for (int y = first.y; y < last.y; ++y) {
      vec4 row = vec4(0);  // A sum for each row loses less than one for a whole large window.
      for (int x = first.z; x < last.z; ++x) {
        const int at = pixel_offset(origin, ivec3(z, y, x) * p.dilation.xyz) + channel;
        const vec4 value = kQuads ? image_quad(at) : vec4(image(at));
        if (kKind == kMaxPool) total = greatest(total, value);
        row += value;
      }
      if (kKind != kMaxPool) total += row;
    }
  }
  const vec3 counted = kKind == kMeanPool ? last - first : taps_before(p.image.xyz + p.pad_end.xyz, origin.xyz);
  const float count = counted.x * counted.y * counted.z;
  if (kKind == kMeanPool || kKind == kPaddedMeanPool) total = count == 0 ? vec4(NAN) : total / count;
  finish_at(index, channel, kWidth, total);
}
