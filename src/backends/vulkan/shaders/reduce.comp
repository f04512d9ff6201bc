// Sums, means, products, minimums and maximums.
#version 450
#include "lines.glsl"

layout(constant_id = kFirstOwnId) const int kFunction = kAdd;

void run(int group) {
  choose_line(group);
  vec4 own = vec4(kFunction == kAdd ? 0 : (kFunction == kMul ? 1 : (kFunction == kMin ? INFINITY : -INFINITY)));
  FOR_OWN_ELEMENTS(i) own = combine(kFunction, own, element(i));
  const float total = over_line(kFunction, own);
  if (lane == 0 && line < p.lines) finish(line, vec4(p.number == 0 ? NAN : total / p.number));
}
