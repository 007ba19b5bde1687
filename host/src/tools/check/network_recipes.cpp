// Convolution, pooling, normalisation and the image operators.
#include <algorithm>

#include "base/error.hpp"
#include "tools/check/sketch.hpp"

namespace tenon::check {
namespace {

constexpr Range kWeights = {-1, 1};
constexpr Range kBytes = {-128, 255};

// Counts on both sides of the channel blocks that tuned kernels use.
int64_t channel_count(Sketch& s) {
  // One choice, so that any count can shrink to any other.
  return s.one_of<int64_t>({1, 2, 2, 3, 3, 4, 4, 6, 8, 8, 12, 16, 16, 19, 19, 32, 1, 67});
}

// Often 1, and else any number that divides the channels.
int64_t group_count(Sketch& s, int64_t channels) {
  const auto wish = s.one_of<int64_t>({1, 1, 1, 1, 2, 3, 4, channels, channels});
  return wish > 0 && channels % wish == 0 ? wish : 1;
}

// [batch, channels, ...], with two spatial axes more often than one or three.
Shape image_shape(Sketch& s, int64_t spatial_axes = 0) {
  if (spatial_axes == 0) spatial_axes = s.one_of<int64_t>({1, 2, 2, 2, 2, 3});
  Shape shape = {s.one_of<int64_t>({1, 1, 2, 2, 3}), channel_count(s)};
  for (int64_t i = 0; i < spatial_axes; ++i)
    shape.push_back(s.between(3, spatial_axes == 3 ? 5 : 12));
  if (spatial_axes < 3 && s.chance(0.08)) shape.back() = s.between(13, 70);
  if (s.chance(0.05)) shape[s.between(2, spatial_axes + 1)] = s.between(1, 2);
  return shape;
}

// A dilated window can step over a short axis, and a pool then has no answer.
void require_a_tap_inside(int64_t size, int64_t before, int64_t stride, int64_t dilation) {
  for (int64_t start = -before; start < 0; start += stride) {
    if (((start % dilation) + dilation) % dilation < size) continue;
    raise(ErrorCode::Failed, "a window has no tap inside its input");
  }
}

struct UsualWindow {
  int64_t side;
  int64_t stride;
};

// Those of real networks, for which backends have kernels of their own.
UsualWindow usual_window(Sketch& s) {
  return s.one_of<UsualWindow>(
      {{1, 1}, {1, 2}, {2, 2}, {3, 1}, {3, 1}, {3, 2}, {3, 2}, {4, 4}, {5, 1}, {7, 2}});
}

// Sets the window's attributes and returns the kernel. With `keeps_size`, the output's spatial axes
// are the input's.
Shape window(Sketch& s, const Shape& x, bool keeps_size) {
  if (x.size() < 3) raise(ErrorCode::Failed, "a window needs a spatial axis");
  const size_t axes = x.size() - 2;
  // Each list is even or not on its own, since a backend may take one kind and not the other.
  const auto for_each_axis = [&](size_t count, int64_t low, int64_t high,
                                 int line = __builtin_LINE()) {
    const bool is_even = !s.chance(0.5, line);
    Shape values(count, s.between(low, high, line));
    for (size_t i = 1; i < count && !is_even; ++i) values[i] = s.between(low, high, line);
    return values;
  };
  Shape kernel = keeps_size ? Shape(axes, s.one_of<int64_t>({1, 3}))
                            : for_each_axis(axes, 1, axes < 3 ? (s.chance(0.1) ? 7 : 5) : 3);
  const bool is_usual = !keeps_size && axes < 3 && s.chance(0.4);
  const UsualWindow usual = is_usual ? usual_window(s) : UsualWindow();
  if (is_usual) {
    kernel.assign(axes, usual.side);
  } else if (!keeps_size && x.back() <= 12 && s.chance(0.05)) {
    kernel.assign(x.begin() + 2, x.end());
  }
  s.set(ints_attribute("kernel_shape", kernel));
  Shape pads(2 * axes, keeps_size ? kernel[0] / 2 : 0);
  if (!keeps_size && s.chance(0.7)) pads = for_each_axis(2 * axes, 0, 3);
  // A pool has no answer for a window that lies in the padding.
  const bool is_pool = s.is("AveragePool") || s.is("LpPool") || s.is("MaxPool");
  for (size_t i = 0; i < pads.size() && is_pool; ++i)
    pads[i] = std::min(pads[i], kernel[i % axes] - 1);
  s.set(ints_attribute("pads", pads));
  if (keeps_size) return kernel;
  Shape strides(axes, is_usual ? usual.stride : 1);
  if (!is_usual && s.chance(0.7)) strides = for_each_axis(axes, 1, 4);
  s.set(ints_attribute("strides", strides));
  if (s.chance(0.3)) {
    const Shape dilations = for_each_axis(axes, 1, 3);
    s.set(ints_attribute("dilations", dilations));
    for (size_t i = 0; i < axes && is_pool; ++i) {
      require_a_tap_inside(x[2 + i], pads[i], strides[i], dilations[i]);
    }
  }
  if (s.is("ConvTranspose") && s.chance(0.4)) {
    Shape extra;
    for (const int64_t stride : strides) extra.push_back(s.between(0, stride - 1));
    s.set(ints_attribute("output_padding", extra));
  }
  return kernel;
}

// Gives the data and the weights, and returns the number of output channels.
int64_t convolution(Sketch& s, size_t weights_at, Range range) {
  const bool follows_hint = s.hint().size() >= 3 && s.chance(0.3);
  Shape x = follows_hint ? s.hint() : image_shape(s);
  x[1] = channel_count(s);
  x = s.input(0, x, range);
  const Shape kernel = window(s, x, follows_hint);
  const int64_t groups = follows_hint ? 1 : group_count(s, x[1]);
  s.set("group", groups);
  const int64_t each = groups > 2 ? s.between(1, 3) : channel_count(s);
  const int64_t filters = follows_hint ? s.hint()[1] : each * groups;
  const int64_t divisor = std::max<int64_t>(groups, 1);
  Shape w = s.is("ConvTranspose") ? Shape{x[1], filters / divisor} : Shape{filters, x[1] / divisor};
  w.insert(w.end(), kernel.begin(), kernel.end());
  s.input(weights_at, w, range);
  return filters;
}

void integer_convolution(Sketch& s) {
  const int64_t filters = convolution(s, 1, kBytes);
  s.optional(2, {}, s.zero_points());
  s.optional(3, s.chance(0.3) ? Shape{filters} : Shape(), s.zero_points());
}

void quantised_convolution(Sketch& s) {
  const int64_t filters = convolution(s, 3, kBytes);
  for (const size_t scale : {1, 4, 6}) {
    const Shape shape = scale == 4 && s.chance(0.4) ? Shape{filters} : Shape();
    s.input(scale, shape, scale == 6 ? Range{0.3, 1} : Range{0.01, 0.05});
    s.input(scale + 1, shape, s.zero_points());
  }
  s.optional(8, {filters}, {-999, 999});
}

void deformable_convolution(Sketch& s) {
  const Shape x = s.input(0, image_shape(s, 2));
  const Shape kernel = window(s, x, true);
  const int64_t filters = s.between(1, 4);
  const int64_t taps = kernel[0] * kernel.at(1);
  s.input(1, {filters, x[1], kernel[0], kernel[1]}, kWeights);
  s.input(2, {x[0], 2 * taps, x[2], x[3]}, kWeights);
  s.optional(3, {filters});
  s.optional(4, {x[0], taps, x[2], x[3]}, {0, 1});
}

void unpool(Sketch& s) {
  const int64_t length = s.between(1, 5);
  std::vector<double> places(length);
  for (int64_t i = 0; i < length; ++i) places[i] = static_cast<double>((2 * i) + s.between(0, 1));
  s.input(0, {1, 1, length});
  s.literal(1, {1, 1, length}, places);
  s.set(ints_attribute("kernel_shape", {2}));
  s.set(ints_attribute("strides", {2}));
}

void columns_to_image(Sketch& s) {
  Shape block;
  Shape image;
  Shape strides;
  Shape dilations;
  Shape pads(4);
  int64_t places = 1;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t steps = s.between(1, 4);
    block.push_back(s.between(1, 3));
    strides.push_back(s.between(1, 2));
    dilations.push_back(s.between(1, 2));
    for (const size_t side : {i, i + 2}) pads[side] = s.between(0, 1);
    image.push_back(((steps - 1) * strides[i]) + ((block[i] - 1) * dilations[i]) + 1 - pads[i] -
                    pads[i + 2]);
    places *= steps;
  }
  s.input(0, {s.between(1, 2), s.between(1, 3) * block[0] * block[1], places});
  s.list(1, image);
  s.list(2, block);
  s.set(ints_attribute("strides", strides));
  s.set(ints_attribute("dilations", dilations));
  s.set(ints_attribute("pads", pads));
}

void channel_norm(Sketch& s) {
  const size_t least_rank = s.is("BatchNormalization") ? 2 : 3;
  const bool takes_hint = s.hint().size() >= least_rank && s.chance(0.5);
  const Shape x = s.input(0, takes_hint ? s.hint() : image_shape(s));
  const Shape channels = {x.at(1)};
  s.input(1, channels);
  s.input(2, channels);
  if (s.is("GroupNormalization")) s.set("num_groups", group_count(s, x[1]));
  if (!s.is("BatchNormalization")) return;
  s.input(3, channels);
  s.input(4, channels, {0.25, 4});
}

void layer_norm(Sketch& s) {
  const Shape x = s.input(0, s.shape(1));
  const Shape tail(x.begin() + static_cast<int64_t>(s.axis(x)), x.end());
  const auto operand = [&] { return s.chance(0.2) ? s.broadcast_to(tail) : tail; };
  s.input(1, operand());
  if (s.is("LayerNormalization")) s.optional(2, operand());
}

void skip_layer_norm(Sketch& s) {
  const Shape x = s.input(0, s.shape(3, 3));
  s.input(1, x);
  s.input(2, {x.at(2)});
  s.optional(3, {x[2]});
}

void local_response_norm(Sketch& s) {
  s.input(0, image_shape(s, 2));
  s.set("size", s.between(1, 5));
}

void resize(Sketch& s) {
  Shape x = s.input(0, image_shape(s));
  std::vector<double> scales(x.size(), 1);
  for (size_t i = 2; i < x.size(); ++i) {
    scales[i] = s.one_of({2.0, 2.0, 1.0, 3.0, 0.5, 1.5, 0.75});
    x[i] = s.between(1, 2 * x[i]);
  }
  s.set(string_attribute("mode", s.one_of<const char*>({"nearest", "nearest", "linear", "cubic"})));
  // Import replaces tf_half_pixel_for_nn, so no backend sees it.
  s.set(string_attribute("coordinate_transformation_mode",
                         s.one_of({"half_pixel", "half_pixel", "asymmetric", "align_corners",
                                   "pytorch_half_pixel", "half_pixel_symmetric"})));
  if (x.size() > 2 && s.chance(0.15)) {  // only the spatial axes, and the last first
    Shape axes;
    for (int64_t i = std::ssize(x) - 1; i >= 2; --i) axes.push_back(i);
    s.set(ints_attribute("axes", axes));
    x = Shape(x.rbegin(), x.rend() - 2);
    scales = std::vector(scales.rbegin(), scales.rend() - 2);
  }
  if (s.wants(2)) return s.literal(2, {std::ssize(x)}, scales);
  s.list(3, x);
}

void mean_variance_norm(Sketch& s) {
  s.input(0, image_shape(s, 2));
  if (s.chance(0.5)) s.set(ints_attribute("axes", s.one_of<Shape>({{2, 3}, {1, 2, 3}})));
}

void grid_sample(Sketch& s) {
  const Shape x = s.input(0, image_shape(s, 2));
  s.input(1, {x.at(0), s.between(1, 5), s.between(1, 5), 2}, {-1.2, 1.2});
}

void affine_grid(Sketch& s) {
  const Shape image = image_shape(s, 2);
  s.input(0, {image[0], 2, 3});
  s.list(1, image);
}

void roi_align(Sketch& s) {
  const Shape x = s.input(0, image_shape(s, 2));
  s.literal(1, {2, 4}, {0, 0, 2.5, 2, 0.5, 1, 3, 2.75});
  s.input(2, {2}, {0, static_cast<double>(x.at(0) - 1)});
  s.set("output_height", s.between(1, 3));
  s.set("output_width", s.between(1, 3));
  s.set("sampling_ratio", s.between(0, 2));
}

void roi_pool(Sketch& s) {
  const auto last = static_cast<double>(s.input(0, image_shape(s, 2)).at(0) - 1);
  s.literal(1, {2, 5}, {0, 0, 0, 3, 2, last, 1, 1, 4, 6});
  s.set(ints_attribute("pooled_shape", {s.between(1, 3), s.between(1, 3)}));
}

void suppression(Sketch& s) {
  const int64_t boxes = s.between(1, 12);
  s.input(0, {1, boxes, 4}, {0, 4});
  s.input(1, {1, s.between(1, 3), boxes}, {0, 1});
  s.input(2, {1}, {1, 5});
  s.optional(3, {1}, {0.1, 0.7});
}

}  // namespace

