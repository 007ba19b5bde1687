#include "steps/patch_product.hpp"

#include <algorithm>

namespace tenon::onednn {
namespace {

class ConvolutionStep {
 public:
  ConvolutionStep(Builder& builder, const Sweep& sweep, size_t run_length, const Groups& groups,
                  const Linear& linear, const View& output, Place panels)
      : sweep_(sweep),
        run_length_(run_length),
        groups_(groups),
        linear_(linear),
        panels_(panels),
        output_(output.place),
        blocks_(builder, sweep.pixels(), linear.weights) {
    const size_t padding_size = std::max(run_length, sweep.channels);
    padding_ = builder.table<float>(padding_size);
    std::fill_n(padding_, padding_size, 0.0F);
    std::copy(output.strides.begin() + 1, output.strides.end() - 1,
              strides_.end() - (output.rank() - 2));
    strides_[0] = output.strides[0];
    if (const auto even = as_matrix(output, groups.count * groups.features)) {
      even_stride_ = even->stride;
    }
    if (groups.count > 1) blocks_.keep_columns_together(sweep.pixels());
    // Widely spaced taps often lie in the padding for a whole tile.
    for (size_t axis = 0; axis < 3; ++axis) {
      const auto pad = static_cast<size_t>(std::max<int64_t>(sweep.window.before[axis], 0));
      skips_ = skips_ || (pad > 1 && 8 * pad > sweep.from[axis]);
    }
    constexpr size_t kMostStarts = 8192;
    chunk_ = round_up((kMostStarts / std::max<size_t>(sweep.taps(), 1)) + 1, kTileRows);
  }

  void emit(Builder& builder) const {
    builder.emit("convolution", {sweep_.input, panels_, linear_.epilogue.addend.place, output_},
                 chunk_ * sweep_.taps() * sizeof(float*), *this);
  }

  void operator()(const Run& run) const {
    run.team.at_most(blocks_.threads)
        .run(blocks_.down * blocks_.across, [&](size_t task, size_t worker) {
          const Range all = blocks_.rows_of(task, sweep_.pixels());
          const Range columns = blocks_.columns_of(task, groups_.features);
          for (Range rows = all; rows.begin < all.end; rows.begin = rows.end) {
            rows.end = std::min(all.end, rows.begin + chunk_);
            if (even_stride_ == 0) {
              rows.end = std::min(rows.end, round_up(rows.begin + 1, sweep_.to[2]));
            }
            compute(run, rows, columns, run.workspace<const float*>(worker));
          }
        });
  }

 private:
  /// From a pixel on: to the end of the output if its pixels are evenly spaced, else of its line.
  Rows<float> output_from(const Run& run, size_t pixel) const {
    if (even_stride_ != 0) return Rows<float>{run.at(output_), even_stride_}.from(pixel);
    size_t offset = 0;
    for (size_t axis = 3; axis-- > 0; pixel /= sweep_.to[axis]) {
      offset += pixel % sweep_.to[axis] * strides_[axis + 1];
    }
    return {run.at(output_) + offset + (pixel * strides_[0]), strides_[3]};
  }

  void compute(const Run& run, Range rows, Range columns, const float** starts) const {
    sweep_.locate(run.at(sweep_.input), padding_, rows, starts);
    const Rows<float> output = output_from(run, rows.begin);
    Linear linear = linear_;
    if (panels_) linear.weights.panels.data = run.at(panels_);
    for (size_t group = 0; group < (groups_.narrow ? 1 : groups_.count); ++group) {
      const size_t feature = (group * groups_.features) + columns.begin;
      Product product = linear.part(run, rows.begin, rows.size(), feature, columns.size(),
                                    output.from(0, feature));
      product.weights = linear.weights.from((group * groups_.pitch) + columns.begin);
      product.patches = {starts,
                         rows.size(),
                         sweep_.taps(),
                         run_length_,
                         group * groups_.channels,
                         skips_ ? padding_ : nullptr};
      if (groups_.narrow) {
        product.columns = linear_.weights.columns;
        run.kernels.multiply_groups(product, groups_.features);
      } else {
        run.kernels.multiply(product);
      }
    }
  }

  Sweep sweep_;
  size_t run_length_;
  Groups groups_;
  Linear linear_;
  /// If set, they stand for those of `linear_`.
  Place panels_;
  Place output_;
  Blocks blocks_;
  float* padding_;
  /// Of the output's images and its three axes.
  std::array<size_t, 4> strides_ = {};
  size_t even_stride_ = 0;
  bool skips_ = false;
  /// How many pixels are located at a time.
  size_t chunk_;
};

}  // namespace

void emit_patch_product(Builder& builder, const Sweep& sweep, size_t run_length,
                        const Groups& groups, const Linear& linear, const View& output,
                        Place panels) {
  ConvolutionStep(builder, sweep, run_length, groups, linear, output, panels).emit(builder);
}

}  // namespace tenon::onednn
