// Softmax and layer norm: two passes over a row find its centre and its spread, and a third writes.
#version 450
#include "common.glsl"
#include "functions.glsl"
#include "rows.glsl"

const bool kIsNorm = kOperation == kLayerNorm || kOperation == kRmsNorm;

ivec4 origin;

vec4 quad_at(int column) {
  return read_a(origin.x + column * p.steps.x, p.steps.x, p.columns - column);
}

// The mean, or for a softmax the maximum.
float find_centre(int columns) {
  if (kOperation == kRmsNorm) return 0.0;
  const int kFold = kIsNorm ? kAdd : kMax;
  vec4 total = vec4(neutral(kFold));
  for (int column = 4 * team_member(); column < columns; column += kColumnStep) {
    total = fold(kFold, total, quad_at(column), columns - column);
  }
  return across_team(kFold, total) / (kIsNorm ? float(p.columns) : 1.0);
}

// The sum of squares, or for a softmax of exponentials, about the centre.
float find_spread(int columns, float centre) {
  vec4 total = vec4(0);
  for (int column = 4 * team_member(); column < columns; column += kColumnStep) {
    vec4 term = apply(kIsNorm ? kSquare : kExp, quad_at(column) - centre);
    total = fold(kAdd, total, term, columns - column);
  }
  return across_team(kAdd, total);
}

void main() {
  int row = team_row();
  int columns = row < p.count ? p.columns : 0;
  origin = locate(row);

  float centre = find_centre(columns);
  float spread = find_spread(columns, centre);
  float factor = kIsNorm ? inversesqrt(spread / float(p.columns) + p.epsilon) : 1.0 / spread;

  for (int column = 4 * team_member(); column < columns; column += kColumnStep) {
    ivec4 at = origin + column * p.steps;
    int left = columns - column;
    precise vec4 value = quad_at(column) - centre;
    if (kIsNorm) {
      value *= factor * (kAccessB == kAbsent ? vec4(1) : read_b(at.y, p.steps.y, left));
      if (kAccessC != kAbsent) value += read_c(at.z, p.steps.z, left);
    } else if (kOperation == kLogSoftmax) {
      value -= apply(kLog, vec4(spread));
    } else {
      value = factor * exp(value);
    }
    write_output(at.w, p.steps.w, left, value);
  }
}
