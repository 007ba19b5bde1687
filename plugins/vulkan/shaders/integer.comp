// Exact arithmetic on integers of any width, and casts to and from them. A thread does one element.
#version 450
#include "common.glsl"
#include "longs.glsl"

uvec2 divide(uvec2 x, uvec2 y) {
  if (y == uvec2(0)) {
    report_fault(kZeroDivisor, y, 0);
    return y;
  }
  uvec2 rest;
  uvec2 quotient = quotient_of(x, y, rest);
  if (kOperation == kDiv) return quotient;
  bool is_off = kOperation == kModulo && rest != uvec2(0) && is_negative(rest) != is_negative(y);
  return is_off ? sum_of(rest, y) : rest;
}

void main() {
  int index = thread_index();
  if (index >= p.count) return;
  ivec4 at = locate(index);

  uvec2 x = uvec2(0);
  if (kAccessA != kAbsent) x = IS_FLOAT(kFormatA) ? truncated(number_a(at.x)) : long_a(at.x);
  uvec2 y = kAccessB == kAbsent ? uvec2(0) : long_b(at.y);
  if (kOperation == kWhere) {
    x = x != uvec2(0) ? y : kAccessC == kAbsent ? uvec2(0) : long_c(at.z);
  } else if (kOperation == kDiv || kOperation == kRemainder || kOperation == kModulo) {
    x = divide(x, y);
  } else {
    x = combine_longs(kOperation, x, y);
  }

  if (IS_FLOAT(kFormatOutput)) {
    write_output(at.w, 0, 1, vec4(float_of(x)));
  } else {
    write_long(at.w, x);
  }
}
