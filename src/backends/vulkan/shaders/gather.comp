// Every kind of Gather. The host has checked the indices, and turned them into offsets.
#version 450
#define PARAMETERS LookUpParameters
#include "common.glsl"
#include "chain.glsl"

REALS(kFirstOwnBinding, source)
ARRAY(kFirstOwnBinding + 1, readonly, int, table);

void run(int group) {
  const int index = (group * kThreads + THREAD) * kWidth;
  if (index >= p.count) return;
  int outer = index;
  int at = take(outer, p.inner);
  at += table[take(outer, p.extent)];
  at += outer * p.source_pitch;
  finish(index, kQuads ? source_quad(at) : vec4(source(at)));
}
