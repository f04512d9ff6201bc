// The rotary embedding, an element for each thread.
#version 450
#define PARAMETERS RotaryParameters
#include "common.glsl"
#include "chain.glsl"

layout(constant_id = kFirstOwnId) const int kPairing = kNeighbours;
layout(constant_id = kFirstOwnId + 1) const bool kHasPositions = false;

REALS(kFirstOwnBinding, x)
REALS(kFirstOwnBinding + 1, cosines)
REALS(kFirstOwnBinding + 2, sines)
ARRAY(kFirstOwnBinding + 3, readonly, int, positions);
LOCATOR(locate, p.rows)

void run(int group) {
  const int index = group * kThreads + THREAD;
  if (index >= p.count) return;
  int row = index;
  const int i = take(row, p.size);
  ivec4 at = locate(row);
  float value = x(at.x + i);
  if (i < 2 * p.pairs) {
    if (kHasPositions) at.yz += positions[at.w] * ivec2(p.cosine_pitch, p.sine_pitch);
    const bool is_first = kPairing == kNeighbours ? (i & 1) == 0 : i < p.pairs;
    const int distance = kPairing == kNeighbours ? 1 : p.pairs;
    const int entry = kPairing == kNeighbours ? i >> 1 : (kPairing == kApart && !is_first ? i - p.pairs : i);
    const float partner = x(at.x + i + (is_first ? distance : -distance));
    value = value * cosines(at.y + entry) + (is_first ? -partner : partner) * sines(at.z + entry);
  }
  finish(index, vec4(value));
}
