// Pools over a window, and local response normalisation.
#include <algorithm>

#include "operators/windows.hpp"
#include "steps/primitives.hpp"

namespace tenon::onednn {
namespace {

/// With the padding that ceil_mode implies.
Window pool_window(Node pool) {
  Window window = window_of(pool);
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    // It means nothing here, and oneDNN refuses one that is wider than the image.
    if (window.kernel[i] == 1) window.dilations[i] = 1;
    const int64_t reach = ((pool.output().dim(axis) - 1) * window.strides[i]) + window.extent(i);
    window.after[i] = std::max(window.after[i], reach - window.before[i] - pool.input(0).dim(axis));
  }
  return window;
}

Verdict check_pool(Node pool) {
  if (pool.output(1)) return decline("the indices are asked for");
  const Window window = pool_window(pool);
  if (pool.get_int("count_include_pad") != 0 && window.after != window_of(pool).after) {
    return decline("it counts the padding, and a window reaches past that");
  }
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    if (window.dilations[i] > 1 && window.before[i] + window.after[i] > 0) {
      return decline("it is both dilated and padded");
    }
  }
  return check_window(pool, window);
}

/// oneDNN's own takes several times as long on images with their channels last.
void emit_max_pool(Builder& builder, const Images& input, const Window& window,
                   const Images& output) {
  // The part of an output pixel's window that lies inside the input.
  const auto inside = [window](size_t axis, size_t index, size_t size) {
    const int64_t first =
        (static_cast<int64_t>(index) * window.strides[axis]) - window.before[axis];
    return std::pair<size_t, size_t>(std::max<int64_t>(first, 0),
                                     std::min<size_t>(first + window.kernel[axis], size));
  };
  builder.emit("max_pool", {input.place, output.place}, 0, [=](const Run& run) {
    run.team.run(output.count * output.height, [&](size_t row, size_t /*worker*/) {
      const auto [top, bottom] = inside(0, row % output.height, input.height);
      for (size_t x = 0; x < output.width; ++x) {
        const auto [left, right] = inside(1, x, input.width);
        run.kernels.max_pixel(
            {run.read(input.matrix()).row(input.pixel(row / output.height, top, left)),
             input.width * input.channels},
            bottom - top, right - left, input.channels,
            run.write(output.matrix()).row((row * output.width) + x));
      }
    });
  });
}

void lower_pool(Builder& builder, Node pool) {
  const Window window = pool_window(pool);
  const View input = builder.channels_last(pool.input(0));
  const View output = builder.allocate(pixel_dims(pool.output()));
  if (pool.op() != "MaxPool") {
    const bool counts_padding = pool.get_int("count_include_pad") != 0;
    emit_pool(builder, counts_padding ? Pool::AverageWithPadding : Pool::Average, input, window,
              output);
  } else if (window.dilations == Dims{1, 1}) {
    emit_max_pool(builder, Images(input), window, Images(output));
  } else {
    emit_pool(builder, Pool::Max, input, window, output);
  }
  define_by_pixels(builder, pool.output(), output);
}

Verdict check_lrn(Node node) {
  if (node.input(0).rank() != 4) return decline("the input is not an image");
  if (node.get_int("size") % 2 == 0) return decline("the size is even");
  return accept();
}

void lower_lrn(Builder& builder, Node node) {
  const View output = builder.allocate(pixel_dims(node.output()));
  emit_local_response_norm(builder, builder.channels_last(node.input(0)), node.get_int("size"),
                           node.get_float("alpha"), node.get_float("beta"), node.get_float("bias"),
                           output);
  define_by_pixels(builder, node.output(), output);
}

}  // namespace

Operators pooling_operators() {
  return {{"max_pool", "MaxPool", lower_pool, check_pool},
          {"average_pool", "AveragePool", lower_pool, check_pool},
          {"lrn", "LRN", lower_lrn, check_lrn}};
}

}  // namespace tenon::onednn
