// Broadcasting arithmetic, and every strided copy. A thread does one quad.
#version 450
#include "common.glsl"
#include "functions.glsl"

void main() {
  int index = thread_index();
  if (index >= p.count) return;
  int column = 4 * (kOuterRank == 0 ? index : split_off(index, divide_up(p.columns, 4)));
  int left = p.columns - column;
  ivec4 at = locate(index) + column * p.steps;

  vec4 value = kAccessA == kAbsent ? vec4(0) : read_a(at.x, p.steps.x, left);
  if (kOperation == kWhere) {
    bvec4 condition = notEqual(value, vec4(0));
    value = mix(read_c(at.z, p.steps.z, left), read_b(at.y, p.steps.y, left), condition);
  } else if (kOperation != kCopy) {
    value = combine(kOperation, value, read_b(at.y, p.steps.y, left));
  }
  write_output(at.w, p.steps.w, left, apply(kActivation, value));
}
