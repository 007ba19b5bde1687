#include "steps/byte_layer.hpp"

#include <algorithm>

#include "steps/convolution.hpp"

namespace tenon::onednn {
namespace {

/// A worker's memory: where the patches of some pixels start, and a pixel of padding.
struct PatchFinder {
  PatchFinder(const Sweep& given, size_t length, size_t most_pixels)
      : sweep(given),
        run_length(length),
        chunk(std::min(most_pixels, round_up(divide_up(4096, given.taps()), kTileRows))) {}

  size_t table_bytes() const { return round_up(chunk * sweep.taps() * sizeof(uint8_t*), 64); }
  size_t padding_bytes() const { return std::max(run_length, sweep.channels) + kByteSlack; }
  size_t workspace() const { return table_bytes() + round_up(padding_bytes(), 64); }

  /// Calls `visit(pixels, patches)` for each chunk of the range.
  template <class Visit>
  void for_each_chunk(const Run& run, size_t worker, Range all, uint8_t zero,
                      const Visit& visit) const {
    auto* starts = run.workspace<const uint8_t*>(worker);
    uint8_t* padding = run.workspace<uint8_t>(worker) + table_bytes();
    std::fill_n(padding, padding_bytes(), zero);
    for (Range some = all; some.begin < all.end; some.begin = some.end) {
      some.end = std::min(all.end, some.begin + chunk);
      sweep.locate(run.at<const uint8_t>(sweep.input), padding, some, starts);
      visit(some, BytePatches{starts, some.size(), sweep.taps(), run_length});
    }
  }

  Sweep sweep;
  size_t run_length;
  size_t chunk;
};

void look_up_rows(const Run& run, const uint8_t* table, Rows<uint8_t> block, size_t rows,
                  size_t columns) {
  if (block.stride == columns) columns *= std::exchange(rows, 1);
  for (size_t r = 0; r < rows && table != nullptr; ++r) {
    run.kernels.bytes->look_up(table, block.row(r), block.row(r), columns);
  }
}

class ByteStep {
 public:
  ByteStep(Builder& builder, const ByteLayer& layer, const Sweep& sweep, size_t taps_of_run)
      : weights_(pack_bytes(builder, layer.weights, taps_of_run)),
        finder_(sweep, taps_of_run * weights_.channels, widens() ? widened_rows() : kMostRows),
        blocks_(builder, sweep.pixels(), {{}, weights_.panels.depth, layer.output.columns}),
        group_step_(layer.weights.by_rows ? 0 : weights_.channels),
        zero_(layer.input_zero),
        input_scale_(layer.input_scale),
        scales_(layer.scales),
        output_(layer.output),
        addend_(layer.addend),
        activation_(layer.activation),
        requantization_(layer.requantization),
        table_(layer.table) {
    scaling_.scales_vary = layer.scales_vary;
    if (layer.bias && layer.bias.dtype() == DType::Int32) {
      scaling_.whole_bias = builder.region().graph().values()[layer.bias.index()].data<int32_t>();
    } else {
      scaling_.bias = builder.floats(layer.bias);
    }
    if (weights_.groups > 1) blocks_.keep_columns_together(sweep.pixels());
  }

  void emit(Builder& builder, const char* kind) const {
    const size_t row_bytes = sizeof(uint8_t*) + (4 * weights_.panels.depth);
    builder.emit(
        kind, {finder_.sweep.input, zero_, input_scale_, scales_, addend_.place, output_.place},
        finder_.workspace() + (widens() ? (finder_.chunk * row_bytes) + kByteSlack : 0), *this);
  }

  void operator()(const Run& run) const {
    run.team.at_most(blocks_.threads)
        .run(blocks_.down * blocks_.across, [&](size_t task, size_t worker) {
          const Range all = blocks_.rows_of(task, output_.rows);
          const Range columns = blocks_.columns_of(task, weights_.features);
          if (columns.size() == 0) return;
          finder_.for_each_chunk(run, worker, all, *run.at<uint8_t>(zero_),
                                 [&](Range rows, const BytePatches& patches) {
                                   compute(run, worker, rows, columns, patches);
                                 });
        });
  }

 private:
  static constexpr size_t kMostRows = 240;

  bool widens() const { return weights_.panels.packing == Packing::Words; }
  /// As many as stay in the second-level cache.
  size_t widened_rows() const {
    return std::clamp<size_t>(32768 / weights_.panels.depth / 30 * 30, 30, kMostRows);
  }

  BytePatches widened(const Run& run, size_t worker, const BytePatches& patches,
                      size_t rows) const {
    uint8_t* spare = run.workspace<uint8_t>(worker) + finder_.workspace();
    auto* starts = reinterpret_cast<const uint8_t**>(spare);
    const Rows<int16_t> words = {reinterpret_cast<int16_t*>(starts + finder_.chunk),
                                 2 * weights_.panels.depth};
    run.kernels.bytes->widen_patches(patches, rows, words);
    for (size_t r = 0; r < rows; ++r) starts[r] = reinterpret_cast<uint8_t*>(words.row(r));
    return {starts, rows, 1, words.stride * sizeof(int16_t)};
  }

