// Reads A at places that the indices B give. A thread does one quad, which has one list of p.depth
// indices, p.own_offset apart. Index i is into an axis of p.sizes[i] elements, p.own_steps[i]
// apart. For kBlend, all are into the first such axis, and the weights C are laid out as B is.
#version 450
#include "common.glsl"
#include "longs.glsl"

void blend(ivec4 at, int left) {
  vec4 sum = vec4(0);
  for (int i = 0; i < p.depth; ++i) {
    float weight = number_c(at.z + i * p.own_offset);
    int place = at.x + int(long_b(at.y + i * p.own_offset).x) * p.own_steps.x;
    if (weight != 0) sum += weight * read_a(place, p.steps.x, left);
  }
  write_output(at.w, p.steps.w, left, sum);
}

void look_up(ivec4 at, int left) {
  for (int i = 0; i < p.depth; ++i) {
    uvec2 given = long_b(at.y + i * p.own_offset);
    int index = int(given.x);
    if (!fits_int(given) || index < -p.sizes[i] || index >= p.sizes[i]) {
      if (kOperation == kLookUp) {
        report_fault(kBadIndex, given, p.sizes[i]);
      } else {
        write_codes(at.w, p.steps.w, left, uvec4(0));
      }
      return;
    }
    at.x += (index < 0 ? index + p.sizes[i] : index) * p.own_steps[i];
  }
  if (kFormatA == kInt64) {
    write_long(at.w, long_a(at.x));
  } else if (kFormatA == kFormatOutput) {
    write_codes(at.w, p.steps.w, left, codes_a(at.x, p.steps.x, left));
  } else {
    write_output(at.w, p.steps.w, left, read_a(at.x, p.steps.x, left));
  }
}

void main() {
  int index = thread_index();
  if (index >= p.count) return;
  int left;
  ivec4 at = locate_quad(index, left);
  if (kOperation == kBlend) {
    blend(at, left);
  } else {
    look_up(at, left);
  }
}
