// The softmax and its logarithm.
#version 450
#include "lines.glsl"

layout(constant_id = kFirstOwnId) const bool kLogarithmic = false;

void run(int group) {
  choose_line(group);
  vec4 own = vec4(-INFINITY);
  FOR_OWN_ELEMENTS(i) own = max(own, element(i));
  const float highest = over_line(kMax, own);

  // For a logarithm near zero, the greatest elements are counted apart: beside them, the others would be rounded away.
  vec4 own_ones = vec4(0);
  own = vec4(0);
  FOR_OWN_ELEMENTS(i) {
    const vec4 shifted = element(i) - highest;
    const bvec4 is_one = kLogarithmic ? equals(shifted, 0) : bvec4(false);
    own_ones += vec4(is_one);
    own += choose(is_one, vec4(0), exponential(shifted));
  }
  vec4 total = vec4(over_line(kAdd, own));
  if (kLogarithmic) {
    total += over_line(kAdd, own_ones) - 1;
    total = choose(below(total, 1), small_log1p(total), logarithm(1 + total));
  }
  FOR_OWN_ELEMENTS(i) {
    const vec4 shifted = element(i) - highest;
    finish(element_index(i), kLogarithmic ? shifted - total : exponential(shifted) / total);
  }
}