  ByteProduct part(const Run& run, Range rows, size_t feature, size_t columns) const {
    const auto from_feature = [&](const auto* list) {
      return list == nullptr ? nullptr : list + feature;
    };
    ByteProduct product = {rows.size(), columns, {}, weights_.panels};
    product.scaling = {*run.at<uint8_t>(zero_),
                       input_scale_ ? *run.at(input_scale_) : 1,
                       scaling_.scales_vary ? from_feature(run.at(scales_)) : run.at(scales_),
                       scaling_.scales_vary,
                       from_feature(scaling_.whole_bias),
                       from_feature(scaling_.bias)};
    if (output_.place.dtype == DType::UInt8) {
      product.bytes = run.write<uint8_t>(output_).from(rows.begin, feature);
      product.byte_addend = run.read<uint8_t>(addend_).from(rows.begin, feature);
      product.requantization = requantization_;
    } else {
      product.output = run.write(output_).from(rows.begin, feature);
      product.addend = run.read(addend_).from(rows.begin, feature);
    }
    return product;
  }

  void compute(const Run& run, size_t worker, Range rows, Range columns,
               BytePatches patches) const {
    const size_t width = run.kernels.panel_width;
    for (size_t group = 0; group < weights_.groups; ++group) {
      ByteProduct product =
          part(run, rows, (group * weights_.features) + columns.begin, columns.size());
      patches.offset = group * group_step_;
      product.patches = widens() ? widened(run, worker, patches, rows.size()) : patches;
      product.first_panel = (group * divide_up(weights_.features, width)) + (columns.begin / width);
      run.kernels.bytes->multiply(product);
    }

    const size_t count = columns.size() * weights_.groups;
    if (output_.place.dtype == DType::UInt8) {
      look_up_rows(run, table_, run.write<uint8_t>(output_).from(rows.begin, columns.begin),
                   rows.size(), count);
    }
    for (size_t r = rows.begin; r < rows.end && !activation_.is_identity(); ++r) {
      float* row = run.write(output_).row(r) + columns.begin;
      run.kernels.activate(activation_, row, row, count);
    }
  }

  PackedBytes weights_;
  PatchFinder finder_;
  Blocks blocks_;
  size_t group_step_;
  Place zero_;
  Place input_scale_;
  Place scales_;
  ByteScaling scaling_;
  Matrix output_;
  Matrix addend_;
  Activation activation_;
  Requantization requantization_;
  const uint8_t* table_;
};

bool suits_byte_depthwise(const Builder& builder, const ByteLayer& layer) {
  return builder.kernels().bytes->depthwise != nullptr && layer.weights.groups > 1 &&
         layer.weights.features == 1 && layer.weights.channels == 1 && layer.fixed_scales &&
         layer.output.place.dtype == DType::UInt8 && !layer.addend.place;
}

void emit_byte_depthwise(Builder& builder, const ByteLayer& layer, const Sweep& sweep) {
  const PackedDepthwise weights =
      pack_byte_depthwise(builder, layer.weights, layer.fixed_scales, layer.bias);
  // The pixels of a chunk stay in the first-level cache while their channels go by.
  const PatchFinder finder(sweep, sweep.channels, std::max<size_t>(12288 / sweep.channels, 28));
  const size_t threads = builder.threads_for(sweep.pixels() * sweep.channels * sweep.taps() * 2);
  const size_t tasks = std::min(threads == 1 ? 1 : 2 * threads, divide_up(sweep.pixels(), 24));
  const auto step = [=, zero = layer.input_zero, scale = layer.input_scale, table = layer.table,
                     rounding = layer.requantization.first, output = layer.output](const Run& run) {
    const uint8_t zero_point = *run.at<uint8_t>(zero);
    run.team.at_most(threads).run(tasks, [&](size_t task, size_t worker) {
      const auto filter = [&](Range pixels, const BytePatches& patches) {
        const Rows<uint8_t> result = run.write<uint8_t>(output).from(pixels.begin);
        run.kernels.bytes->depthwise({patches, pixels.size(), weights.packing, weights.blocks,
                                      zero_point, scale ? *run.at(scale) : 1, rounding,
                                      result.data});
        look_up_rows(run, table, result, pixels.size(), output.columns);
      };
      finder.for_each_chunk(run, worker, Range(output.rows, tasks, task), zero_point, filter);
    });
  };
  builder.emit("integer_depthwise",
               {sweep.input, layer.input_zero, layer.input_scale, layer.output.place},
               finder.workspace(), step);
}

}  // namespace

void emit_byte_product(Builder& builder, const ByteLayer& layer) {
  const size_t depth = layer.weights.channels;
  Matrix input = builder.matrix(layer.input, depth);
  if (!builder.give_slack(input.place))
    input = builder.matrix(builder.with_slack(layer.input), depth);
  // Its rows are the pixels of one line, each as wide as the stride.
  const Dims dims = {1, static_cast<int64_t>(input.rows), static_cast<int64_t>(input.stride)};
  const Sweep sweep({{1}, {1}, {1}, {0}, {0}}, View::row_major(input.place, dims), dims);
  ByteStep(builder, layer, sweep, 1).emit(builder, "integer_product");
}

void emit_byte_convolution(Builder& builder, const ByteLayer& layer, const Window& window,
                           const Dims& output_dims) {
  const JoinedTaps joined = join_taps(builder, layer.input, window, layer.weights.groups,
                                      View::row_major(layer.input_zero, {}));
  const Sweep sweep(joined.window, builder.with_slack(joined.input), output_dims);
  if (suits_byte_depthwise(builder, layer)) return emit_byte_depthwise(builder, layer, sweep);
  ByteStep(builder, layer, sweep, joined.taps).emit(builder, "integer_convolution");
}

}  // namespace tenon::onednn
