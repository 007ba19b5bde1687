// MatMulNBits, on the weights as the model has them: B holds a row of codes for each column of the
// result, p.own_offset words long, in p.sizes.x blocks of p.sizes.y codes. E holds a scale for each
// block, and F its zero point. A team of kThreadsX threads shares the depth of a quad of columns
// and kRows rows.
#version 450
#include "common.glsl"
#include "functions.glsl"

layout(constant_id = 10) const int kRows = 1;
layout(constant_id = 11) const int kBits = 4;
layout(constant_id = 12) const int kWords = 1;     // in one load: 1 or 4
layout(constant_id = 13) const int kHasZeros = 0;  // packed like the codes, unless they are floats
const int kWordQuads = 8 / kBits;
const int kLoadDepth = 4 * kWordQuads * kWords;
const uint kCodeMask = (1u << kBits) - 1u;

shared vec4 partials[kThreads];

float zero_of(int column, int block) {
  if (kHasZeros == 0) return float(1 << (kBits - 1));
  if (IS_FLOAT(kFormatF)) return number_f(column * p.sizes.x + block);
  int bit = block * kBits;
  return float(code_f(column * divide_up(p.sizes.x * kBits, 8) + bit / 8) >> (bit % 8) & kCodeMask);
}

void main() {
  int thread = int(gl_LocalInvocationID.x);
  int member = thread % kThreadsX;
  int group = group_index();
  int first_row = kRows * split_off(group, divide_up(p.rows, kRows));
  int first_column = 4 * (group * kThreadsY + thread / kThreadsX);
  // Rows and columns past the end repeat the last one, and are never stored.
  ivec4 columns = min(first_column + kLanes, p.columns - 1);

  vec4 sums[kRows];
  [[unroll]] for (int i = 0; i < kRows; ++i) sums[i] = vec4(0);
  for (int load = member; load * kLoadDepth < p.depth; load += kThreadsX) {
    int block = load * kLoadDepth / p.sizes.y;
    uvec4 words[4];
    vec4 scales;
    vec4 zeros;
    [[unroll]] for (int j = 0; j < 4; ++j) {
      int at = columns[j] * p.own_offset + load * kWords;
      words[j] = kWords == 4 ? b_quads[at >> 2] : uvec4(b_words[at]);
      scales[j] = number_e(columns[j] * p.sizes.x + block);
      zeros[j] = zero_of(columns[j], block);
    }
    [[unroll]] for (int quad = 0; quad < kWordQuads * kWords; ++quad) {
      int k = load * kLoadDepth + 4 * quad;
      int left = p.depth - k;
      mat4 four;
      [[unroll]] for (int j = 0; j < 4; ++j) {
        uvec4 codes = uvec4(words[j][quad / kWordQuads]) >> ((4 * (quad % kWordQuads) + kLanes) * kBits);
        four[j] = (vec4(ivec4(codes & kCodeMask)) - zeros[j]) * scales[j];
      }
      [[unroll]] for (int i = 0; i < kRows; ++i) {
        int at = p.offsets.x + min(first_row + i, p.rows - 1) * p.row_steps.x + k * p.steps.x;
        if (left > 0) sums[i] += mix(vec4(0), read_a(at, p.steps.x, left), lessThan(kLanes, ivec4(left))) * four;
      }
    }
  }

  [[dont_unroll]] for (int i = 0; i < min(kRows, p.rows - first_row); ++i) {
    vec4 sum = sums[0];
    [[unroll]] for (int other = 1; other < kRows; ++other) sum = mix(sum, sums[other], bvec4(other == i));
    if (kThreadsX > 1) {
      barrier();
      partials[thread] = sum;
      barrier();
      for (int other = 1; other < kThreadsX && member == 0; ++other) sum += partials[thread + other];
    }
    if (member == 0 && first_column < p.columns) finish_product(sum, p.offsets, first_row + i, first_column);
  }
}
