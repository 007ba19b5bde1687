// The bindings, specialisation constants and addressing that all kernels share.
#extension GL_EXT_control_flow_attributes : require
#if STORAGE_BITS == 16
#extension GL_EXT_shader_16bit_storage : require
#define Stored float16_t
#define Stored4 f16vec4
#else
#define Stored float
#define Stored4 vec4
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

// Not 0 in the later parts of a dispatch that was split.
layout(push_constant) uniform Part { int first_group; };
layout(std140, binding = 0) uniform Uniforms { Parameters p; };

const ivec4 kLanes = ivec4(0, 1, 2, 3);
#define INFINITY uintBitsToFloat(0x7f800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7fc00000u)

// read_<name> gives the quad at `at`. Of a quad with fewer than four elements `left`, the last is
// repeated.
#define INPUT(index, name, access)                                                           \
  layout(binding = index) readonly buffer name##_scalars { Stored name##_elements[]; };      \
  layout(binding = index) readonly buffer name##_vectors { Stored4 name##_quads[]; };        \
  vec4 read_##name(int at, int step, int left) {                                             \
    if (access == kVector) return vec4(name##_quads[at >> 2]);                               \
    if (access == kSplat) return vec4(float(name##_elements[at]));                           \
    ivec4 lanes = at + min(kLanes, left - 1) * step;                                         \
    return vec4(float(name##_elements[lanes.x]), float(name##_elements[lanes.y]),            \
                float(name##_elements[lanes.z]), float(name##_elements[lanes.w]));           \
  }

INPUT(1, a, kAccessA)
INPUT(2, b, kAccessB)
INPUT(3, c, kAccessC)
INPUT(4, residual, kAccessOutput)
layout(binding = 5) writeonly buffer output_scalars { Stored output_elements[]; };
layout(binding = 5) writeonly buffer output_vectors { Stored4 output_quads[]; };

void write_output(int at, int step, int left, vec4 value) {
#if STORAGE_BITS == 16
  // Finite stays finite: masks are often built from the lowest float32, and 0 * inf is NaN.
  value = mix(value, clamp(value, -65504.0, 65504.0), lessThan(abs(value), vec4(INFINITY)));
#endif
  if (kAccessOutput == kVector) {
    output_quads[at >> 2] = Stored4(value);
    return;
  }
  [[dont_unroll]] for (int lane = 0; lane < min(left, 4); ++lane) {
    output_elements[at + lane * step] = Stored(value[lane]);
  }
}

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

bool in_image(ivec2 pixel) { return all(lessThan(uvec2(pixel), uvec2(p.image_size))); }
int pixel_offset(ivec2 pixel) { return pixel.x * p.image_steps.x + pixel.y * p.image_steps.y; }
