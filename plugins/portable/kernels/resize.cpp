// Resize, one axis at a time.
#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/arithmetic.hpp"

namespace tenon::portable {
namespace {

struct ResizedAxis {
  int64_t from;
  int64_t to;
  double scale = 1;
  double roi_start = 0;
  double roi_end = 1;
};

int64_t resized_axis(const Node& node, size_t i) {
  const Shape axes = node.get_ints("axes");
  return axes.empty() ? static_cast<int64_t>(i) : axes[i];
}

/// A product within float32's rounding of a whole number counts as that number.
bool is_fractional(double length, int64_t whole) {
  return std::fabs(length - static_cast<double>(whole)) > 1e-6 * length;
}

// ONNX's tests and the runtimes disagree on this case, and a guess would be silently wrong for one.
void refuse_doubtful_corners(const Call& call, const ResizedAxis& axis) {
  if (axis.to <= 1 || !is_fractional(axis.scale * static_cast<double>(axis.from), axis.to)) return;
  if (call.options().get_string("fractional_corners").value_or("refuse") != "refuse") return;
  throw plugin::Failure(decline(
      "align_corners has two meanings when a scale gives a fractional length; set "
      "portable.fractional_corners to \"whole\" (as ONNX Runtime and PyTorch) or \"exact\" (as "
      "ONNX's tests)"));
}

class Resizing {
 public:
  explicit Resizing(Call& call)
      : transform_(call.text("coordinate_transformation_mode")),
        exact_corners_(call.options().get_string("fractional_corners").value_or("") == "exact") {
    const int rank = call.in(0).rank();
    for (int i = 0; i < rank; ++i) axes_[i] = {call.in(0).dim(i), call.out().dim(i)};
    const size_t count = call.integers("axes").empty() ? rank : call.integers("axes").size();
    const bool scaled = call.in(2) && size_of(call.in(2)) > 0;
    const auto* given = call.read<double>(scaled ? 2 : 3);
    const bool has_roi = crops() && call.in(1) && call.in(1).size() == 2 * count;
    const double* roi = has_roi ? call.read<double>(1) : nullptr;
    double smallest = HUGE_VAL;
    double largest = 0;
    for (size_t i = 0; i < count; ++i) {
      ResizedAxis& axis = axes_[resized_axis(call.node(), i)];
      axis.scale = scaled ? given[i] : given[i] / static_cast<double>(axis.from);
      if (scaled && transform_ == "align_corners") refuse_doubtful_corners(call, axis);
      smallest = std::min(smallest, axis.scale);
      largest = std::max(largest, axis.scale);
      if (roi == nullptr) continue;
      axis.roi_start = roi[i];
      axis.roi_end = roi[count + i];
    }
    const std::string_view policy = call.text("keep_aspect_ratio_policy", "stretch");
    for (size_t i = 0; !scaled && policy != "stretch" && i < count; ++i) {
      axes_[resized_axis(call.node(), i)].scale = policy == "not_larger" ? smallest : largest;
    }
  }

  const ResizedAxis& axis(int i) const { return axes_[i]; }
  bool crops() const { return transform_ == "tf_crop_and_resize"; }
  bool changes(int i) const {
    const ResizedAxis& a = axes_[i];
    return a.from != a.to || a.scale != 1 || a.roi_start != 0 || a.roi_end != 1;
  }

  /// Where output element `index` lies in the input.
  template <class T>
  T source(int i, int64_t index) const {
    const ResizedAxis& a = axes_[i];
    const auto x = static_cast<T>(index);
    const auto from = static_cast<T>(a.from);
    const auto to = static_cast<T>(a.to);
    const auto scale = static_cast<T>(a.scale);
    const T half = 0.5;
    if (transform_ == "asymmetric") return x / scale;
    if (transform_ == "tf_half_pixel_for_nn") return (x + half) / scale;
    if (transform_ == "align_corners") {
      const bool exact = exact_corners_ && is_fractional(scale * from, a.to);
      return a.to == 1 ? 0 : x * (from - 1) / ((exact ? scale * from : to) - 1);
    }
    if (crops()) {
      const auto start = static_cast<T>(a.roi_start);
      const auto end = static_cast<T>(a.roi_end);
      if (a.to == 1) return half * (start + end) * (from - 1);
      return start * (from - 1) + x * (end - start) * (from - 1) / (to - 1);
    }
    if (transform_ == "pytorch_half_pixel" && a.to == 1) return 0;
    const T offset = transform_ == "half_pixel_symmetric" ? (from - to / scale) / 2 : 0;
    return offset + (x + half) / scale - half;
  }

