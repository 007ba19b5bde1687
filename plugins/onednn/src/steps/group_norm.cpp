#include "steps/group_norm.hpp"

#include <algorithm>
#include <cmath>

#include "steps/loop_nest.hpp"

namespace tenon::onednn {
namespace {

/// Sums up blocks of pixels in float32, and then joins those in double.
struct MomentsStep {
  /// Few enough that a block's first pixel is near its mean, in units of its deviation.
  static constexpr size_t kBlockPixels = 128;

  void operator()(const Run& run) const {
    for_each_row(run.team, count * blocks, kBlockPixels * channels, [&](size_t block) {
      const Range range(pixels, blocks, block % blocks);
      const Rows<const float> all = {run.at(input), channels};
      run.kernels.column_moments(all.from((block / blocks * pixels) + range.begin), range.size(),
                                 channels, moments_of(run, block));
    });
    // Far slower for each element than a vector kernel.
    constexpr size_t kCostOfJoining = 8;
    for_each_row(run.team, count * groups, kCostOfJoining * blocks * channels / groups,
                 [&](size_t group) { join(run, group / groups, group % groups); });
  }

  /// A row of means, and one of squared deviations.
  Rows<float> moments_of(const Run& run, size_t block) const {
    return {run.at(partial) + (2 * block * channels), channels};
  }

  void join(const Run& run, size_t image, size_t group) const {
    const size_t width = channels / groups;
    const double origin = moments_of(run, image * blocks).data[group * width];
    double sum = 0;
    double squares = 0;
    for (size_t block = 0; block < blocks; ++block) {
      const auto size = static_cast<double>(sizes[block]);
      const Rows<float> moments = moments_of(run, (image * blocks) + block).from(0, group * width);
      for (size_t c = 0; c < width; ++c) {
        const double offset = moments.data[c] - origin;
        sum += size * offset;
        squares += (size * offset * offset) + moments.row(1)[c];
      }
    }
    const auto elements = static_cast<double>(pixels * width);
    const double variance = std::max((squares - (sum * sum / elements)) / elements, 0.0);
    const size_t first = (image * channels) + (group * width);
    std::fill_n(run.at(mean) + first, width, static_cast<float>(origin + (sum / elements)));
    std::fill_n(run.at(factor) + first, width,
                static_cast<float>(1 / std::sqrt(variance + epsilon)));
  }

  Place input, partial, mean, factor;
  size_t count, pixels, channels, groups, blocks;
  /// Of the blocks of one image.
  const uint8_t* sizes;
  float epsilon;
};

}  // namespace

GroupMoments emit_group_moments(Builder& builder, const View& pixels, size_t groups,
                                float epsilon) {
  const Dims dims = {pixels.dims[0], pixels.dims.back()};
  const GroupMoments moments = {builder.allocate(dims), builder.allocate(dims)};
  MomentsStep step = {};
  step.input = pixels.place;
  step.mean = moments.mean.place;
  step.factor = moments.factor.place;
  step.count = static_cast<size_t>(dims[0]);
  step.channels = static_cast<size_t>(dims[1]);
  step.pixels = element_count(pixels.dims) / element_count(dims);
  step.groups = groups;
  step.blocks = divide_up(step.pixels, MomentsStep::kBlockPixels);
  step.epsilon = epsilon;
  auto* sizes = builder.table<uint8_t>(step.blocks);
  for (size_t i = 0; i < step.blocks; ++i) {
    sizes[i] = static_cast<uint8_t>(Range(step.pixels, step.blocks, i).size());
  }
  step.sizes = sizes;
  step.partial = builder.allocate({dims[0], static_cast<int64_t>(step.blocks), 2, dims[1]}).place;
  builder.emit("group_moments", {step.input, step.partial, step.mean, step.factor}, 0, step);
  return moments;
}

}  // namespace tenon::onednn
