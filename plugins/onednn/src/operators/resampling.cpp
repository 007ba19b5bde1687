// Resize, Pad and Tile, which read each axis in turn through a table.
#include <algorithm>
#include <cmath>

#include "operators/operators.hpp"
#include "steps/copy.hpp"
#include "steps/loop_nest.hpp"

namespace tenon::onednn {
namespace {

/// Element i of the axis becomes element `source(i)` of the input.
template <class Source>
View take_along(Builder& builder, const View& input, size_t axis, int64_t length,
                const Source& source) {
  auto* picks = builder.table<int64_t>(static_cast<size_t>(length));
  for (int64_t i = 0; i < length; ++i) picks[i] = source(i);
  return emit_take(builder, input, axis, builder.constant(picks, {length}, DType::Int64));
}

void lower_tile(Builder& builder, Node node) {
  View view = builder.held(node.input(0));
  for (size_t axis = view.rank(); axis-- > 0;) {
    const int64_t size = view.dims[axis];
    const int64_t length = node.output().shape()[axis];
    if (length == size) continue;
    view = take_along(builder, view, axis, length, [&](int64_t i) { return i % size; });
  }
  builder.define(node.output(), view);
}

/// Which of `count` elements stands at `at`, which may lie outside them.
int64_t padding_source(std::string_view mode, int64_t at, int64_t count) {
  if (mode == "edge" || count == 1) return std::clamp<int64_t>(at, 0, count - 1);
  const int64_t period = mode == "wrap" ? count : 2 * (count - 1);
  const int64_t phase = ((at % period) + period) % period;
  return phase < count ? phase : period - phase;
}

View padded_with(Builder& builder, const View& kept, const Dims& before, const Dims& dims,
                 const View& filler) {
  const View result = builder.allocate(dims, kept.memory_order());
  const auto fill = [&](const View& part) {
    if (part.size() > 0) emit_copy(builder, filler.broadcast_to(part.dims), part);
  };
  if (kept.size() == 0) {
    fill(result);
    return result;
  }
  View inside = result;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t end = before[axis] + kept.dims[axis];
    fill(inside.sliced(axis, 0, before[axis]));
    fill(inside.sliced(axis, end, dims[axis] - end));
    inside = inside.sliced(axis, before[axis], kept.dims[axis]);
  }
  emit_copy(builder, kept, inside);
  return result;
}

void lower_pad(Builder& builder, Node node) {
  View view = builder.view(node.input(0));
  const Dims dims = dims_of(node.output());
  const Dims axes = node.input(3) ? integers_of(node.input(3)) : plain_order(view.rank());
  Dims before(view.rank());
  for (size_t i = 0; i < node.input(1).size() / 2; ++i) {
    const size_t axis = axes[i] < 0 ? axes[i] + view.rank() : axes[i];
    // Negative pads crop.
    const int64_t pad = integer_at(node.input(1), i);
    const int64_t first = std::max<int64_t>(-pad, 0);
    const int64_t count = std::max<int64_t>(std::min(view.dims[axis], dims[axis] - pad) - first, 0);
    view = view.sliced(axis, count == 0 ? 0 : first, count);
    before[axis] = std::max<int64_t>(pad, 0);
  }
  const std::string_view mode = node.get_string("mode", "constant");
  if (mode == "constant" && view.dims != dims) {
    const View filler = node.input(2) ? builder.view(node.input(2)) : builder.scalar(0);
    view = padded_with(builder, view, before, dims, View::row_major(filler.place, {}));
  }
  if (view.size() == 0) {
    throw plugin::Failure(plugin::fail("an empty axis can be padded only with a constant",
                                       plugin::Code::InvalidArgument));
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t count = view.dims[axis];
    if (count == dims[axis]) continue;
    view = take_along(builder, view, axis, dims[axis],
                      [&](int64_t i) { return padding_source(mode, i - before[axis], count); });
  }
  builder.define(node.output(), view);
}

Verdict check_resize(Node node) {
  const std::string_view transform = node.get_string("coordinate_transformation_mode");
  if (node.get_string("mode") == "cubic") return decline("it is cubic");
  if (node.get_string("mode") != "nearest" && !kit::is_floating(node.input(0).dtype())) {
    return decline("it interpolates integers");
  }
  if (node.get_int("antialias") != 0) return decline("it antialiases");
  if (transform == "tf_crop_and_resize") return decline("it crops");
  if (node.get_string("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return decline("it keeps the aspect ratio");
  }
  const Value scales = node.input(2);
  if (transform != "align_corners" || !scales) return accept();
  const auto is_whole = [](float scale) { return scale == std::floor(scale); };
  return is_fixed(scales) &&
                 std::all_of(scales.data<float>(), scales.data<float>() + scales.size(), is_whole)
             ? accept()
             : decline("it aligns corners, and a scale may give a fractional length");
}

struct ResizedAxis {
  /// Where an element of the output lies in the input.
  template <class T>
  T source(int64_t index) const {
    const auto x = static_cast<T>(index);
    const auto old_length = static_cast<T>(from);
    const auto length = static_cast<T>(to);
    const auto factor = static_cast<T>(scale);
    const T half = 0.5;
    if (transform == "asymmetric") return x / factor;
    if (transform == "tf_half_pixel_for_nn") return (x + half) / factor;
    if (transform == "align_corners") return to == 1 ? 0 : x * (old_length - 1) / (length - 1);
    if (transform == "pytorch_half_pixel" && to == 1) return 0;
    const T offset = transform == "half_pixel_symmetric" ? (old_length - (length / factor)) / 2 : 0;
    return offset + ((x + half) / factor) - half;
  }

  int64_t inside(double at) const {
    return at > 0 ? static_cast<int64_t>(std::min(at, static_cast<double>(from - 1))) : 0;
  }

  /// Ties between sizes are found exactly. All else is in float32, the type of the scales.
  int64_t nearest(int64_t index, std::string_view mode, bool by_sizes) const {
    if (mode == "floor") return inside(std::floor(source<float>(index)));
    if (mode == "ceil") return inside(std::ceil(source<float>(index)));
    constexpr double kPastHalf = 0.5 + 1e-6;
    const double at = by_sizes ? source<double>(index) : source<float>(index);
    return inside(mode == "round_prefer_ceil" ? std::floor(at + kPastHalf)
                                              : std::ceil(at - kPastHalf));
  }

  std::string_view transform;
  int64_t from;
  int64_t to;
  double scale;
};

View interpolate(Builder& builder, const View& input, size_t axis, const ResizedAxis& resized) {
  const auto length = static_cast<size_t>(resized.to);
  auto* taps = builder.table<Tap>(2 * length);
  for (size_t i = 0; i < length; ++i) {
    const auto at = resized.source<double>(static_cast<int64_t>(i));
    const double low = std::floor(at);
    taps[2 * i] = {static_cast<size_t>(resized.inside(low)), static_cast<float>(1 - (at - low))};
    taps[(2 * i) + 1] = {static_cast<size_t>(resized.inside(low + 1)),
                         static_cast<float>(at - low)};
  }
  const AroundAxis around(builder, input, axis);
  const View result = around.allocate(builder, resized.to);
  builder.emit(
      "resize", {around.place, result.place}, 0, [=, target = result.place](const Run& run) {
        const size_t inner = around.inner;
        const size_t parts = std::clamp<size_t>(length * inner / 8192, 1, length);
        for_each_row(run.team, around.outer * parts, length * inner / parts, [&](size_t row) {
          const Range range(length, parts, row % parts);
          run.kernels.blend(run.at(around.place) + (row / parts * around.length * inner),
                            taps + (2 * range.begin), range.size(), inner,
                            run.at(target) + (((row / parts * length) + range.begin) * inner));
        });
      });
  return result;
}

void lower_resize(Builder& builder, Node node) {
  const bool nearest = node.get_string("mode") == "nearest";
  View view = nearest ? builder.held(node.input(0)) : builder.view(node.input(0));
  // An output must end row-major, which costs less before it grows.
  if (builder.is_output(node.output()) && node.output().size() > 2 * node.input(0).size()) {
    view = builder.row_major(view);
  }
  const plugin::Span<int64_t> axes = node.get_ints("axes");
  const Value scales = node.input(2);
  const std::string_view rounding = node.get_string("nearest_mode");
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t from = view.dims[axes[i]];
    const int64_t to = node.output().dim(axes[i]);
    const ResizedAxis resized = {
        node.get_string("coordinate_transformation_mode"), from, to,
        scales ? scales.data<float>()[i] : static_cast<double>(to) / static_cast<double>(from)};
    if (from == to && resized.scale == 1) continue;
    const auto pick = [&](int64_t index) { return resized.nearest(index, rounding, !scales); };
    view = nearest ? take_along(builder, view, axes[i], to, pick)
                   : interpolate(builder, view, axes[i], resized);
  }
  builder.define(node.output(), view);
}

}  // namespace

Operators resampling_operators() {
  return {{"tile", "Tile", lower_tile},
          {"pad", "Pad", lower_pad, check_constant_lists},
          {"resize",
           "Resize",
           lower_resize,
           check_resize,
           {DType::Float32, DType::Float16, DType::BFloat16, DType::Int8, DType::UInt8}}};
}

}  // namespace tenon::onednn
