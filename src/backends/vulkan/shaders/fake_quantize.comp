// FakeQuantize. Each group is one part of its row.
#version 450
#include "lines.glsl"

void run(int group) {
  choose_line(group);
  vec4 own = vec4(0);
  FOR_OWN_ELEMENTS(i) own = greatest(own, abs(element(i)));
  const float largest = over_line(kMax, own);
  const float inverse = largest > p.number ? 127 / largest : 0;
  FOR_OWN_ELEMENTS(i) {
    const vec4 rounded = roundEven(element(i) * inverse) * (largest / 127);
    finish(element_index(i), choose(is_finite(vec4(largest)), rounded, vec4(NAN)));
  }
}
