// What the shaders share that go along lines of a tensor, with p.lanes threads on each.
//
// With kQuads, the lines are dense, and a thread takes four neighbours at a time. Otherwise only the first component of
// a vector counts. A thread without a line still has to reach each barrier.
#define PARAMETERS LineParameters
#include "common.glsl"
#include "chain.glsl"

REALS(kFirstOwnBinding, x)

shared float partial[kThreads];

int line;
int lane;
int lane_distance;  // In threads.
int line_start;
int line_length;

void choose_line(int group) {
  const int lines = quotient(kThreads, p.lanes);
  const bool is_dense = p.inner == 1 || p.run > 1;
  lane = is_dense ? remainder(THREAD, p.lanes) : quotient(THREAD, lines);
  lane_distance = is_dense ? 1 : lines;
  line = group * lines + (is_dense ? quotient(THREAD, p.lanes) : remainder(THREAD, lines));

  int outer = line;
  const int inner = take(outer, p.inner);
  const int skipped = take(outer, p.parts) * p.part_length;
  line_start = (outer * p.extent + skipped) * p.inner + inner * p.run;
  line_length = line < p.lines ? min(p.part_length, p.extent - skipped) : 0;
}

#define FOR_OWN_ELEMENTS(i) for (int i = lane * kWidth; i < line_length; i += p.lanes * kWidth)

int element_index(int i) {
  if (p.run == 1) return line_start + i * p.inner;
  const int within = take(i, p.run);
  return line_start + i * p.inner * p.run + within;
}

vec4 element(int i) { return kQuads ? x_quad(element_index(i)) : vec4(x(element_index(i))); }

// `function` is kAdd, kMul, kMin or kMax.
vec4 combine(int function, vec4 x, vec4 y) {
  return function == kAdd ? x + y : (function == kMul ? x * y : (function == kMin ? least(x, y) : greatest(x, y)));
}

// Combines what the threads of a line have, and gives each of them the result.
float over_line(int function, vec4 own) {
  if (kQuads) {
    own = combine(function, own, own.zwxy);
    own = combine(function, own, own.yxwz);
  }
  partial[THREAD] = own.x;
  barrier();
  for (int others = p.lanes >> 1; others > 0; others >>= 1) {
    if (lane < others)
      partial[THREAD] = combine(function, vec4(partial[THREAD]), vec4(partial[THREAD + others * lane_distance])).x;
    barrier();
  }
  const float total = partial[THREAD - lane * lane_distance];
  barrier();
  return total;
}
