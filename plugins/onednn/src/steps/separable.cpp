#include "steps/separable.hpp"

#include <algorithm>

#include "engine/weights.hpp"

namespace tenon::onednn {
namespace {

/// For each panel of channels, [1 + taps][panel_width]: the bias, then the weights.
const float* depthwise_weights(Builder& builder, Value weights, Value bias) {
  const size_t width = builder.kernels().panel_width;
  const auto channels = static_cast<size_t>(weights.dim(0));
  const size_t taps = weights.size() / channels;
  const Layout layout = {"depthwise", {static_cast<int64_t>(width), static_cast<int64_t>(taps)}};
  const size_t floats = round_up(channels, width) * (1 + taps);
  return builder.stored<float>(layout, {weights, bias}, floats, [&](float* panel) {
    const FloatWeights filters(builder.region(), weights);
    std::optional<FloatWeights> biases;
    if (bias) biases.emplace(builder.region(), bias);
    for (size_t first = 0; first < channels; first += width, panel += (1 + taps) * width) {
      const size_t count = std::min(width, channels - first);
      if (bias) std::copy_n(biases->data() + first, count, panel);
      pack_panel(builder.kernels(), {filters.data() + (first * taps), taps}, true, taps, count,
                 panel + width);
      drop_subnormals(panel + width, taps * width);
    }
  });
}

/// A task goes down its rows a strip at a time. For a few channels at a time it stages the strip's
/// input with the padding written out, and filters that.
class SeparableStep {
 public:
  SeparableStep(Builder& builder, const Separable& layers)
      : layers_{layers.expand, layers.window, layers.activation, layers.project},
        input_(layers.input),
        filtered_(View::row_major({}, layers.dims)),
        weights_(depthwise_weights(builder, layers.weights, layers.bias)),
        panel_(builder.kernels().panel_width),
        staged_(layers.expand && filtered_.channels > panel_ ? builder.kernels().tile_width
                                                             : panel_),
        pitch_(round_up(filtered_.channels, panel_)),
        stride_(static_cast<size_t>(layers.window.strides[0])),
        extent_(static_cast<size_t>(layers.window.extent(0))),
        padded_width_(input_.width + layers.window.before[1] + layers.window.after[1]),
        overlap_(layers.expand && extent_ > stride_ ? extent_ - stride_ : 0) {
    constexpr size_t kStripPixels = 200;
    strip_ = divide_up(filtered_.height,
                       divide_up(filtered_.height * filtered_.width * stride_, kStripPixels));
    // With nothing to expand, the rows that strips share are staged twice, so strips are taller.
    constexpr size_t kMostStagedFloats = size_t{48} << 10U;
    while (!layers.expand && strip_ < std::min(2 * (extent_ - 1), filtered_.height) &&
           stage_floats() < kMostStagedFloats) {
      ++strip_;
    }
  }

  /// The distance between the filtered pixels, which hold whole panels.
  size_t pitch() const { return pitch_; }
  size_t staged_channels() const { return staged_; }
  size_t workspace() const {
    return stage_floats() + carry_floats() + unpadded_floats() +
           (strip_ * filtered_.width * pitch_);
  }

  /// `output` takes the projected pixels if `project` is set, and else the filtered ones.
  void compute(const Run& run, size_t image, Range rows, Range channels, bool project,
               Rows<float> output, float* workspace) const {
    float* stage = workspace;
    float* carry = stage + stage_floats();
    float* unpadded = carry + carry_floats();
    const Rows<float> strip = {unpadded + unpadded_floats(), pitch_};
    std::fill_n(stage, stage_floats(), 0.0F);
    std::fill_n(unpadded, unpadded_floats(), 0.0F);

    for (size_t y = rows.begin; y < rows.end; y += strip_) {
      const size_t height = std::min(strip_, rows.end - y);
      const size_t first_pixel = filtered_.pixel(image, y, 0);
      const size_t staged_rows = ((height - 1) * stride_) + extent_;
      const size_t kept_rows = y == rows.begin ? 0 : overlap_;
      for (size_t channel = channels.begin; channel < channels.end; channel += staged_) {
        const size_t columns = std::min(staged_, channels.end - channel);
        // Rows that two strips share are kept, since expanding them again would cost more.
        float* kept = carry + ((channel - channels.begin) / staged_ * overlap_ * row_floats());
        std::copy_n(kept, kept_rows * row_floats(), stage);
        stage_rows(run, image, (y * stride_) + kept_rows, staged_rows - kept_rows, channel, columns,
                   stage + (kept_rows * row_floats()), unpadded);
        for (size_t c = channel; c < channel + columns; c += panel_) {
          filter(run, stage + (c - channel), c, height,
                 project ? strip.from(0, c) : output.from(first_pixel, c));
        }
        if (y + height == rows.end) continue;
        std::copy_n(stage + ((staged_rows - overlap_) * row_floats()), overlap_ * row_floats(),
                    kept);
      }
      if (!project) continue;
      layers_.project->apply(run, {strip.data, pitch_}, first_pixel, height * filtered_.width, 0,
                             layers_.project->weights.columns, output.from(first_pixel));
    }
  }

