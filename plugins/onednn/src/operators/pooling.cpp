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

void lower_pool(Builder& builder, Node pool) {
  const Pool average =
      pool.get_int("count_include_pad") != 0 ? Pool::AverageWithPadding : Pool::Average;
  const View output = builder.allocate(pixel_dims(pool.output()));
  emit_pool(builder, pool.op() == "MaxPool" ? Pool::Max : average,
            builder.channels_last(pool.input(0)), pool_window(pool), output);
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
