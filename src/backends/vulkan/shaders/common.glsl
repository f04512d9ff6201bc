// The start of every shader, which first defines PARAMETERS as its struct and later defines `run`.
//
// Each is compiled twice. With HALVES, any binding may hold float16, which needs the device's 16-bit storage.
#extension GL_EXT_control_flow_attributes : require
#ifdef HALVES
#extension GL_EXT_shader_16bit_storage : require
#endif

#include "shared.h"

layout(local_size_x = kThreads) in;

layout(constant_id = kHalvesId) const int kHalves = 0;

// Whether a shader gives its results four at a time, at indices that are multiples of four.
layout(constant_id = kQuadsId) const bool kQuads = false;

layout(binding = 0, std140) uniform Parameters {
  Common shared_part;
  PARAMETERS p;
};

#define THREAD int(gl_LocalInvocationIndex)
#define INFINITY uintBitsToFloat(0x7F800000u)
#define NAN uintBitsToFloat(0x7FC00000u)

#define ARRAY(number, access, type, name) \
  layout(binding = number, std430) access buffer name##_block { type name[]; }

#ifdef HALVES
#define ARRAYS(number, access, name)               \
  ARRAY(number, access, float, name##_floats);     \
  ARRAY(number, access, vec4, name##_quads);       \
  ARRAY(number, access, float16_t, name##_halves); \
  ARRAY(number, access, f16vec4, name##_half_quads)
#define IF_HALVES(number, statement) \
  if ((kHalves >> (number) & 1) != 0) statement else
#else
#define ARRAYS(number, access, name)           \
  ARRAY(number, access, float, name##_floats); \
  ARRAY(number, access, vec4, name##_quads)
#define IF_HALVES(number, statement)
#endif

// Declares a binding of reals with three ways to read it: one element, an aligned four, and `count` of up to four that
// are `step` apart. There the last one repeats.
#define REALS(number, name)                                                                   \
  ARRAYS(number, readonly, name);                                                             \
  float name(int at) {                                                                        \
    IF_HALVES(number, return float(name##_halves[at]);) return name##_floats[at];             \
  }                                                                                           \
  vec4 name##_quad(int at) {                                                                  \
    IF_HALVES(number, return vec4(name##_half_quads[at >> 2]);) return name##_quads[at >> 2]; \
  }                                                                                           \
  vec4 name##_run(int at, int step, int count) {                                              \
    const ivec4 each = at + min(ivec4(0, 1, 2, 3), count - 1) * step;                         \
    return vec4(name(each.x), name(each.y), name(each.z), name(each.w));                      \
  }

ARRAYS(kResultBinding, writeonly, result);

void store(int at, float value) {
  IF_HALVES(kResultBinding, result_halves[at] = float16_t(value);) result_floats[at] = value;
}

void store_quad(int at, vec4 value) {
  IF_HALVES(kResultBinding, result_half_quads[at >> 2] = f16vec4(value);) result_quads[at >> 2] = value;
}

// For numbers that are not negative.
int quotient(int x, int y) { return int(uint(x) / uint(y)); }
int remainder(int x, int y) { return int(uint(x) % uint(y)); }
int quotient_up(int x, int y) { return quotient(x + y - 1, y); }

// Takes the lowest digit in this base off a number.
int take(inout int number, int base) {
  const int rest = quotient(number, base);
  const int digit = number - rest * base;
  number = rest;
  return digit;
}

// Declares a function from an index to the offsets of a Nest's operands.
#define LOCATOR(name, nest)                                                        \
  ivec4 name(int index) {                                                          \
    ivec4 offsets = nest.offsets;                                                  \
    for (int axis = 0; axis < nest.rank - 1; ++axis)                               \
      offsets += take(index, nest.extents[axis >> 2][axis & 3]) * nest.strides[axis]; \
    return offsets + index * nest.strides[nest.rank - 1];                          \
  }

void run(int group);

// One axis of a dispatch may hold as few as 65,535 workgroups, so they come in rows.
void main() {
  const int group = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
  if (group < shared_part.groups) run(group);
}
