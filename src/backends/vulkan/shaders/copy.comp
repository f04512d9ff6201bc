// The strided copy, in which slices, broadcasts, concatenations and padding end.
#version 450
#define PARAMETERS CopyParameters
#include "common.glsl"

REALS(kFirstOwnBinding, source)
LOCATOR(locate, p.nest)

void run(int group) {
  const int index = (group * kThreads + THREAD) * p.width;
  if (index >= p.count) return;
  const ivec4 at = locate(index);
  if (p.width == 4) {
    store_quad(at.y, source_quad(at.x));
  } else {
    store(at.y, source(at.x));
  }
}
