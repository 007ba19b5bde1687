// A thread walks one row in order: running totals, and exact reductions of integers.
#version 450
#include "common.glsl"
#include "longs.glsl"

layout(constant_id = 10) const int kResult = 0;

void walk_floats(ivec4 at) {
  float total = kOperation == kMul ? 1.0 : 0.0;
  for (int column = 0; column < p.columns; ++column, at += p.steps) {
    float next = kOperation == kMul ? total * number_a(at.x) : total + number_a(at.x);
    write_code(at.w, codes_for_output(vec4(kResult == kEarlierTotals ? total : next)).x);
    total = next;
  }
}

void walk_integers(ivec4 origin) {
  uvec2 total = kOperation == kAdd || kOperation == kMul ? uvec2(kOperation == kMul, 0) : long_a(origin.x);
  int place = 0;
  for (int column = 0; column < p.columns; ++column) {
    ivec4 at = origin + column * p.steps;
    uvec2 element = long_a(at.x);
    uvec2 next = combine_longs(kOperation, total, element);
    if (kResult == kLastPlace ? next == element : next != total) place = column;
    if (kResult >= kRunningTotals) write_long(at.w, kResult == kEarlierTotals ? total : next);
    total = next;
  }
  if (kResult < kRunningTotals) write_long(origin.w, kResult == kTotal ? total : long_of(place));
}

void main() {
  int row = thread_index();
  if (row >= p.count) return;
  if (IS_FLOAT(kFormatA)) {
    walk_floats(locate(row));
  } else {
    walk_integers(locate(row));
  }
}
