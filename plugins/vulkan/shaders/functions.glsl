// The elementwise functions that kernels fuse. GLSL leaves NaNs and arguments out of range
// undefined, so those cases are spelled out.

vec4 keep_nan(vec4 result, vec4 x) { return mix(result, x, isnan(x)); }
vec4 where_negative(vec4 x, vec4 negative, vec4 otherwise) {
  return mix(otherwise, negative, lessThan(x, vec4(0)));
}

vec4 logistic(vec4 x) {
  return mix(1.0 / (1.0 + exp(min(-x, 88.0))), vec4(0), lessThan(x, vec4(-88.0)));
}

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

vec4 gelu(vec4 x) {
  vec4 tail = 0.5 * complementary_error(abs(x) * 0.70710678);
  return x * where_negative(x, tail, 1.0 - tail);
}

vec4 logarithm(vec4 x) {
  vec4 y = mix(log(x), vec4(-INFINITY), equal(x, vec4(0)));
  return where_negative(x, vec4(NOT_A_NUMBER), mix(y, x, isinf(x)));
}

vec4 function_of_number(int function, vec4 x) {
  switch (function) {
    case kClip: return min(max(x, p.alpha), p.beta);
    case kLeakyRelu: return where_negative(x, p.alpha * x, x);
    case kSigmoid: return logistic(x);
    case kHardSigmoid: return clamp(p.alpha * x + p.beta, 0.0, 1.0);
    case kHardSwish: return x * clamp(x / 6.0 + 0.5, 0.0, 1.0);
    case kSwish: return x * logistic(p.alpha * x);
    case kTanh: return hyperbolic_tangent(x);
    case kGelu: return gelu(x);
    case kGeluTanh: return x * logistic(1.5957691216 * (x + 0.044715 * x * x * x));
    case kExp: return exp(x);
    case kLog: return logarithm(x);
    case kSqrt: return where_negative(x, vec4(NOT_A_NUMBER), sqrt(x));
    case kAbs: return abs(x);
    case kSquare: return x * x;
  }
  return x;
}

vec4 apply(int function, vec4 x) {
  if (function == kNanToZero) return mix(x, vec4(0), isnan(x));
  return function == kIdentity ? x : keep_nan(function_of_number(function, x), x);
}

vec4 combine(int operation, vec4 x, vec4 y) {
  switch (operation) {
    case kAdd: return x + y;
    case kMul: return x * y;
    case kMax: return keep_nan(keep_nan(max(x, y), x), y);
    case kMin: return keep_nan(keep_nan(min(x, y), x), y);
  }
  return x;
}

// Stores a quad of a product: scaled, plus the bias C and the residual D, and activated. The residual
// is laid out as the output is, and the scales E as its first row.
void finish_product(vec4 sums, ivec4 origin, int row, int column) {
  ivec4 at = origin + row * p.row_steps + column * p.steps;
  int left = p.columns - column;
  vec4 value = p.scale * sums;
  if (!IS_FLOAT(kFormatB) && p.has_scales != 0) value *= read_e(origin.w + column, 1, left);
  if (kAccessC != kAbsent) value += p.bias_scale * read_c(at.z, p.steps.z, left);
  if (p.has_residual != 0) value += read_d(at.w, p.steps.w, left);
  write_output(at.w, p.steps.w, left, apply(kActivation, value));
}
