// The functions that no other kernel fuses, which keeps those quick to compile. Vulkan promises
// its own sin, cos and atan only 11 bits or so, so these are series.

const float kHalfPi = 1.57079632679;

vec4 with_sign_of(vec4 x, vec4 size) { return where_negative(x, -size, size); }

vec4 error_function(vec4 x) {
  vec4 square = x * x;
  vec4 series = 1.1283791671 * x * (1.0 + square * (-1.0 / 3.0 + square * 0.1));
  return mix(sign(x) * (1.0 - complementary_error(abs(x))), series, lessThan(square, vec4(0.01)));
}

// log(1 + x), for x in [0, 1].
vec4 log_one_plus(vec4 x) {
  return mix(log(1.0 + x), x * (1.0 + x * (-0.5 + x / 3.0)), lessThan(x, vec4(0.02)));
}

vec4 softplus(vec4 x) { return max(x, 0.0) + log_one_plus(exp(-abs(x))); }

// exp(x) - 1.
vec4 exp_minus_one(vec4 x) {
  return mix(exp(x) - 1.0, x * (1.0 + x * (0.5 + x / 6.0)), lessThan(abs(x), vec4(0.02)));
}

vec4 power(vec4 x, vec4 y) {
  vec4 size = keep_nan(keep_nan(exp(y * logarithm(abs(x))), x), y);
  size = mix(size, x * x, equal(y, vec4(2)));
  vec4 with_sign = mix(size, -size, equal(fract(0.5 * y), vec4(0.5)));
  vec4 no_root = mix(vec4(NOT_A_NUMBER), size, isinf(x));
  vec4 result = where_negative(x, mix(no_root, with_sign, equal(floor(y), y)), size);
  return mix(mix(result, vec4(1), equal(y, vec4(0))), vec4(1), equal(x, vec4(1)));
}

// sin(x + quarters * pi / 2).
vec4 sine(vec4 x, int quarters) {
  vec4 turns = roundEven(x / kHalfPi);
  // pi / 2 in pieces of 8 bits, whose products with a whole number up to 2^16 are exact.
  precise vec4 r = x - turns * 1.5703125;
  r -= turns * 4.825592041015625e-4;
  r -= turns * 1.2665987014770508e-6;
  r -= turns * 9.920936294705029e-10;
  vec4 s = r * r;
  vec4 odd = r + r * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880)));
  vec4 even = 1.0 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320)));
  ivec4 quadrant = ivec4(turns - 4.0 * floor(0.25 * turns)) + quarters;
  vec4 size = clamp(mix(odd, even, equal(quadrant & 1, ivec4(1))), -1.0, 1.0);
  return mix(mix(size, -size, equal(quadrant & 2, ivec4(2))), vec4(NOT_A_NUMBER), isinf(x));
}

// The angle of (x, y), for x and y that are not negative and not both 0.
vec4 first_quadrant_angle(vec4 y, vec4 x) {
  vec4 t = min(x, y) / max(x, y);
  bvec4 is_large = greaterThan(t, vec4(0.41421356));
  t = mix(t, (t - 1.0) / (t + 1.0), is_large);
  vec4 s = t * t;
  vec4 tail = 1.0 / 9 + s * (-1.0 / 11 + s * (1.0 / 13 - s / 15));
  vec4 angle = t + t * s * (-1.0 / 3 + s * (0.2 + s * (-1.0 / 7 + s * tail)));
  angle += mix(vec4(0), vec4(0.5 * kHalfPi), is_large);
  return mix(angle, kHalfPi - angle, greaterThan(y, x));
}

vec4 inside_unit(vec4 x, vec4 result) {
  return mix(result, vec4(NOT_A_NUMBER), greaterThan(abs(x), vec4(1)));
}

// exp(|x|) / 2, which is finite a little further out than exp is.
vec4 half_exp(vec4 x) {
  precise vec4 root = exp(0.5 * abs(x));
  precise vec4 result = (0.5 * root) * root;
  return result;
}

vec4 near_zero(vec4 x, vec4 series, vec4 otherwise) {
  return mix(otherwise, series, lessThan(abs(x), vec4(0.1)));
}

// log(x + sqrt(x^2 + one)), for x >= 0.
vec4 area(vec4 x, float one) {
  vec4 far = logarithm(x) + 0.69314718;
  return mix(logarithm(x + sqrt(x * x + one)), far, greaterThan(x, vec4(1e4)));
}

vec4 rare_function(int function, vec4 x) {
  vec4 s = x * x;
  vec4 other_side = sqrt(max((1.0 - x) * (1.0 + x), 0.0));
  switch (function) {
    case kElu: return where_negative(x, p.alpha * exp_minus_one(x), x);
    case kSoftplus: return softplus(x);
    case kErf: return error_function(x);
    case kNeg: return -x;
    case kReciprocal: return 1.0 / x;
    case kFloor: return floor(x);
    case kCeil: return ceil(x);
    case kRound: return roundEven(x);
    case kSign: return sign(x);
    case kSin: return sine(x, 0);
    case kCos: return sine(x, 1);
    case kTan: return sine(x, 0) / sine(x, 1);
    case kSoftsign: return x / (1.0 + abs(x));
    case kMish: return x * hyperbolic_tangent(softplus(x));
    case kSelu: return p.beta * where_negative(x, p.alpha * exp_minus_one(x), x);
    case kCelu: return where_negative(x, p.alpha * exp_minus_one(x / p.alpha), x);
    case kAsin: return inside_unit(x, with_sign_of(x, first_quadrant_angle(abs(x), other_side)));
    case kAcos: {
      vec4 angle = first_quadrant_angle(other_side, abs(x));
      return inside_unit(x, where_negative(x, 2.0 * kHalfPi - angle, angle));
    }
    case kAtan: return with_sign_of(x, first_quadrant_angle(abs(x), vec4(1)));
    case kSinh:
      return near_zero(x, x + x * s * (1.0 / 6 + s / 120), with_sign_of(x, half_exp(x) - 0.25 / half_exp(x)));
    case kCosh: return half_exp(x) + 0.25 / half_exp(x);
    case kAsinh: return near_zero(x, x + x * s * (-1.0 / 6 + s * 0.075), with_sign_of(x, area(abs(x), 1.0)));
    case kAcosh: return mix(area(x, -1.0), vec4(NOT_A_NUMBER), lessThan(x, vec4(1)));
    case kAtanh: {
      vec4 size = 0.5 * (logarithm(1.0 + x) - logarithm(1.0 - x));
      return near_zero(x, x + x * s * (1.0 / 3 + s * 0.2), inside_unit(x, size));
    }
  }
  return function_of_number(function, x);
}

vec4 apply_any(int function, vec4 x) {
  switch (function) {
    case kIdentity: return x;
    case kThresholdedRelu: return mix(vec4(0), x, greaterThan(x, vec4(p.alpha)));
    case kShrink:
      return mix(mix(vec4(0), x - p.beta, greaterThan(x, vec4(p.alpha))), x + p.beta, lessThan(x, vec4(-p.alpha)));
    case kIsNan: return vec4(isnan(x));
    case kIsInf: return mix(vec4(0), where_negative(x, vec4(p.alpha), vec4(p.beta)), isinf(x));
    case kFiniteOrZero: return mix(vec4(0), x, lessThan(abs(x), vec4(INFINITY)));
  }
  return keep_nan(rare_function(function, x), x);
}
