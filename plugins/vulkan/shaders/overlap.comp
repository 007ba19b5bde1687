// The second half of a transposed convolution. A holds what each input pixel gives through each tap
// of the window, p.depth apart; a thread sums those that land on one quad of one output pixel.
#version 450
#include "common.glsl"
#include "functions.glsl"

void main() {
  int group = thread_index();
  if (group >= p.count) return;
  int channel = 4 * split_off(group, divide_up(p.columns, 4));
  int row = split_off(group, p.rows);
  int image = row;
  int x = split_off(image, p.output_size.x);
  int y = split_off(image, p.output_size.y);
  ivec4 origin = locate(group);
  int start = origin.x + image * p.row_steps.x + channel * p.steps.x;

  vec4 sum = vec4(0);
  for (int window_y = 0; window_y < p.window_size.y; ++window_y) {
    int reach_y = y + p.pads_before.y - window_y * p.dilations.y;
    if (reach_y < 0 || reach_y % p.window_strides.y != 0) continue;
    for (int window_x = 0; window_x < p.window_size.x; ++window_x) {
      int reach_x = x + p.pads_before.x - window_x * p.dilations.x;
      ivec2 pixel = ivec2(max(reach_x, 0), reach_y) / p.window_strides;
      if (pixel.x * p.window_strides.x != reach_x || !in_image(pixel)) continue;
      int tap = window_y * p.window_size.x + window_x;
      sum += read_a(start + pixel_offset(pixel) + tap * p.depth, p.steps.x, p.columns - channel);
    }
  }
  finish_product(sum, origin, row, channel);
}
