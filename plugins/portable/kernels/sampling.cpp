// Operators that read an image at fractional coordinates that data gives.
#include "core/operators.hpp"
#include "core/window.hpp"
#include "kernels/arithmetic.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

enum class Interpolation { Nearest, Linear, Cubic };
enum class Beyond { Zeros, Border, ReflectAtEdges, ReflectAtCentres };

/// The weighted pixels around one point, built up an axis at a time and then used for all channels.
class Sample {
 public:
  Sample(Interpolation interpolation, Beyond beyond)
      : interpolation_(interpolation), beyond_(beyond) {}

  void start() { pixels_.assign(1, {0, 1}); }

  void add_axis(double at, int64_t size) {
    constexpr double kFarAway = 1e15;
    at = at > -kFarAway ? std::min(at, kFarAway) : -kFarAway;
    const bool nearest = interpolation_ == Interpolation::Nearest;
    const bool cubic = interpolation_ == Interpolation::Cubic;
    const auto base = static_cast<int64_t>(nearest ? std::nearbyint(at) : std::floor(at));
    const int64_t last = base + (nearest ? 0 : 1) + (cubic ? 1 : 0);
    widened_.clear();
    for (int64_t tap = cubic ? base - 1 : base; tap <= last; ++tap) {
      const int64_t index = inside(tap, size);
      const double distance = nearest ? 0 : std::fabs(at - static_cast<double>(tap));
      const double weight = cubic ? cubic_weight(distance, -0.75) : 1 - distance;
      if (index < 0 || weight == 0) continue;
      for (const Pixel& pixel : pixels_) {
        widened_.push_back({pixel.offset * size + index, pixel.weight * weight});
      }
    }
    pixels_.swap(widened_);
  }

  double of(const double* image) const {
    double sum = 0;
    for (const Pixel& pixel : pixels_) sum += pixel.weight * image[pixel.offset];
    return sum;
  }

  /// The largest weighted pixel of a linear sample in a plane, where a missing one counts as 0.
  double largest_term(const double* image) const {
    double largest = pixels_.size() < 4 ? 0 : -HUGE_VAL;
    for (const Pixel& pixel : pixels_) {
      largest = std::max(largest, pixel.weight * image[pixel.offset]);
    }
    return largest;
  }

 private:
  struct Pixel {
    int64_t offset;
    double weight;
  };

  /// The pixel that stands for `index`, or -1 for a zero.
  int64_t inside(int64_t index, int64_t size) const {
    if (index >= 0 && index < size) return index;
    if (beyond_ == Beyond::Zeros || size == 0) return -1;
    if (beyond_ == Beyond::Border || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
    const bool repeats_edge = beyond_ == Beyond::ReflectAtEdges;
    const int64_t period = 2 * (repeats_edge ? size : size - 1);
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (repeats_edge ? 1 : 0);
  }

  Interpolation interpolation_;
  Beyond beyond_;
  std::vector<Pixel> pixels_;
  std::vector<Pixel> widened_;
};

Sample grid_sampler(const Call& call) {
  Interpolation interpolation = Interpolation::Linear;
  if (call.text("mode") == "nearest") interpolation = Interpolation::Nearest;
  if (call.text("mode") == "cubic") interpolation = Interpolation::Cubic;
  Beyond beyond = call.flag("align_corners") ? Beyond::ReflectAtCentres : Beyond::ReflectAtEdges;
  if (call.text("padding_mode") == "zeros") beyond = Beyond::Zeros;
  if (call.text("padding_mode") == "border") beyond = Beyond::Border;
  return {interpolation, beyond};
}

void grid_sample(Call& call) {
  const Shape image = spatial(call.in(0));
  const int64_t rank = call.in(0).rank() - 2;
  const int64_t channels = call.in(0).dim(1);
  const int64_t pixels = product(image);
  const int64_t points = product(spatial(call.out()));
  const bool corners = call.flag("align_corners");
  const bool single = call.in(1).dtype() != DType::Float64;
  const auto* x = call.read<double>(0);
  const auto* grid = call.read<double>(1);
  auto* y = call.write<double>();
  call.parallel(
      call.out().dim(0) * points, 64 + 8 * channels, [&](int64_t begin, int64_t end, int) {
        Sample sample = grid_sampler(call);
        for (int64_t point = begin; point < end; ++point) {
          sample.start();
          for (int64_t axis = 0; axis < rank; ++axis) {
            double unit = grid[point * rank + (rank - 1 - axis)] + 1;  // the grid lists x first
            if (single) unit = static_cast<float>(unit);
            const auto size = static_cast<double>(image[axis]);
            // Rounded to the grid's precision, so that a point meant as a tie is one.
            double at = unit * (corners ? size - 1 : size);
            if (single) at = static_cast<float>(at);
            sample.add_axis(corners ? at / 2 : (at - 1) / 2, image[axis]);
          }
          const int64_t first = point / points * channels;
          for (int64_t plane = first; plane < first + channels; ++plane) {
            y[plane * points + point % points] = sample.of(x + plane * pixels);
          }
        }
      });
}

void affine_grid(Call& call) {
  const int64_t rank = call.out().dim(-1);
  const Shape image = axes_of(call.out().shape(), 1, rank + 1);
  const bool corners = call.flag("align_corners");
  const auto* theta = call.read<double>(0);
  auto* y = call.write<double>();
  const auto unit = [&](int64_t index, int64_t size) {
    if (!corners) return static_cast<double>(2 * index + 1) / static_cast<double>(size) - 1;
    return size == 1 ? -1 : static_cast<double>(2 * index) / static_cast<double>(size - 1) - 1;
  };
  for (int64_t batch = 0; batch < call.out().dim(0); ++batch) {
    Dims index(static_cast<int>(rank), 0);
    do {
      for (int64_t row = 0; row < rank; ++row) {
        const double* factors = theta + (batch * rank + row) * (rank + 1);
        double sum = factors[rank];
        for (int64_t axis = 0; axis < rank; ++axis) {
          sum += factors[rank - 1 - axis] * unit(index[axis], image[axis]);
        }
        *y++ = sum;
      }
    } while (next_index(index, image));
  }
}

/// One side of a region of interest, cut into bins of `samples` points each.
struct RoiSide {
  RoiSide(const Call& call, double from, double to, int64_t bins) {
    const bool half_pixel = call.text("coordinate_transformation_mode") == "half_pixel";
    const double scale = call.real("spatial_scale", 1);
    const double length = (to - from) * scale;
    start = from * scale - (half_pixel ? 0.5 : 0);
    bin = (half_pixel ? length : std::max(length, 1.0)) / static_cast<double>(bins);
    samples = call.integer("sampling_ratio");
    if (samples > 0) return;
    constexpr double kLargestBin = 1 << 14;
    if (!(bin <= kLargestBin)) reject("a region of interest is too large or not a number");
    samples = static_cast<int64_t>(std::ceil(static_cast<float>(std::max(bin, 0.0))));
  }

