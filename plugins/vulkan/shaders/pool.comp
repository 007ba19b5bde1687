// Max and average pooling, channels last. A thread does one quad of channels of one pixel.
#version 450
#include "common.glsl"
#include "functions.glsl"

void main() {
  int image = thread_index();
  if (image >= p.count) return;
  int channel = 4 * split_off(image, divide_up(p.columns, 4));
  int row = image;
  int x = split_off(image, p.output_size.x);
  int y = split_off(image, p.output_size.y);
  int left = p.columns - channel;
  ivec2 corner = ivec2(x, y) * p.window_strides - p.pads_before;
  int start = p.offsets.x + image * p.row_steps.x + channel * p.steps.x;

  vec4 total = vec4(kOperation == kMax ? -INFINITY : 0.0);
  int counted = 0;
  for (int window_y = 0; window_y < p.window_size.y; ++window_y) {
    for (int window_x = 0; window_x < p.window_size.x; ++window_x) {
      ivec2 pixel = corner + ivec2(window_x, window_y) * p.dilations;
      if (in_image(pixel)) {
        vec4 value = read_a(start + pixel_offset(pixel), p.steps.x, left);
        total = combine(kOperation == kMax ? kMax : kAdd, total, value);
        ++counted;
      } else if (kOperation == kAverageWithPadding) {
        // With ceil_mode a window may overhang even the padding, and that part never counts.
        counted += int(all(lessThan(pixel, p.image_size + p.pads_after)));
      }
    }
  }
  if (kOperation != kMax) total /= float(counted);
  write_output(p.offsets.w + row * p.row_steps.w + channel * p.steps.w, p.steps.w, left, total);
}