  bool is_outside(int i, int64_t index) const {
    if (!crops() || !changes(i)) return false;
    const auto at = source<float>(i, index);
    return !(at >= 0 && at <= static_cast<float>(axes_[i].from - 1));
  }

 private:
  std::string_view transform_;
  bool exact_corners_;
  std::array<ResizedAxis, kMaxRank> axes_;
};

/// Overwrites what tf_crop_and_resize takes from outside the input.
void extrapolate(Call& call, const Resizing& resizing, DType dtype, void* y) {
  const float value = call.real("extrapolation_value");
  void* element = call.temporary_bytes({1}, sizeof(double));
  convert(DType::Float32, &value, dtype, element, 0, 1);
  const size_t width = element_size(dtype);
  for (int axis = 0; axis < call.out().rank(); ++axis) {
    const Around around(call.out().shape(), axis);
    for (int64_t i = 0; i < around.length; ++i) {
      if (!resizing.is_outside(axis, i)) continue;
      copy_strided(call, Dims{around.outer, around.inner}, width, element, {0, 0},
                   static_cast<char*>(y) + i * around.inner * width,
                   {around.length * around.inner, 1});
    }
  }
}

/// Calls `step(axis, around, source, target)` for each axis that changes, from the innermost.
void resize_axes(Call& call, const Resizing& resizing, DType dtype, const void* x, void* y,
                 FunctionRef<void(int, const Around&, const void*, void*)> step) {
  Dims shape = call.in(0).shape();
  int last = 0;
  while (last < shape.size() && !resizing.changes(last)) ++last;
  if (last == shape.size()) return copy_bytes(y, x, product(shape) * element_size(dtype));
  for (int axis = shape.size() - 1; axis >= last; --axis) {
    if (!resizing.changes(axis)) continue;
    const Around around(shape, axis);
    shape[axis] = resizing.axis(axis).to;
    void* target = axis == last ? y : call.temporary_bytes(shape, element_size(dtype));
    step(axis, around, x, target);
    x = target;
  }
  if (resizing.crops()) extrapolate(call, resizing, dtype, y);
}

int64_t clamped_index(double at, int64_t length) {
  return at > 0 ? static_cast<int64_t>(std::min(at, static_cast<double>(length - 1))) : 0;
}

double round_by_mode(double at, std::string_view mode) {
  if (mode == "floor") return std::floor(at);
  if (mode == "ceil") return std::ceil(at);
  constexpr double kTie = 1e-6;  // what rounding may have moved a tie by
  return mode == "round_prefer_ceil" ? std::floor(at + 0.5 + kTie) : std::ceil(at - 0.5 - kTie);
}

void resize_nearest(Call& call, const Resizing& resizing) {
  const std::string_view mode = call.text("nearest_mode");
  // A float16 may be held as a float32 that it could not hold.
  const bool is_half = call.out().dtype() == DType::Float16;
  const DType dtype = is_half ? DType::Float32 : call.out().dtype();
  // Ties between sizes are found exactly. All else is in float32, the type of the scales, as in
  // ONNX Runtime and PyTorch: in double, 3 / 0.6f falls just short of 5.
  const bool exact = call.in(3) && mode != "floor" && mode != "ceil";
  const auto step = [&](int axis, const Around& around, const void* x, void* y) {
    const int64_t count = resizing.axis(axis).to;
    auto* picks = call.temporary<int64_t>({count});
    for (int64_t i = 0; i < count; ++i) {
      const double at = exact ? resizing.source<double>(axis, i) : resizing.source<float>(axis, i);
      picks[i] = clamped_index(round_by_mode(at, mode), around.length);
    }
    take(call, around, Shape(picks, count), element_size(dtype), x, y);
  };
  if (is_half) {
    return resize_axes(call, resizing, dtype, call.read<float>(0), call.write<float>(), step);
  }
  resize_axes(call, resizing, dtype, call.in_bytes(0), call.out_bytes(), step);
}

/// For each output element of one axis, `taps` input elements and their weights.
struct ResizeFilter {
  ResizeFilter(Call& call, const Resizing& resizing, int axis) {
    const ResizedAxis& a = resizing.axis(axis);
    const bool cubic = call.text("mode") == "cubic";
    const bool exclude_outside = call.flag("exclude_outside");
    const double coefficient = call.real("cubic_coeff_a");
    const double squeeze = call.flag("antialias") ? std::min(a.scale, 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / squeeze));
    taps = 2 * reach;
    indices = call.temporary<int64_t>({a.to, taps});
    weights = call.temporary<double>({a.to, taps});
    for (int64_t i = 0; i < a.to; ++i) {
      const auto centre = resizing.source<double>(axis, i);
      double* own = weights + i * taps;
      double total = 0;
      for (int64_t k = 0; k < taps; ++k) {
        const double at = std::floor(centre) + static_cast<double>(k + 1 - reach);
        const double distance = std::fabs(at - centre) * squeeze;
        indices[i * taps + k] = clamped_index(at, a.from);
        own[k] = cubic ? cubic_weight(distance, coefficient) : std::max(1 - distance, 0.0);
        if (exclude_outside && (at < 0 || at >= static_cast<double>(a.from))) own[k] = 0;
        total += own[k];
      }
      for (int64_t k = 0; total != 0 && k < taps; ++k) own[k] /= total;
    }
  }

