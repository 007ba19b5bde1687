// The bindings, specialisation constants and addressing that all kernels share.
#extension GL_EXT_control_flow_attributes : require
#ifdef SHUFFLES
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

#include "interface.h"

// In the order of Variant's fields.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int kThreadsX = 1;
layout(constant_id = 2) const int kThreadsY = 1;
layout(constant_id = 3) const int kOperation = 0;
layout(constant_id = 4) const int kActivation = 0;
layout(constant_id = 5) const int kOuterRank = 0;
layout(constant_id = 6) const int kAccessA = 0;
layout(constant_id = 7) const int kAccessB = 0;
layout(constant_id = 8) const int kAccessC = 0;
layout(constant_id = 9) const int kAccessOutput = 0;
const int kThreads = kThreadsX * kThreadsY;
// Each kernel gives ids 10 to 13 its own meaning.
layout(constant_id = 14) const int kFormatA = 0;
layout(constant_id = 15) const int kFormatB = 0;
layout(constant_id = 16) const int kFormatC = 0;
layout(constant_id = 17) const int kFormatD = 0;
layout(constant_id = 18) const int kFormatE = 0;
layout(constant_id = 19) const int kFormatF = 0;
layout(constant_id = 20) const int kFormatOutput = 0;

// Not 0 in the later parts of a dispatch that was split.
layout(push_constant) uniform Part { int first_group; };
layout(std140, binding = 0) uniform Uniforms { Parameters p; };

const ivec4 kLanes = ivec4(0, 1, 2, 3);
#define INFINITY uintBitsToFloat(0x7f800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7fc00000u)

#include "operands.glsl"

int group_index() { return first_group + int(gl_WorkGroupID.x); }
int thread_index() { return group_index() * kThreads + int(gl_LocalInvocationID.x); }
int divide_up(int a, int b) { return (a + b - 1) / b; }

// Splits the fastest coordinate, which has `size` values, off a flat index.
int split_off(inout int index, int size) {
  int rest = int(uint(index) / uint(size));
  int coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

// Where each operand starts, for one flat index over the outer axes.
ivec4 locate(int index) {
  ivec4 at = p.offsets;
  [[unroll]] for (int axis = 0; axis < kOuterRank; ++axis) {
    int coordinate = axis == kOuterRank - 1 ? index : split_off(index, p.dims[axis / 4][axis % 4]);
    at += coordinate * p.strides[axis];
  }
  return at;
}

// The same for one flat index over all quads, and how many elements its row has left.
ivec4 locate_quad(int index, out int left) {
  int column = 4 * (kOuterRank == 0 ? index : split_off(index, divide_up(p.columns, 4)));
  left = p.columns - column;
  return locate(index) + column * p.steps;
}

bool in_image(ivec2 pixel) { return all(lessThan(uvec2(pixel), uvec2(p.image_size))); }
int pixel_offset(ivec2 pixel) { return pixel.x * p.image_steps.x + pixel.y * p.image_steps.y; }
