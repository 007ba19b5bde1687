// Products and convolutions of small integers, summed exactly in 32 bits, plus the bias C.
#version 450
#include "common.glsl"

#define Quad ivec4
#define quad_of integers_of
ivec4 multiply_add(ivec4 a, ivec4 b, ivec4 sum) { return a * b + sum; }

void finish(ivec4 sums, ivec4 origin, int row, int column) {
  ivec4 at = origin + row * p.row_steps + column * p.steps;
  int left = p.columns - column;
  if (kAccessC != kAbsent) sums += ivec4(codes_c(at.z, p.steps.z, left));
  write_codes(at.w, p.steps.w, left, uvec4(sums));
}

#include "product.glsl"
