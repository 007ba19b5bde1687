// Operators that move elements to places that no data decides.
#include <array>
#include <tenon/kit/slice.hpp>

#include "core/operators.hpp"
#include "core/strided.hpp"

namespace tenon::portable {
namespace {

void transpose_axes(Call& call) {
  transpose(call, call.in(0).shape(), call.integers("perm"), call.width(), call.in_bytes(0),
            call.out_bytes());
}

void expand(Call& call) {
  const Shape shape = call.out().shape();
  copy_strided(call, shape, call.width(), call.in_bytes(0),
               broadcast_strides(call.in(0).shape(), shape.size()), call.out_bytes());
}

void tile(Call& call) {
  const Value x = call.in(0);
  const Dims dense = dense_strides(x.shape());
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(call.out().dim(axis) / x.dim(axis));
    strides.push_back(0);
    shape.push_back(x.dim(axis));
    strides.push_back(dense[axis]);
  }
  copy_strided(call, shape, call.width(), call.in_bytes(0), strides, call.out_bytes());
}

/// The i-th axis that an optional list names.
int64_t listed_axis(Shape axes, size_t i, int rank) {
  return axes.empty() ? static_cast<int64_t>(i) : checked_index(axes[i], rank);
}

void slice(Call& call) {
  const Value x = call.in(0);
  std::array<kit::SliceRange, kMaxRank> ranges;
  kit::decode_slice(x.shape(), call.list(1), call.list(2), call.list(3), call.list(4),
                    ranges.data());
  Dims strides = dense_strides(x.shape());
  int64_t first = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (ranges[axis].count != call.out().dim(axis)) {
      reject("its output does not have the shape that was planned");
    }
    first += ranges[axis].first * strides[axis];
    strides[axis] *= ranges[axis].step;
  }
  copy_strided(call, call.out().shape(), call.width(), call.in_bytes(0) + first * call.width(),
               strides, call.out_bytes());
}

void concat(Call& call) {
  const int64_t axis = call.integer("axis");
  const Dims strides = dense_strides(call.out().shape());
  char* target = call.out_bytes();
  for (size_t i = 0; i < call.node().inputs().size(); ++i) {
    const Shape shape = call.in(i).shape();
    if (product(shape) == 0) continue;
    copy_strided(call, shape, call.width(), call.in_bytes(i), dense_strides(shape), target,
                 strides);
    target += shape[axis] * strides[axis] * call.width();
  }
}

void split(Call& call) {
  const int64_t axis = call.integer("axis");
  const Dims strides = dense_strides(call.in(0).shape());
  const Shape sizes = call.list(1);
  const size_t parts = call.node().outputs().size();
  const int64_t even = ceil_div(call.in(0).dim(axis), call.integer("num_outputs", parts));
  int64_t start = 0;
  for (size_t i = 0; i < parts; ++i) {
    if (call.out(i) && size_of(call.out(i)) > 0) {
      copy_strided(call, call.out(i).shape(), call.width(),
                   call.in_bytes(0) + start * strides[axis] * call.width(), strides,
                   call.out_bytes(i));
    }
    start += sizes.empty() ? even : sizes[i];
  }
}

/// What is left of an axis once negative pads have cropped it, and where that goes.
struct PaddedAxis {
  int64_t first;
  int64_t count;
  int64_t before;
};

PaddedAxis padded_axis(int64_t size, int64_t before, int64_t padded_size) {
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t last = std::min(size, padded_size - before);
  return {first, std::max<int64_t>(last - first, 0), std::max<int64_t>(before, 0)};
}

/// Which of `count` elements stands at `at`, which may lie outside them.
int64_t padding_source(std::string_view mode, int64_t at, int64_t count) {
  if (mode == "edge" || count == 1) return std::clamp<int64_t>(at, 0, count - 1);
  const int64_t period = mode == "wrap" ? count : 2 * (count - 1);
  const int64_t phase = (at % period + period) % period;
  return phase < count ? phase : period - phase;
}

void pad_with_constant(Call& call, const Dims& before) {
  const Value x = call.in(0);
  const size_t width = call.width();
  const bool given = call.in(2) && size_of(call.in(2)) > 0;
  fill_elements(call, call.out_bytes(), size_of(call.out()), width,
                given ? call.in_bytes(2) : nullptr);
  const Dims from = dense_strides(x.shape());
  const Dims to = dense_strides(call.out().shape());
  Dims kept;
  int64_t source = 0;
  int64_t target = 0;
  for (int64_t axis = 0; axis < before.size(); ++axis) {
    const PaddedAxis part = padded_axis(x.dim(axis), before[axis], call.out().dim(axis));
    if (part.count == 0) return;
    kept.push_back(part.count);
    source += part.first * from[axis];
    target += part.before * to[axis];
  }
  copy_strided(call, kept, width, call.in_bytes(0) + source * width, from,
               call.out_bytes() + target * width, to);
}

void pad_from_data(Call& call, const Dims& before, std::string_view mode) {
  Dims shape = call.in(0).shape();
  const void* data = call.in_bytes(0);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = call.out().dim(axis);
    if (before[axis] == 0 && size == shape[axis]) continue;
    const PaddedAxis part = padded_axis(shape[axis], before[axis], size);
    if (part.count == 0) reject("an empty axis can be padded only with a constant");
    auto* picks = call.temporary<int64_t>({size});
    for (int64_t i = 0; i < size; ++i) {
      picks[i] = part.first + padding_source(mode, i - part.before, part.count);
    }
    const Around around(shape, axis);
    shape[axis] = size;
    void* padded = call.temporary_bytes(shape, call.width());
    take(call, around, Shape(picks, size), call.width(), data, padded);
    data = padded;
  }
  copy_bytes(call.out_bytes(), data, call.out().size() * call.width());
}

void pad(Call& call) {
  const int rank = call.in(0).rank();
  const Shape pads = call.list(1);
  const Shape axes = call.list(3);
  Dims before(rank, 0);
  for (size_t i = 0; i < pads.size() / 2; ++i) before[listed_axis(axes, i, rank)] = pads[i];
  const std::string_view mode = call.text("mode", "constant");
  if (mode == "constant") return pad_with_constant(call, before);
  pad_from_data(call, before, mode);
}

void trilu(Call& call) {
  const int64_t rows = call.out().dim(-2);
  const int64_t columns = call.out().dim(-1);
  const int64_t diagonal = std::clamp(call.scalar<int64_t>(1), -rows, columns);
  const bool upper = call.flag("upper");
  const size_t width = call.width();
  copy_input(call);
  char* line = call.out_bytes();
  const int64_t lines = size_of(call.out()) / columns;
  for (int64_t i = 0; i < lines; ++i, line += columns * width) {
    const int64_t edge = std::clamp<int64_t>(i % rows + diagonal + (upper ? 0 : 1), 0, columns);
    std::fill(line + (upper ? 0 : edge) * width, line + (upper ? edge : columns) * width, 0);
  }
}

}  // namespace

Operators layout_operators() {
  return {
      {"BitCast", copy_input},
      moving("Concat", concat),
      moving("Expand", expand),
      moving("Flatten", copy_input, nullptr),
      moving("Identity", copy_input, nullptr),
      moving("Pad", pad),
      moving("Reshape", copy_input, nullptr),
      moving("Slice", slice),
      moving("Split", split),
      moving("Squeeze", copy_input, nullptr),
      moving("Tile", tile),
      moving("Transpose", transpose_axes),
      moving("Trilu", trilu),
      moving("Unsqueeze", copy_input, nullptr),
  };
}

}  // namespace tenon::portable
