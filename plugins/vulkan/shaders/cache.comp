// Moves GroupQueryAttention's rows, which are [batch, head, token, size], to where they are read.
// A thread does one quad.
//
//   kKeepRows    The past A into the cache, with zeros after it
//   kAppendRows  The new keys or values A into the cache, after the rows that are kept
//   kRotateRows  The queries A into a tensor of their own
//
// B and C are the cosines and sines, if the rows are to be rotated. E holds each sequence's last
// position, and F the tokens' positions, p.own_offset for each sequence, or 0 if there are none.
// p.sizes is (new tokens, rows of the past, the most tokens of a sequence, rows of the cosines).
// p.rows is the tokens that threads are dealt, and p.depth the pairs that are rotated.
#version 450
#include "common.glsl"
#include "longs.glsl"

layout(constant_id = 10) const int kInterleaved = 0;

float rotated(int start, int column, int position) {
  float own = number_a(start + column * p.steps.x);
  if (column >= 2 * p.depth) return own;
  bool is_second = kInterleaved == 1 ? (column & 1) == 1 : column >= p.depth;
  int distance = kInterleaved == 1 ? 1 : p.depth;
  float other = number_a(start + (is_second ? column - distance : column + distance) * p.steps.x);
  int angle = position * p.depth + (kInterleaved == 1 ? column / 2 : is_second ? column - p.depth : column);
  return own * number_b(angle) + (is_second ? other : -other) * number_c(angle);
}

void main() {
  int batch = thread_index();
  if (batch >= p.count) return;
  int column = 4 * split_off(batch, divide_up(p.columns, 4));
  int token = split_off(batch, p.rows);
  int head = split_off(batch, p.dims[0].x);
  ivec4 at = p.offsets + batch * p.strides[1] + head * p.strides[0] + token * p.row_steps;
  int left = p.columns - column;

  int last = int(code_e(batch));
  int kept = max(last + 1 - p.sizes.x, 0);
  if (last < 0 || last >= p.sizes.z) {
    report_fault(kBadLength, sum_of(long_of(last), uvec2(1, 0)), p.sizes.z);
    return;
  }
  if (kept > p.sizes.y) {
    report_fault(kShortCache, long_of(kept), p.sizes.y);
    return;
  }
  if (kOperation == kAppendRows) {
    if (kept + token >= p.sizes.z) return;  // padding, for which there is no room
    at.w += kept * p.row_steps.w;
  }

  vec4 value = vec4(0);
  if (kAccessA != kAbsent && (kOperation != kKeepRows || token < kept)) {
    value = read_a(at.x + column * p.steps.x, p.steps.x, left);
  }
  if (kAccessB != kAbsent) {
    uvec2 position = p.own_offset == 0 ? long_of(kept + token) : long_f(batch * p.own_offset + token);
    if (is_below(position, uvec2(p.sizes.w, 0))) {
      [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        value[lane] = rotated(at.x, column + min(lane, left - 1), int(position.x));
      }
    } else if (kept + token <= last) {
      report_fault(kBadPosition, position, p.sizes.w);
    }
  }
  write_output(at.w + column * p.steps.w, p.steps.w, left, value);
}
