// Folds each row to a number: activation(scale * fold(prepare(x))).
#version 450
#include "common.glsl"
#include "functions.glsl"
#include "rows.glsl"

layout(constant_id = 11) const int kPrepare = 0;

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
  if (row < p.count && team_member() == 0) {
    write_output(origin.w, 0, 1, apply(kActivation, vec4(result)));
  }
}