 private:
  size_t row_floats() const { return padded_width_ * staged_; }
  size_t stage_floats() const { return (((strip_ - 1) * stride_) + extent_) * row_floats(); }
  size_t carry_floats() const { return overlap_ * padded_width_ * round_up(pitch_, staged_); }
  /// Short rows are expanded together, and then moved apart.
  bool expands_together() const { return layers_.expand && input_.width < 4 * kTileRows; }
  size_t unpadded_floats() const { return expands_together() ? stage_floats() : 0; }

  /// `first` counts the rows of padding too.
  void stage_rows(const Run& run, size_t image, size_t first, size_t count, size_t channel,
                  size_t columns, float* stage, float* unpadded) const {
    const auto top = static_cast<size_t>(layers_.window.before[0]);
    const size_t begin = std::clamp(top, first, first + count);
    const size_t end = std::clamp(top + input_.height, first, first + count);
    std::fill_n(stage, (begin - first) * row_floats(), 0.0F);
    std::fill_n(stage + ((end - first) * row_floats()), (first + count - end) * row_floats(), 0.0F);
    if (begin == end) return;

    Rows<const float> source = run.read(input_.matrix()).from(input_.pixel(image, begin - top, 0));
    if (expands_together()) {
      layers_.expand->apply(run, source, 0, (end - begin) * input_.width, channel, columns,
                            {unpadded, staged_});
      source = {unpadded, staged_};
    } else if (!layers_.expand) {
      source = source.from(0, channel);
    }
    for (size_t y = begin; y < end; ++y) {
      const Rows<const float> row = source.from((y - begin) * input_.width);
      float* target = stage + ((y - first) * row_floats()) + (layers_.window.before[1] * staged_);
      if (expands_together()) {
        std::copy_n(row.data, input_.width * staged_, target);
      } else if (layers_.expand) {
        layers_.expand->apply(run, row, 0, input_.width, channel, columns, {target, staged_});
      } else {
        pack_panel(run.kernels, row, false, input_.width, columns, target);
      }
    }
  }

  void filter(const Run& run, const float* stage, size_t channel, size_t height,
              Rows<float> output) const {
    const auto size = [](int64_t dim) { return static_cast<size_t>(dim); };
    const Window& window = layers_.window;
    const float* bias = weights_ + (channel * (1 + (window.kernel[0] * window.kernel[1])));
    run.kernels.depthwise({{stage, staged_},
                           padded_width_,
                           bias + panel_,
                           bias,
                           size(window.kernel[0]),
                           size(window.kernel[1]),
                           stride_,
                           size(window.strides[1]),
                           size(window.dilations[0]),
                           size(window.dilations[1]),
                           output,
                           height,
                           filtered_.width,
                           layers_.activation});
  }

  struct {
    std::optional<Linear> expand;
    Window window;
    Activation activation;
    std::optional<Linear> project;
  } layers_;
  Images input_;
  Images filtered_;
  const float* weights_;
  size_t panel_;
  /// The channels of a staged pixel: as many as the expanding product takes at once.
  size_t staged_;
  size_t pitch_;
  size_t stride_;
  size_t extent_;
  size_t padded_width_;
  size_t overlap_;
  size_t strip_ = 1;
};

}  // namespace

View emit_separable(Builder& builder, const Separable& layers) {
  const SeparableStep step(builder, layers);
  const Images filtered(View::row_major({}, layers.dims));
  const size_t depth = (layers.window.kernel[0] * layers.window.kernel[1]) +
                       (layers.expand ? layers.expand->weights.depth : 0) +
                       (layers.project ? layers.project->weights.columns : 0);
  const size_t threads = builder.threads_for(filtered.pixels() * step.pitch() * depth);
  const size_t unit = step.staged_channels();

  // Bands of rows expand the rows at their borders twice, so small images are split by channel.
  constexpr size_t kLeastBandRows = 7;
  const size_t wanted = divide_up(threads, filtered.count);
  const size_t bands = std::clamp<size_t>(filtered.height / kLeastBandRows, 1, wanted);
  const size_t groups =
      bands == wanted ? 1 : std::min(2 * divide_up(wanted, bands), divide_up(step.pitch(), unit));
  const bool fuses_project = layers.project && groups == 1;

  const auto allocate_pixels = [&](size_t channels) {
    Dims dims = layers.dims;
    dims[3] = static_cast<int64_t>(channels);
    return builder.allocate(dims);
  };
  View result = allocate_pixels(fuses_project ? layers.project->weights.columns : step.pitch());
  const Matrix output = Images(result).matrix();
  const Place addend = fuses_project ? layers.project->epilogue.addend.place : Place();
  builder.emit(layers.expand || fuses_project ? "separable" : "depthwise",
               {layers.input.place, addend, output.place}, step.workspace() * sizeof(float),
               [=](const Run& run) {
                 run.team.at_most(threads).run(
                     filtered.count * bands * groups, [&](size_t task, size_t worker) {
                       step.compute(run, task / groups / bands,
                                    Range(filtered.height, bands, task / groups % bands),
                                    Range(filtered.channels, groups, task % groups, unit),
                                    fuses_project, run.write(output), run.workspace(worker));
                     });
               });
  if (fuses_project) return result;
  if (!layers.project) return result.sliced(3, 0, layers.dims[3]);

  View projected = allocate_pixels(layers.project->weights.columns);
  emit_product(builder, {output.place, output.rows, filtered.channels, output.stride},
               *layers.project, Images(projected).matrix());
  return projected;
}

}  // namespace tenon::onednn
