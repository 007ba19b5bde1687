// Products and convolutions in float32.
#version 450
#include "common.glsl"
#include "functions.glsl"

#define Quad vec4
#define quad_of numbers_of
#define multiply_add fma
#define finish finish_product
#include "product.glsl"