  int64_t taps;
  int64_t* indices;
  double* weights;
};

template <class T>
void interpolate(Call& call) {
  const Resizing resizing(call);
  const auto step = [&](int axis, const Around& around, const void* source, void* target) {
    const ResizeFilter filter(call, resizing, axis);
    const int64_t count = resizing.axis(axis).to;
    const int64_t inner = around.inner;
    call.parallel(around.outer, count * filter.taps * inner, [&](int64_t begin, int64_t end, int) {
      T* y = static_cast<T*>(target) + begin * count * inner;
      std::fill_n(y, (end - begin) * count * inner, T());
      for (int64_t outer = begin; outer < end; ++outer) {
        const T* x = static_cast<const T*>(source) + outer * around.length * inner;
        for (int64_t i = 0; i < count; ++i, y += inner) {
          for (int64_t k = i * filter.taps; k < (i + 1) * filter.taps; ++k) {
            const auto weight = static_cast<T>(filter.weights[k]);
            const T* line = x + filter.indices[k] * inner;
            for (int64_t j = 0; weight != 0 && j < inner; ++j) y[j] += weight * line[j];
          }
        }
      }
    });
  };
  T* y = call.write<T>();
  resize_axes(call, resizing, dtype_of<T>, call.read<T>(0), y, step);
  if (is_floating(call.out().dtype())) return;
  const std::pair<T, T> range = integer_range<T>(call.out().dtype());
  const int64_t count = size_of(call.out());
  for (int64_t i = 0; i < count; ++i) {
    y[i] = std::clamp(std::nearbyint(y[i]), range.first, range.second);
  }
}

void resize(Call& call) {
  if (size_of(call.in(0)) == 0) reject("an empty tensor cannot be resized");
  if (call.text("mode") == "nearest") return resize_nearest(call, Resizing(call));
  by_type<interpolate<float>, interpolate<double>>(call);
}

}  // namespace

Operators resize_operators() { return {{"Resize", resize, whole_bytes}}; }

}  // namespace tenon::portable
