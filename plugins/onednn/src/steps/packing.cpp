#include "steps/packing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "steps/elementwise.hpp"

namespace tenon::onednn {
namespace {

uint32_t bits_of(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

/// To the nearest, ties to even.
uint32_t to_bfloat16(float value) {
  const uint32_t bits = bits_of(value);
  return std::isnan(value) ? 0x7FC0U : (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

/// Packs one source, a group of panels at a time.
class Packer {
 public:
  /// Enough to read a row-major source in long runs.
  static constexpr size_t kGroupColumns = 256;

  Packer(const Kernels& kernels, const WeightSource& source, size_t depth, bool bfloat16)
      : kernels_(kernels),
        source_(source),
        depth_(depth),
        bfloat16_(bfloat16),
        step_(bfloat16 ? kernels.lanes : kernels.panel_width) {}

  void pack(Range columns, float* panels) const {
    const size_t width = kernels_.panel_width;
    const bool direct = !bfloat16_ && source_.taps == 1 && source_.scale == 1;
    const size_t slice = source_.transposed ? depth_ : 32;
    std::vector<float> staged(direct ? 0 : slice * width);
    const Rows<const float> all = {source_.value.data<float>(),
                                   source_.transposed ? depth_ : source_.columns};
    for (size_t k = 0; k < depth_; k += slice) {
      const size_t rows = std::min(slice, depth_ - k);
      for (size_t column = columns.begin; column < columns.end; column += width) {
        float* panel = panels + (column / width * depth_ * step_);
        pack_panel(kernels_, source_.transposed ? all.from(column, k) : all.from(k, column),
                   source_.transposed, rows, std::min(width, columns.end - column),
                   direct ? panel + (k * step_) : staged.data());
        for (size_t row = 0; row < rows && !direct; ++row) {
          convert(&staged[row * width], panel + (position_of(k + row) * step_));
        }
      }
    }
  }

 private:
  size_t position_of(size_t k) const {
    return (k % source_.taps * (depth_ / source_.taps)) + (k / source_.taps);
  }

  void convert(const float* row, float* packed) const {
    if (!bfloat16_) {
      return kernels_.combine(Arithmetic::Multiply, row, true, &source_.scale, false, packed,
                              step_);
    }
    for (size_t i = 0; i < step_; ++i) {
      const uint32_t pair = to_bfloat16(row[i] * source_.scale) |
                            (to_bfloat16(row[i + step_] * source_.scale) << 16U);
      std::memcpy(packed + i, &pair, sizeof(pair));
    }
  }

  const Kernels& kernels_;
  const WeightSource& source_;
  size_t depth_;
  bool bfloat16_;
  size_t step_;
};

}  // namespace

void pack_panel(const Kernels& kernels, Rows<const float> source, bool transposed, size_t depth,
                size_t columns, float* panel) {
  const Rows<float> target = {panel, kernels.panel_width};
  if (columns < kernels.panel_width) std::fill_n(panel, depth * kernels.panel_width, 0.0F);
  if (transposed) return transpose(source, target, depth, columns);
  if (columns == kernels.panel_width) return kernels.copy_panel(source, depth, target);
  for (size_t k = 0; k < depth; ++k) std::copy_n(source.row(k), columns, target.row(k));
}

PackedWeights pack_weights(Builder& builder, const std::vector<WeightSource>& sources,
                           size_t depth) {
  const size_t width = builder.kernels().panel_width;
  const bool bfloat16 = builder.allows_bfloat16();
  std::string layout =
      (bfloat16 ? "bf16 panels " : "panels ") + std::to_string(width) + "x" + std::to_string(depth);
  std::vector<Value> values;
  size_t columns = 0;
  for (const WeightSource& source : sources) {
    layout += (source.transposed ? " t" : " n") + std::to_string(source.taps);
    if (source.scale != 1) layout += "*" + std::to_string(bits_of(source.scale));
    values.push_back(source.value);
    columns = round_up(columns, width) + source.columns;
  }

  const auto floats_of = [&](size_t count) {
    return round_up(count, width) * depth / (bfloat16 ? 2 : 1);
  };
  const float* panels = builder.stored(layout, values, floats_of(columns), [&](float* next) {
    for (const WeightSource& source : sources) {
      const Packer packer(builder.kernels(), source, depth, bfloat16);
      const size_t groups = divide_up(source.columns, Packer::kGroupColumns);
      // Waking a thread for a tiny matrix can cost a time slice on a busy machine.
      constexpr size_t kWorthSharing = 16384;
      const size_t tasks =
          source.columns * depth < kWorthSharing ? groups : round_up(groups, builder.team().size());
      builder.team().run(tasks, [&](size_t task, size_t /*worker*/) {
        packer.pack(Range(source.columns, tasks, task, width), next);
      });
      next += floats_of(source.columns);
    }
  });
  return {{panels, bfloat16}, depth, columns};
}

}  // namespace tenon::onednn
