// Broadcasting arithmetic in float32, and every strided copy. A thread does one quad.
#version 450
#include "common.glsl"
#include "functions.glsl"
#include "rare_functions.glsl"

vec4 saturated(vec4 steps, vec4 zero) {
  return mix(clamp(roundEven(steps) + zero, p.alpha, p.beta), vec4(0), isnan(steps));
}

vec4 compute(vec4 a, vec4 b, vec4 c) {
  switch (kOperation) {
    case kWhere: return mix(c, b, notEqual(a, vec4(0)));
    case kEqual: return vec4(equal(a, b));
    case kNotEqual: return 1.0 - vec4(equal(a, b));
    case kLess: return vec4(lessThan(a, b));
    case kLessOrEqual: return vec4(lessThanEqual(a, b));
    case kSub: return a - b;
    case kDiv: return a / b;
    case kPow: return power(a, b);
    case kPRelu: return where_negative(a, a * b, a);
    case kScaleShift: return a * b + c;
    case kDequantize: return (a - c) * b;
    case kQuantize: return saturated(a / b, c);
    case kQuantizeHalf: return saturated(round_to_half(round_to_half(a) / round_to_half(b)), c);
    case kRequantize: return (saturated(a / b, c) - c) * b;
    case kRescale: return saturated(a * b, c);
    case kRangeScale: return mix((b - a) / 255.0, vec4(1), equal(a, b));
    case kRangeZero: return saturated(-a / b, c);
  }
  return combine(kOperation, a, b);
}

void main() {
  int index = thread_index();
  if (index >= p.count) return;
  int left;
  ivec4 at = locate_quad(index, left);
  vec4 value = compute(kAccessA == kAbsent ? vec4(0) : read_a(at.x, p.steps.x, left),
                       kAccessB == kAbsent ? vec4(0) : read_b(at.y, p.steps.y, left),
                       kAccessC == kAbsent ? vec4(0) : read_c(at.z, p.steps.z, left));
  write_output(at.w, p.steps.w, left, apply_any(kActivation, value));
}
