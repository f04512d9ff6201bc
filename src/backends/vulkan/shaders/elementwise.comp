// A chain by itself.
#version 450
#define PARAMETERS ElementwiseParameters
#include "common.glsl"
#include "chain.glsl"

void run(int group) {
  const int index = (group * kThreads + THREAD) * kWidth;
  if (index < p.count) finish(index, vec4(0));
}
