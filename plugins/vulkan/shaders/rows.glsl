// For kernels in which a team of kThreadsX threads walks one row, and a workgroup has kThreadsY rows.

// Set where neighbouring rows are neighbours in memory, so that loads still coalesce.
layout(constant_id = 10) const int kRowsAdjacent = 0;
const int kMemberStep = kRowsAdjacent == 1 ? kThreadsY : 1;
const int kColumnStep = 4 * kThreadsX;

shared float partials[kThreads];

int team_member() { return (int(gl_LocalInvocationID.x) / kMemberStep) % kThreadsX; }

// May be past the last row: those threads idle, but still meet the barriers.
int team_row() {
  int thread = int(gl_LocalInvocationID.x);
  return group_index() * kThreadsY + (kRowsAdjacent == 1 ? thread % kThreadsY : thread / kThreadsX);
}

float neutral(int operation) {
  if (operation == kMax) return -INFINITY;
  if (operation == kMin) return INFINITY;
  return operation == kMul ? 1.0 : 0.0;
}

// Folds the first `left` elements of `quad` into `total`.
vec4 fold(int operation, vec4 total, vec4 quad, int left) {
  return mix(total, combine(operation, total, quad), lessThan(kLanes, ivec4(left)));
}

// Folds the quads of the whole team into one number, which each member gets.
float across_team(int operation, vec4 total) {
  total = combine(operation, total, total.zwxy);
  float value = combine(operation, total, total.yxwz).x;
  if (kThreadsX == 1) return value;

  int thread = int(gl_LocalInvocationID.x);
  int member = team_member();
  partials[thread] = value;
  for (int distance = kThreadsX / 2; distance > 0; distance /= 2) {
    barrier();
    if (member < distance) {
      value = combine(operation, vec4(value), vec4(partials[thread + distance * kMemberStep])).x;
      partials[thread] = value;
    }
  }
  barrier();
  value = partials[thread - member * kMemberStep];
  barrier();
  return value;
}
