// Softmax and layer norm: two passes over a row find its centre and its spread, and a third writes.
#version 450
#include "common.glsl"
#include "functions.glsl"
#include "rows.glsl"

const bool kIsNorm = kOperation == kLayerNorm || kOperation == kRmsNorm;
const bool kIsAttention =
    kOperation == kAttentionSoftmax || kOperation == kCausalSoftmax || kOperation == kGuardedSoftmax;

ivec4 origin;

vec4 quad_at(int column) {
  return read_a(origin.x + column * p.steps.x, p.steps.x, p.columns - column);
}

// The mean, or for a softmax the maximum.
float find_centre(int visible) {
  if (kOperation == kRmsNorm) return 0.0;
  const int kFold = kIsNorm ? kAdd : kMax;
  vec4 total = vec4(neutral(kFold));
  for (int column = 4 * team_member(); column < visible; column += kColumnStep) {
    total = fold(kFold, total, quad_at(column), visible - column);
  }
  return across_team(kFold, total) / (kIsNorm ? float(p.columns) : 1.0);
}

// The sum of squares, or for a softmax of exponentials, about the centre.
float find_spread(int visible, float centre) {
  vec4 total = vec4(0);
  for (int column = 4 * team_member(); column < visible; column += kColumnStep) {
    vec4 term = apply(kIsNorm ? kSquare : kExp, quad_at(column) - centre);
    total = fold(kAdd, total, term, visible - column);
  }
  return across_team(kAdd, total);
}

void main() {
  int row = team_row();
  int columns = row < p.count ? p.columns : 0;
  int visible = kOperation == kCausalSoftmax ? min(columns, row % p.rows + 1) : columns;
  origin = locate(row);

  float centre = find_centre(visible);
  float spread = find_spread(visible, centre);
  float factor = kIsNorm ? inversesqrt(spread / float(p.columns) + p.epsilon) : 1.0 / spread;
  if (kIsAttention && centre == -INFINITY) visible = 0;
  if (kOperation == kGuardedSoftmax && isnan(spread)) visible = 0;

  for (int column = 4 * team_member(); column < columns; column += kColumnStep) {
    ivec4 at = origin + column * p.steps;
    int left = columns - column;
    precise vec4 value = quad_at(column) - centre;
    if (kIsNorm) {
      value *= factor * read_b(at.y, p.steps.y, left);
      if (kAccessC != kAbsent) value += read_c(at.z, p.steps.z, left);
    } else if (kOperation == kLogSoftmax) {
      value -= apply(kLog, vec4(spread));
    } else {
      value = mix(vec4(0), factor * exp(value), lessThan(column + kLanes, ivec4(visible)));
    }
    write_output(at.w, p.steps.w, left, value);
  }
}
