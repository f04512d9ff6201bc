// Layer, group and root-mean-square norms. The scale and the bias are in the chain.
#version 450
#include "lines.glsl"

layout(constant_id = kFirstOwnId) const bool kCentered = true;

void run(int group) {
  choose_line(group);
  // A mean far from zero is rounded coarsely, so the second pass also finds what it is off by.
  float mean = 0;
  float correction = 0;
  vec4 own = vec4(0);
  if (kCentered) {
    FOR_OWN_ELEMENTS(i) own += element(i);
    mean = over_line(kAdd, own) / p.extent;
  }
  vec4 squares = vec4(0);
  own = vec4(0);
  FOR_OWN_ELEMENTS(i) {
    const vec4 deviation = element(i) - mean;
    own += deviation;
    squares += deviation * deviation;
  }
  if (kCentered) correction = over_line(kAdd, own) / p.extent;
  const float variance = greatest(vec4(over_line(kAdd, squares) / p.extent - correction * correction), vec4(0)).x;
  const float scale = 1 / sqrt(variance + p.number);
  FOR_OWN_ELEMENTS(i) {
    precise vec4 deviation = element(i) - mean;
    deviation -= correction;
    finish(element_index(i), deviation * scale);
  }
}
