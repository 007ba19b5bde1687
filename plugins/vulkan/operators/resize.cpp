// Resize, one axis at a time, by tables of places and weights that the host works out.
#include <algorithm>
#include <cmath>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

struct Stretch {
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
};

/// By axis.
std::vector<Stretch> stretches_of(const Node& node) {
  std::vector<Stretch> stretches;
  stretches.reserve(node.input(0).rank());
  for (int axis = 0; axis < node.input(0).rank(); ++axis) {
    stretches.push_back({node.input(0).dim(axis), node.output().dim(axis)});
  }
  const Span<int64_t> axes = node.get_ints("axes");
  const Dims sizes = integers_of(node.input(3));
  std::vector<double> scales(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    scales[i] = sizes.empty() ? node.input(2).data<float>()[i]
                              : static_cast<double>(sizes[i]) / stretches[axes[i]].from;
  }
  const std::string_view policy = node.get_string("keep_aspect_ratio_policy");
  if (!sizes.empty() && policy != "stretch") {
    const auto [least, most] = std::minmax_element(scales.begin(), scales.end());
    const double common = policy == "not_larger" ? *least : *most;
    scales.assign(axes.size(), common);
  }
  for (size_t i = 0; i < axes.size(); ++i) stretches[axes[i]].scale = scales[i];
  return stretches;
}

/// Where an element of the output lies in the input, computed in T.
template <class T>
T source_place(std::string_view transform, const Stretch& stretch, int64_t index) {
  const auto place = static_cast<T>(index);
  const auto from = static_cast<T>(stretch.from);
  const auto to = static_cast<T>(stretch.to);
  const auto scale = static_cast<T>(stretch.scale);
  if (transform == "asymmetric") return place / scale;
  const T centre = (place + T{0.5}) / scale;
  if (transform == "tf_half_pixel_for_nn") return centre;
  if (transform == "half_pixel_symmetric") return ((from - (to / scale)) / 2) + centre - T{0.5};
  if (transform != "half_pixel" && stretch.to == 1) return 0;
  return transform == "align_corners" ? place * (from - 1) / (to - 1) : centre - T{0.5};
}

Dims nearest_places(const Node& node, std::string_view transform, const Stretch& stretch) {
  constexpr double kTie = 1e-6;
  const std::string_view mode = node.get_string("nearest_mode");
  // docs/operators.md says which of these are found in float32.
  const bool is_exact = node.input(3) && mode != "floor" && mode != "ceil";
  Dims picks(stretch.to);
  for (int64_t i = 0; i < stretch.to; ++i) {
    double place = is_exact ? source_place<double>(transform, stretch, i)
                            : source_place<float>(transform, stretch, i);
    if (mode == "round_prefer_ceil") place += 0.5 + kTie;
    if (mode == "round_prefer_floor") place -= 0.5 + kTie;
    place = mode == "floor" || mode == "round_prefer_ceil" ? std::floor(place) : std::ceil(place);
    picks[i] = static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(stretch.from - 1)));
  }
  return picks;
}

/// Keys's cubic kernel.
double cubic_at(double distance, double a) {
  if (distance >= 2) return 0;
  if (distance > 1) return a * (distance - 1) * (distance - 2) * (distance - 2);
  return (distance - 1) * ((((a + 2) * distance - 1) * distance) - 1);
}

View blended(Lowering& lowering, const Node& node, std::string_view transform, const View& x,
             size_t axis, const Stretch& stretch, Format format) {
  require(stretch.from <= (1 << 24), "an axis has more than 2^24 elements");
  const bool is_cubic = node.get_string("mode") == "cubic";
  const bool skips_outside = node.get_int("exclude_outside") != 0;
  const double coefficient = node.get_float("cubic_coeff_a");
  const double narrowing = node.get_int("antialias") != 0 ? std::min(stretch.scale, 1.0) : 1;
  const auto taps = 2 * static_cast<int64_t>(std::ceil((is_cubic ? 2 : 1) / narrowing));
  const auto last = static_cast<double>(stretch.from - 1);
  std::vector<float> places;
  std::vector<float> weights;
  for (int64_t i = 0; i < stretch.to; ++i) {
    const auto centre = source_place<double>(transform, stretch, i);
    double total = 0;
    for (int64_t tap = 1 - (taps / 2); tap <= taps / 2; ++tap) {
      const double place = std::floor(centre) + static_cast<double>(tap);
      const double distance = std::abs(place - centre) * narrowing;
      const double weight =
          is_cubic ? cubic_at(distance, coefficient) : std::max(1 - distance, 0.0);
      const bool counts = !skips_outside || (place >= 0 && place <= last);
      places.push_back(static_cast<float>(std::clamp(place, 0.0, last)));
      total += weights.emplace_back(counts ? static_cast<float>(weight) : 0);
    }
    for (auto weight = weights.end() - taps; total != 0 && weight != weights.end(); ++weight) {
      *weight = static_cast<float>(*weight / total);
    }
  }
  const View indices = lowering.table(std::move(places), {stretch.to, taps}, kInt32);
  return take(lowering, x, axis, indices, format, kBlend,
              lowering.table(std::move(weights), {stretch.to, taps}));
}

}  // namespace

void lower_resize(Lowering& lowering, const Node& node) {
  const std::string_view transform = node.get_string("coordinate_transformation_mode");
  const bool is_nearest = node.get_string("mode") == "nearest";
  View x = lowering.view(node.input(0));
  require(transform != "tf_crop_and_resize", "it crops");
  require(is_nearest || is_float(format_of(x)), "it interpolates integers");
  const Target target = lowering.target(node.output());
  const std::vector<Stretch> stretches = stretches_of(node);
  for (size_t axis = x.rank(); axis-- > 0;) {
    const Stretch& stretch = stretches[axis];
    if (stretch.from == stretch.to && stretch.scale == 1) continue;
    const double length = stretch.scale * static_cast<double>(stretch.from);
    require(transform != "align_corners" || stretch.to == 1 ||
                std::abs(length - static_cast<double>(stretch.to)) <= 1e-6 * length,
            "it aligns corners at a fractional length, which has two meanings");
    if (is_nearest) {
      x = take(lowering, x, axis, nearest_places(node, transform, stretch));
      continue;
    }
    const bool is_last = std::none_of(
        stretches.begin(), stretches.begin() + axis,
        [](const Stretch& other) { return other.from != other.to || other.scale != 1; });
    x = blended(lowering, node, transform, x, axis, stretch,
                is_last ? target.format : lowering.inner_format());
  }
  lowering.define(node.output(), x);
}

}  // namespace tenon::vulkan