std::vector<RecipeRow> network_recipes() {
  return {
      {"Conv ConvTranspose com.microsoft::FusedConv",
       [](Sketch& s) { s.optional(2, {convolution(s, 1, kWeights)}); }},
      {"ConvInteger", integer_convolution},
      {"QLinearConv", quantised_convolution},
      {"DeformConv", deformable_convolution},
      {"AveragePool LpPool MaxPool",
       [](Sketch& s) { window(s, s.input(0, image_shape(s)), false); }},
      {"GlobalAveragePool GlobalLpPool GlobalMaxPool",
       [](Sketch& s) { s.input(0, image_shape(s)); }},
      {"MaxUnpool", unpool},
      {"Col2Im", columns_to_image},
      {"BatchNormalization GroupNormalization InstanceNormalization", channel_norm},
      {"LayerNormalization RMSNormalization", layer_norm},
      {"com.microsoft::SkipLayerNormalization com.microsoft::SkipSimplifiedLayerNormalization",
       skip_layer_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"LRN", local_response_norm},
      {"Resize", resize},
      {"GridSample com.microsoft::GridSample", grid_sample},
      {"AffineGrid", affine_grid},
      {"RoiAlign", roi_align},
      {"MaxRoiPool", roi_pool},
      {"NonMaxSuppression", suppression},
  };
}

}  // namespace tenon::check
