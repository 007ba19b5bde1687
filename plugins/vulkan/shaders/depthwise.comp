// Depthwise convolution, channels last. A thread does one quad of channels for kPixels neighbours
// in a row, whose windows overlap: each input is loaded once and used from registers.
#version 450
#include "common.glsl"
#include "functions.glsl"

layout(constant_id = 10) const int kPixels = 1;
layout(constant_id = 11) const int kWindowWidth = 1;
layout(constant_id = 12) const int kStride = 1;
layout(constant_id = 13) const int kDilation = 1;
const int kSpan = (kPixels - 1) * kStride + (kWindowWidth - 1) * kDilation + 1;

void main() {
  int image = thread_index();
  if (image >= p.count) return;
  int channel = 4 * split_off(image, divide_up(p.columns, 4));
  int first_x = kPixels * split_off(image, divide_up(p.output_size.x, kPixels));
  int y = split_off(image, p.output_size.y);
  int left = p.columns - channel;
  ivec2 corner = ivec2(first_x, y) * p.window_strides - p.pads_before;
  int input_start = p.offsets.x + image * p.row_steps.x + channel * p.steps.x;
  int weight_start = p.offsets.y + channel * p.steps.y;

  vec4 sums[kPixels];
  [[unroll]] for (int i = 0; i < kPixels; ++i) sums[i] = vec4(0);
  [[dont_unroll]] for (int window_y = 0; window_y < p.window_size.y; ++window_y) {
    vec4 inputs[kSpan];
    [[unroll]] for (int i = 0; i < kSpan; ++i) {
      ivec2 pixel = corner + ivec2(i, window_y * p.dilations.y);
      inputs[i] = vec4(0);
      if (in_image(pixel)) inputs[i] = read_a(input_start + pixel_offset(pixel), p.steps.x, left);
    }
    [[unroll]] for (int window_x = 0; window_x < kWindowWidth; ++window_x) {
      int tap = window_y * kWindowWidth + window_x;
      vec4 weight = read_b(weight_start + tap * p.row_steps.y, p.steps.y, left);
      [[unroll]] for (int i = 0; i < kPixels; ++i) {
        sums[i] = fma(inputs[i * kStride + window_x * kDilation], weight, sums[i]);
      }
    }
  }

  int first_row = (image * p.output_size.y + y) * p.output_size.x + first_x;
  [[unroll]] for (int i = 0; i < kPixels; ++i) {
    if (first_x + i < p.output_size.x) finish_product(sums[i], p.offsets, first_row + i, channel);
  }
}
