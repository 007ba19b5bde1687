// Folds each row to a number: activation(scale * fold(prepare(x))), or finds its extreme.
#version 450
#include "common.glsl"
#include "functions.glsl"
#include "rows.glsl"

layout(constant_id = 11) const int kPrepare = 0;
layout(constant_id = 12) const int kResult = 0;

// As a float, which is exact for the rows that this kernel is given. A NaN counts as the extreme.
float find_place(int start, int columns, float extreme) {
  const int kFold = kResult == kFirstPlace ? kMin : kMax;
  vec4 best = vec4(neutral(kFold));
  for (int column = 4 * team_member(); column < columns; column += kColumnStep) {
    vec4 quad = read_a(start + column * p.steps.x, p.steps.x, columns - column);
    bvec4 is_it = isnan(extreme) ? isnan(quad) : equal(quad, vec4(extreme));
    best = fold(kFold, best, mix(best, vec4(column + kLanes), is_it), columns - column);
  }
  return across_team(kFold, best);
}

void main() {
  int row = team_row();
  int columns = row < p.count ? p.columns : 0;
  ivec4 origin = locate(row);

  vec4 total = vec4(neutral(kOperation));
  for (int column = 4 * team_member(); column < columns; column += kColumnStep) {
    vec4 quad = read_a(origin.x + column * p.steps.x, p.steps.x, columns - column);
    total = fold(kOperation, total, apply(kPrepare, quad), columns - column);
  }
  float result = p.scale * across_team(kOperation, total);
  if (kResult != kTotal) result = find_place(origin.x, columns, result);
  if (row >= p.count || team_member() != 0) return;
  if (kResult == kTotal) {
    write_output(origin.w, 0, 1, apply(kActivation, vec4(result)));
  } else {
    write_long(origin.w, long_of(int(result)));
  }
}
