// Interpolation along one axis. The host has listed each position's taps, and a negative offset ends a list.
#version 450
#define PARAMETERS LookUpParameters
#include "common.glsl"
#include "chain.glsl"

REALS(kFirstOwnBinding, source)
ARRAY(kFirstOwnBinding + 1, readonly, ivec2, table);

void run(int group) {
  const int index = (group * kThreads + THREAD) * kWidth;
  if (index >= p.count) return;
  int outer = index;
  const int within = take(outer, p.inner);
  const int first = take(outer, p.extent) * p.taps;
  vec4 sum = vec4(table[first].x < 0 ? p.outside : 0);
  for (int i = first; i < first + p.taps && table[i].x >= 0; ++i) {
    const int at = outer * p.source_pitch + table[i].x + within;
    sum += intBitsToFloat(table[i].y) * (kQuads ? source_quad(at) : vec4(source(at)));
  }
  finish(index, sum);
}
