#include "steps/packing.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <tenon/kit/small_floats.hpp>
#include <vector>

#include "engine/weights.hpp"
#include "steps/copy.hpp"

namespace tenon::onednn {
namespace {

/// Fewer stay in the cache, where float32 is quicker.
constexpr size_t kManyWeights = size_t{1} << 16U;

uint32_t bits_of(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

bool has_empty_low_halves(const float* values, size_t count) {
  uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
  for (size_t i = 0; i < count; ++i) bits |= bits_of(values[i]);
  return (bits & 0xFFFFU) == 0;
}

/// Packs one source, a group of panels at a time.
class Packer {
 public:
  /// Enough to read a row-major source in long runs.
  static constexpr size_t kGroupColumns = 256;

  Packer(const Region& region, const WeightSource& source, size_t depth, Packing packing)
      : kernels_(region.kernels()),
        weights_(region, source.value),
        source_(source),
        depth_(depth),
        packing_(packing),
        step_(packing == Packing::Float32 ? kernels_.panel_width : kernels_.lanes) {}

  void pack(Range columns, float* panels) const {
    const size_t width = kernels_.panel_width;
    const bool direct = packing_ == Packing::Float32 && source_.taps == 1 && source_.scale == 1;
    const size_t slice = source_.transposed ? depth_ : 32;
    std::vector<float> staged(direct ? 0 : slice * width);
    const Rows<const float> all = {weights_.data() + (source_.skipped * depth_),
                                   source_.transposed ? depth_ : source_.columns};
    for (size_t k = 0; k < depth_; k += slice) {
      const size_t rows = std::min(slice, depth_ - k);
      for (size_t column = columns.begin; column < columns.end; column += width) {
        float* panel = panels + (column / width * depth_ * step_);
        pack_panel(kernels_, source_.transposed ? all.from(column, k) : all.from(k, column),
                   source_.transposed, rows, std::min(width, columns.end - column),
                   direct ? panel + (k * step_) : staged.data());
        drop_subnormals(direct ? panel + (k * step_) : staged.data(), rows * width);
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
    if (packing_ == Packing::Float16)
      return kernels_.narrow(row, DType::Float16, packed, 2 * step_);
    if (packing_ == Packing::Float32) {
      return kernels_.combine(Arithmetic::Multiply, row, true, &source_.scale, false, packed,
                              step_);
    }
    if (source_.fits_bfloat16) {
      const size_t step = step_;
#pragma omp simd
      for (size_t i = 0; i < step; ++i) {
        const uint32_t pair = (bits_of(row[i]) >> 16U) | bits_of(row[i + step]);
        std::memcpy(packed + i, &pair, sizeof(pair));
      }
      return;
    }
    for (size_t i = 0; i < step_; ++i) {
      const uint32_t pair =
          kit::float_to_bfloat16(row[i] * source_.scale) |
          (uint32_t{kit::float_to_bfloat16(row[i + step_] * source_.scale)} << 16U);
      std::memcpy(packed + i, &pair, sizeof(pair));
    }
  }

  const Kernels& kernels_;
  FloatWeights weights_;
  const WeightSource& source_;
  size_t depth_;
  Packing packing_;
  size_t step_;
};

Packing packing_for(const Builder& builder, const WeightSources& sources, size_t depth,
                    bool keeps_float16) {
  const auto all_are = [&](DType dtype) {
    return std::all_of(sources.begin(), sources.end(), [&](const WeightSource& source) {
      const DType held = source.fits_bfloat16 ? DType::BFloat16 : source.value.dtype();
      return held == dtype && source.value.is_constant() && source.scale == 1 &&
             source.columns * depth >= kManyWeights;
    });
  };
  if (builder.settings().bfloat16 || all_are(DType::BFloat16)) return Packing::BFloat16;
  return keeps_float16 && all_are(DType::Float16) ? Packing::Float16 : Packing::Float32;
}

}  // namespace

void pack_panel(const Kernels& kernels, Rows<const float> source, bool transposed, size_t depth,
                size_t columns, float* panel) {
  const Rows<float> target = {panel, kernels.panel_width};
  if (columns < kernels.panel_width) std::fill_n(panel, depth * kernels.panel_width, 0.0F);
  if (transposed) return transpose(source, target, depth, columns);
  if (columns == kernels.panel_width) return kernels.copy_panel(source, depth, target);
  for (size_t k = 0; k < depth; ++k) std::copy_n(source.row(k), columns, target.row(k));
}

bool is_widened_bfloat16(Builder& builder, Value weights) {
  constexpr size_t kSample = 64;
  const size_t count = weights.size();
  if (!weights.is_constant() || weights.dtype() != DType::Float32 || count < kManyWeights) {
    return false;
  }
  const FloatWeights values(builder.region(), weights);
  if (!has_empty_low_halves(values.data(), kSample)) return false;
  return 0 != *builder.stored<uint8_t>({"fits bfloat16", {}}, {weights}, 1, [&](uint8_t* answer) {
    std::atomic<bool> fits = true;
    const size_t tasks = count / kManyWeights;
    builder.team().run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range part(count, tasks, task);
      if (fits && !has_empty_low_halves(values.data() + part.begin, part.size())) fits = false;
    });
    *answer = fits ? 1 : 0;
  });
}

PackedWeights pack_weights(Builder& builder, const WeightSources& sources, size_t depth,
                           bool keeps_float16) {
  const size_t width = builder.kernels().panel_width;
  const Packing packing = packing_for(builder, sources, depth, keeps_float16);
  const auto number = [](auto value) { return static_cast<int64_t>(value); };
  Layout layout = {"panels",
                   {number(packing), number(width), number(depth), number(sources[0].skipped)}};
  Sources values;
  size_t columns = 0;
  for (const WeightSource& source : sources) {
    layout.numbers.push_back(number(source.columns));
    layout.numbers.push_back(source.transposed ? -number(source.taps) : number(source.taps));
    layout.numbers.push_back(bits_of(source.scale));
    values.push_back(source.value);
    columns = round_up(columns, width) + source.columns;
  }

  const auto floats_of = [&](size_t count) {
    return round_up(count, width) * depth / (is_half(packing) ? 2 : 1);
  };
  const auto* panels = builder.stored<float>(layout, values, floats_of(columns), [&](float* next) {
    for (const WeightSource& source : sources) {
      const Packer packer(builder.region(), source, depth, packing);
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
  return {{panels, packing}, depth, columns};
}

}  // namespace tenon::onednn
