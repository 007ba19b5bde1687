#include "steps/integer_product.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "steps/loop_nest.hpp"

namespace tenon::onednn {
namespace {

/// The input as the kernel wants it: unsigned, in whole 32-bit words, and with each row's sum.
struct PreparedInput {
  Place words;
  /// In words.
  size_t stride;
  /// int32, or absent.
  Place row_sums;
};

template <class Element>
int32_t prepare_row(const uint8_t* from, size_t count, uint8_t flip, Element* to, size_t padded) {
  int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t k = 0; k < count; ++k) {
    to[k] = static_cast<Element>(from[k] ^ flip);
    sum += from[k] ^ flip;
  }
  std::fill(to + count, to + padded, Element());
  return sum;
}

PreparedInput prepare_input(Builder& builder, const Matrix& input, const IntegerWeights& weights) {
  const size_t depth = weights.packed.depth;
  const bool widens = weights.packed.panels.packing == Packing::Words;
  const uint8_t flip = input.place.dtype == DType::Int8 ? 0x80 : 0;
  if (!widens && flip == 0 && !weights.has_offsets && input.columns == 4 * depth &&
      input.stride % 4 == 0 && builder.is_word_aligned(input.place)) {
    return {input.place, input.stride / 4, {}};
  }
  const auto rows = static_cast<int64_t>(input.rows);
  const PreparedInput prepared = {
      builder.allocate({rows, static_cast<int64_t>(4 * depth)}, DType::UInt8).place, depth,
      builder.allocate({rows}, DType::Int32).place};
  builder.emit("convert", {input.place, prepared.words, prepared.row_sums}, 0, [=](const Run& run) {
    for_each_row(run.team, input.rows, input.columns / 4, [&](size_t row) {
      const uint8_t* from = run.read<uint8_t>(input).row(row);
      uint8_t* to = run.at<uint8_t>(prepared.words) + (row * 4 * depth);
      run.at<int32_t>(prepared.row_sums)[row] =
          widens ? prepare_row(from, input.columns, flip, reinterpret_cast<int16_t*>(to), 2 * depth)
                 : prepare_row(from, input.columns, flip, to, 4 * depth);
    });
  });
  return prepared;
}

struct IntegerStep {
  void operator()(const Run& run) const {
    run.team.at_most(blocks.threads)
        .run(blocks.down * blocks.across, [&](size_t task, size_t /*worker*/) {
          compute(run, Range(layer.input.rows, blocks.down, task / blocks.across, kTileRows),
                  Range(layer.output.columns, blocks.across, task % blocks.across,
                        run.kernels.panel_width));
        });
  }

  void compute(const Run& run, Range rows, Range columns) const {
    const IntegerWeights& weights = layer.weights;
    const Rows<const float> words = {reinterpret_cast<const float*>(run.bytes(input.words)),
                                     input.stride};
    const Rows<float> output = run.write(layer.output).from(0, columns.begin);
    run.kernels.multiply({rows.size(), columns.size(), weights.packed.depth, words.from(rows.begin),
                          weights.packed.from(columns.begin), output.from(rows.begin)});

    const int32_t zero = (layer.input_zero ? static_cast<int32_t>(*run.at(layer.input_zero)) : 0) +
                         (layer.input.place.dtype == DType::Int8 ? 128 : 0);
    Sums sums = {weights.column_sums + columns.begin, weights.column_offsets + columns.begin, zero};
    sums.scales_vary = layer.scales_vary;
    sums.scales = run.at(layer.scales) + (layer.scales_vary ? columns.begin : 0);
    sums.bias = layer.epilogue.bias == nullptr ? nullptr : layer.epilogue.bias + columns.begin;
    const LargeWeight* first = large_from(columns.begin);
    const LargeWeight* last = large_from(columns.end);
    for (size_t r = rows.begin; r < rows.end; ++r) {
      float* row = output.row(r);
      const auto* bytes = reinterpret_cast<const uint8_t*>(words.row(r));
      for (const LargeWeight* large = first; large != last; ++large) {
        uint32_t sum = 0;
        float* target = row + (large->column - columns.begin);
        std::memcpy(&sum, target, sizeof(sum));
        sum += static_cast<uint32_t>(bytes[large->k] * large->weight);
        std::memcpy(target, &sum, sizeof(sum));
      }
      if (weights.has_offsets) {
        sums.row_sum =
            run.at<int32_t>(input.row_sums)[r] - (zero * static_cast<int32_t>(layer.input.columns));
      }
      sums.addend = run.read(layer.epilogue.addend).from(r, columns.begin).data;
      run.kernels.finish_sums(sums, row, columns.size());
      run.kernels.activate(layer.epilogue.activation, row, row, columns.size());
    }
  }

  const LargeWeight* large_from(size_t column) const {
    return std::partition_point(
        layer.weights.large, layer.weights.large + layer.weights.large_count,
        [&](const LargeWeight& large) { return static_cast<size_t>(large.column) < column; });
  }

  IntegerProduct layer;
  PreparedInput input;
  Blocks blocks;
};

}  // namespace

void emit_integer_product(Builder& builder, const IntegerProduct& product) {
  const IntegerStep step = {product, prepare_input(builder, product.input, product.weights),
                            Blocks(builder, product.input.rows, product.weights.packed)};
  builder.emit("integer_product",
               {step.input.words, step.input.row_sums, product.input_zero, product.scales,
                product.epilogue.addend.place, product.output.place},
               0, step);
}

DynamicQuantization emit_dynamic_quantization(Builder& builder, const View& input) {
  const Place source = builder.row_major(input).place;
  const DynamicQuantization result = {builder.allocate(input.dims, DType::UInt8),
                                      builder.allocate({}), builder.allocate({})};
  const size_t count = element_count(input.dims);
  const auto step = [source, count, bytes = result.bytes.place, scale_place = result.scale.place,
                     zero_place = result.zero_point.place](const Run& run) {
    std::array<Limits, 32> parts;
    const size_t tasks = std::min(divide_up(count, 16384), parts.size());
    run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(count, tasks, task, 64);
      parts[task] = run.kernels.limits(run.at(source) + range.begin, range.size());
    });
    Limits all = parts[0];
    for (size_t i = 1; i < tasks; ++i) {
      all = {std::min(all.low, parts[i].low), std::max(all.high, parts[i].high)};
    }
    const float scale = all.high == all.low ? 1 : (all.high - all.low) / UINT8_MAX;
    const float zero = std::nearbyint(std::clamp<float>(-all.low / scale, 0, UINT8_MAX));
    *run.at(scale_place) = scale;
    *run.at(zero_place) = std::isnan(zero) ? 0 : zero;
    run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(count, tasks, task, 64);
      run.kernels.quantize(run.at(source) + range.begin, scale, zero,
                           run.at<uint8_t>(bytes) + range.begin, range.size());
    });
  };
  builder.emit("dynamic_quantize",
               {source, result.bytes.place, result.scale.place, result.zero_point.place}, 0, step);
  return result;
}

}  // namespace tenon::onednn