  double at(int64_t index, int64_t sample) const {
    return start + bin * (static_cast<double>(index) +
                          (static_cast<double>(sample) + 0.5) / static_cast<double>(samples));
  }

  double start;
  double bin;
  int64_t samples;
};

void roi_align(Call& call) {
  const Value input = call.in(0);
  const Shape image = spatial(input);
  const int64_t channels = input.dim(1);
  const int64_t pixels = product(image);
  const int64_t width = call.out().dim(3);
  const int64_t bins = call.out().dim(2) * width;
  const bool maximum = call.text("mode") == "max";
  const Shape batches = call.list(2);
  const auto* x = call.read<double>(0);
  const auto* rois = call.read<double>(1);
  auto* y = call.write<double>();
  const auto add_axis = [](Sample& sample, double at, int64_t size) {
    // Up to a pixel beyond the image, the border stands in.
    const bool near = at >= -1 && at <= static_cast<double>(size) && size > 0;
    sample.add_axis(near ? std::clamp(at, 0.0, static_cast<double>(size - 1)) : -2, size);
  };
  call.parallel(call.out().dim(0), 32 * bins * channels, [&](int64_t begin, int64_t end, int) {
    Sample sample(Interpolation::Linear, Beyond::Zeros);
    for (int64_t roi = begin; roi < end; ++roi) {
      if (batches[roi] < 0 || batches[roi] >= input.dim(0))
        reject_index(batches[roi], input.dim(0));
      const double* planes = x + batches[roi] * channels * pixels;
      const RoiSide across(call, rois[roi * 4], rois[roi * 4 + 2], width);
      const RoiSide down(call, rois[roi * 4 + 1], rois[roi * 4 + 3], bins / width);
      const int64_t samples = checked_product(Dims{down.samples, across.samples});
      double* pooled = y + roi * channels * bins;
      std::fill_n(pooled, channels * bins, maximum && samples > 0 ? -HUGE_VAL : 0);
      for (int64_t bin = 0; bin < bins; ++bin) {
        for (int64_t i = 0; i < samples; ++i) {
          sample.start();
          add_axis(sample, down.at(bin / width, i / across.samples), image[0]);
          add_axis(sample, across.at(bin % width, i % across.samples), image[1]);
          for (int64_t channel = 0; channel < channels; ++channel) {
            const double* plane = planes + channel * pixels;
            double& result = pooled[channel * bins + bin];
            result = maximum ? std::max(result, sample.largest_term(plane))
                             : result + sample.of(plane) / static_cast<double>(samples);
          }
        }
      }
    }
  });
}

/// Where sample `index` of `count` lies between two shares of an axis. In float32, as in
/// TensorFlow, since rounding decides whether a sample at the edge is inside.
float crop_coordinate(float from, float to, int64_t index, int64_t count, int64_t size) {
  const auto last = static_cast<float>(size - 1);
  if (count == 1) return (from + to) / 2 * last;
  if (index == count - 1) return to * last;
  const float step = (to - from) * last / static_cast<float>(count - 1);
  return (from * last) + (static_cast<float>(index) * step);
}

void crop_and_resize(Call& call) {
  const Value input = call.in(0);
  const Shape image = spatial(input);
  const Shape crop = spatial(call.out());
  const int64_t channels = input.dim(1);
  const int64_t pixels = product(image);
  const int64_t samples = product(crop);
  const bool nearest = call.text("mode") == "nearest";
  const double outside = call.real("extrapolation_value");
  const Shape batches = call.list(2);
  for (const int64_t batch : batches) {
    if (batch < 0 || batch >= input.dim(0)) reject_index(batch, input.dim(0));
  }
  const auto* x = call.read<double>(0);
  const auto* boxes = call.read<float>(1);
  auto* y = call.write<double>();
  call.parallel(call.out().dim(0), 8 * samples * channels, [&](int64_t begin, int64_t end, int) {
    Sample sample(Interpolation::Linear, Beyond::Border);
    for (int64_t i = begin * samples; i < end * samples; ++i) {
      const int64_t box = i / samples;
      const Dims index = unravel(i % samples, crop);
      bool is_inside = true;
      sample.start();
      for (int axis = 0; axis < 2; ++axis) {
        const float* corners = boxes + (box * 4) + axis;
        const float at =
            crop_coordinate(corners[0], corners[2], index[axis], crop[axis], image[axis]);
        is_inside = is_inside && at >= 0 && at <= static_cast<float>(image[axis] - 1);
        sample.add_axis(nearest ? std::round(at) : at, image[axis]);
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        const double* plane = x + ((batches[box] * channels + channel) * pixels);
        y[((box * channels + channel) * samples) + (i % samples)] =
            is_inside ? sample.of(plane) : outside;
      }
    }
  });
}

/// The tensors of one image of DeformConv.
struct DeformedImage {
  const double* x;
  const double* offsets;
  const double* mask;
};

/// Writes a row of positions for each channel and tap.
void unfold_deformed(const Call& call, const Window& window, const DeformedImage& image,
                     double* patches) {
  const int rank = window.image.size();
  const int64_t groups = call.integer("offset_group", 1);
  const int64_t channels = call.in(0).dim(1) / groups;
  const int64_t taps = window.tap_count;
  const int64_t positions = window.position_count;
  call.parallel(groups * taps, positions * (64 + channels), [&](int64_t begin, int64_t end, int) {
    Sample sample(Interpolation::Linear, Beyond::Zeros);
    for (int64_t row = begin; row < end; ++row) {
      const Dims tap = unravel(row % taps, window.kernel);
      Dims index(rank, 0);
      for (int64_t at = 0; at < positions; ++at, next_index(index, window.positions)) {
        sample.start();
        for (int axis = 0; axis < rank; ++axis) {
          const int64_t regular = index[axis] * window.strides[axis] +
                                  tap[axis] * window.dilations[axis] - window.before[axis];
          sample.add_axis(
              static_cast<double>(regular) + image.offsets[(row * rank + axis) * positions + at],
              window.image[axis]);
        }
        const double gain = image.mask == nullptr ? 1 : image.mask[row * positions + at];
        const int64_t first = row / taps * channels;
        for (int64_t channel = first; channel < first + channels; ++channel) {
          patches[(channel * taps + row % taps) * positions + at] =
              gain * sample.of(image.x + channel * window.pixel_count);
        }
      }
    }
  });
}

void deform_conv(Call& call) {
  const Window window(call, spatial(call.in(0)), spatial(call.out()), spatial(call.in(1)));
  const int64_t groups = call.integer("group", 1);
  const int64_t filters = call.in(1).dim(0) / groups;
  const int64_t depth = product(call.in(1).shape(), 1);
  const int64_t positions = window.position_count;
  const auto* weights = call.read<double>(1);
  const auto* bias = call.read<double>(3);
  DeformedImage image = {call.read<double>(0), call.read<double>(2), call.read<double>(4)};
  auto* y = call.write<double>();
  auto* patches = call.temporary<double>({groups, depth, positions});
  for (int64_t batch = 0; batch < call.out().dim(0); ++batch) {
    unfold_deformed(call, window, image, patches);
    for (int64_t filter = 0; filter < groups * filters; ++filter) {
      std::fill_n(y + filter * positions, positions, bias == nullptr ? 0 : bias[filter]);
    }
    for (int64_t group = 0; group < groups; ++group, y += filters * positions) {
      parallel_gemm<double>(call, filters, positions, depth, 1,
                            {weights + group * filters * depth, depth},
                            {patches + group * depth * positions, positions}, y);
    }
    image.x += product(call.in(0).shape(), 1);
    image.offsets += product(call.in(2).shape(), 1);
    if (image.mask != nullptr) image.mask += product(call.in(4).shape(), 1);
  }
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", affine_grid},
      {"DeformConv", deform_conv},
      {"GridSample", grid_sample},
      {"RoiAlign", roi_align},
      {"com.microsoft::CropAndResize", crop_and_resize},
  };
}

}  // namespace tenon::portable
