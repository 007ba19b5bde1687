// ONNX's elementwise functions. GLSL leaves NaNs and arguments out of range undefined, so those
// cases are spelled out.

vec4 keep_nan(vec4 result, vec4 x) { return mix(result, x, isnan(x)); }
vec4 where_negative(vec4 x, vec4 negative, vec4 otherwise) {
  return mix(otherwise, negative, lessThan(x, vec4(0)));
}

vec4 logistic(vec4 x) { return 1.0 / (1.0 + exp(min(-x, 88.0))); }

vec4 hyperbolic_tangent(vec4 x) {
  vec4 square = x * x;
  vec4 series = x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0)));
  return mix(tanh(clamp(x, -10.0, 10.0)), series, lessThan(square, vec4(0.01)));
}

// Abramowitz and Stegun 7.1.26, for x >= 0: within 1.5e-7.
vec4 complementary_error(vec4 x) {
  vec4 t = 1.0 / (1.0 + 0.3275911 * x);
  vec4 sum = -1.453152027 + t * 1.061405429;
  return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * sum))) * exp(-x * x);
}

vec4 error_function(vec4 x) {
  vec4 square = x * x;
  vec4 series = 1.1283791671 * x * (1.0 + square * (-1.0 / 3.0 + square * 0.1));
  return mix(sign(x) * (1.0 - complementary_error(abs(x))), series, lessThan(square, vec4(0.01)));
}

vec4 gelu(vec4 x) {
  vec4 tail = 0.5 * complementary_error(abs(x) * 0.70710678);
  return x * where_negative(x, tail, 1.0 - tail);
}

vec4 logarithm(vec4 x) {
  vec4 y = mix(log(x), vec4(-INFINITY), equal(x, vec4(0)));
  return where_negative(x, vec4(NOT_A_NUMBER), mix(y, x, isinf(x)));
}

// log(1 + x), for x in [0, 1].
vec4 log_one_plus(vec4 x) {
  return mix(log(1.0 + x), x * (1.0 + x * (-0.5 + x / 3.0)), lessThan(x, vec4(0.02)));
}

// exp(x) - 1, for x <= 0.
vec4 exp_minus_one(vec4 x) {
  return mix(exp(x) - 1.0, x * (1.0 + x * (0.5 + x / 6.0)), greaterThan(x, vec4(-0.02)));
}

vec4 power(vec4 x, vec4 y) {
  vec4 size = keep_nan(keep_nan(exp(y * logarithm(abs(x))), x), y);
  size = mix(size, x * x, equal(y, vec4(2)));
  vec4 with_sign = mix(size, -size, equal(fract(0.5 * y), vec4(0.5)));
  vec4 no_root = mix(vec4(NOT_A_NUMBER), size, isinf(x));
  vec4 result = where_negative(x, mix(no_root, with_sign, equal(floor(y), y)), size);
  return mix(mix(result, vec4(1), equal(y, vec4(0))), vec4(1), equal(x, vec4(1)));
}

vec4 function_of_number(int function, vec4 x) {
  switch (function) {
    case kClip: return min(max(x, p.alpha), p.beta);
    case kLeakyRelu: return where_negative(x, p.alpha * x, x);
    case kElu: return where_negative(x, p.alpha * exp_minus_one(x), x);
    case kSigmoid: return logistic(x);
    case kHardSigmoid: return clamp(p.alpha * x + p.beta, 0.0, 1.0);
    case kHardSwish: return x * clamp(x / 6.0 + 0.5, 0.0, 1.0);
    case kSwish: return x * logistic(p.alpha * x);
    case kTanh: return hyperbolic_tangent(x);
    case kGelu: return gelu(x);
    case kGeluTanh: return x * logistic(1.5957691216 * (x + 0.044715 * x * x * x));
    case kSoftplus: return max(x, 0.0) + log_one_plus(exp(-abs(x)));
    case kErf: return error_function(x);
    case kExp: return exp(x);
    case kLog: return logarithm(x);
    case kSqrt: return where_negative(x, vec4(NOT_A_NUMBER), sqrt(x));
    case kNeg: return -x;
    case kAbs: return abs(x);
    case kReciprocal: return 1.0 / x;
    case kFloor: return floor(x);
    case kCeil: return ceil(x);
    case kSquare: return x * x;
    case kBoolToMask: return mix(vec4(0), vec4(-INFINITY), equal(x, vec4(0)));
  }
  return x;
}

vec4 apply(int function, vec4 x) {
  return function == kIdentity ? x : keep_nan(function_of_number(function, x), x);
}

vec4 combine(int operation, vec4 x, vec4 y) {
  switch (operation) {
    case kAdd: return x + y;
    case kSub: return x - y;
    case kMul: return x * y;
    case kDiv: return x / y;
    case kMax: return keep_nan(keep_nan(max(x, y), x), y);
    case kMin: return keep_nan(keep_nan(min(x, y), x), y);
    case kPow: return power(x, y);
    case kAddOrHide: return mix(x + y, y, lessThanEqual(y, vec4(p.alpha)));
    case kPRelu: return where_negative(x, x * y, x);
  }
  return x;
}

// Stores a quad of a product: scaled, plus the bias C and the residual, and activated. The residual
// is laid out as the output is.
void finish_product(vec4 sums, ivec4 origin, int row, int column) {
  ivec4 at = origin + row * p.row_steps + column * p.steps;
  int left = p.columns - column;
  vec4 value = p.scale * sums;
  if (kAccessC != kAbsent) value += p.bias_scale * read_c(at.z, p.steps.z, left);
  if (p.has_residual != 0) value += read_residual(at.w, p.steps.w, left);
  write_output(at.w, p.steps.w, left, apply(kActivation, value));
}
