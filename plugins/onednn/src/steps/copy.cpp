#include "steps/copy.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "kernels/bytes.hpp"
#include "steps/loop_nest.hpp"

namespace tenon::onednn {
namespace {

using CopyNest = LoopNest<2>;

using Quad = float __attribute__((vector_size(16)));

void transpose_4x4(Rows<const float> from, Rows<float> to) {
  const auto row = [&](size_t i) {
    Quad value;
    std::memcpy(&value, from.row(i), sizeof(value));
    return value;
  };
  const auto put = [&](size_t i, Quad value) { std::memcpy(to.row(i), &value, sizeof(value)); };
  const Quad low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const Quad low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const Quad high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  put(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  put(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  put(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  put(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

/// Calls `visit` with a zero of an unsigned type as wide as `dtype`.
template <class Visit>
void with_width_of(DType dtype, const Visit& visit) {
  switch (kit::bit_width(dtype)) {
    case 8:  // NOLINT(bugprone-branch-clone): the types differ
      return visit(uint8_t());
    case 16:
      return visit(uint16_t());
    case 32:
      return visit(uint32_t());
    default:
      return visit(uint64_t());
  }
}

template <class T>
void copy_rows(const Run& run, const CopyNest& nest, Place source, Place target) {
  const CopyNest::Offsets steps = nest.columns().strides;
  const CopyNest::Offsets pitches = nest.rows().strides;
  nest.for_each_block(run.team, [&](const CopyNest::Offsets& at, size_t rows, size_t columns) {
    // The longer side goes inside, since an image may have as few as three channels.
    const bool by_columns = columns < 8 && rows > columns;
    const CopyNest::Offsets outer = by_columns ? steps : pitches;
    const CopyNest::Offsets inner = by_columns ? pitches : steps;
    const auto count = static_cast<int64_t>(by_columns ? rows : columns);
    const T* input = run.at<T>(source) + at[1];
    T* output = run.at<T>(target) + at[0];
    for (int64_t line = 0; line < static_cast<int64_t>(by_columns ? columns : rows); ++line) {
      const T* from = input + (line * outer[1]);
      T* to = output + (line * outer[0]);
      if (inner[0] == 1 && inner[1] == 1) {
        std::memcpy(to, from, count * sizeof(T));
        continue;
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) to[i * inner[0]] = from[i * inner[1]];
    }
  });
}

size_t checked_index(int64_t index, size_t length) {
  const auto size = static_cast<int64_t>(length);
  if (index >= -size && index < size) return static_cast<size_t>(index < 0 ? index + size : index);
  throw plugin::Failure(plugin::fail("index " + std::to_string(index) +
                                         " is out of range for an axis of size " +
                                         std::to_string(size),
                                     plugin::Code::InvalidArgument));
}

template <class T, class Index>
void take_all(const Run& run, const AroundAxis& input, const Index* indices, size_t count,
              T* output) {
  const size_t inner = input.inner;
  const size_t parts = std::clamp<size_t>(count * inner / 8192, 1, count);
  for_each_row(run.team, input.outer * parts, count * inner / parts, [&](size_t row) {
    const T* from = run.at<T>(input.place) + (row / parts * input.length * inner);
    T* to = output + (row / parts * count * inner);
    const Range range(count, parts, row % parts);
    for (size_t i = range.begin; i < range.end; ++i) {
      const T* picked = from + (checked_index(indices[i], input.length) * inner);
      if (inner == 1) {
        to[i] = *picked;
      } else {
        std::memcpy(to + (i * inner), picked, inner * sizeof(T));
      }
    }
  });
}

/// The view itself, or a copy, with no gaps or repeats when its axes are put in `order`.
View dense_in(Builder& builder, const View& view, const Dims& order) {
  return builder.row_major(view.permuted(order));
}

}  // namespace

void transpose(Rows<const float> from, Rows<float> to, size_t rows, size_t columns) {
  constexpr size_t kStrip = 64;
  const size_t whole_columns = columns / 4 * 4;
  const size_t whole_rows = rows / 4 * 4;
  for (size_t top = 0; top < whole_rows; top += kStrip) {
    const size_t bottom = std::min(whole_rows, top + kStrip);
    for (size_t c = 0; c < whole_columns; c += 4) {
      for (size_t r = top; r < bottom; r += 4) transpose_4x4(from.from(c, r), to.from(r, c));
    }
  }
  for (size_t c = whole_columns; c < columns; ++c) {
    for (size_t r = 0; r < whole_rows; ++r) to.row(r)[c] = from.row(c)[r];
  }
  for (size_t r = whole_rows; r < rows; ++r) {
    for (size_t c = 0; c < columns; ++c) to.row(r)[c] = from.row(c)[r];
  }
}

void emit_copy(Builder& builder, const View& from, const View& to) {
  CopyNest nest(builder, to, to.memory_order(), &from, 1);
  const Place source = from.place;
  const Place target = to.place;
  if (source.dtype == DType::Float32 && nest.prepare_transpose()) {
    builder.emit("transpose", {source, target}, 0, [=](const Run& run) {
      const auto source_stride = static_cast<size_t>(nest.columns().strides[1]);
      const auto target_stride = static_cast<size_t>(nest.rows().strides[0]);
      nest.for_each_block(run.team, [&](const CopyNest::Offsets& at, size_t rows, size_t columns) {
        transpose({run.at(source) + at[1], source_stride}, {run.at(target) + at[0], target_stride},
                  rows, columns);
      });
    });
    return;
  }
  builder.emit("copy", {source, target}, 0, [=](const Run& run) {
    with_width_of(source.dtype,
                  [&](auto zero) { copy_rows<decltype(zero)>(run, nest, source, target); });
  });
}

View emit_conversion(Builder& builder, const View& from, DType dtype) {
  if (from.place.dtype == dtype) return from;
  if (from.place.dtype != DType::Float32 && dtype != DType::Float32) {
    return emit_conversion(builder, emit_conversion(builder, from, DType::Float32), dtype);
  }
  const Dims order = from.memory_order();
  const Place source = dense_in(builder, from, order).place;
  const View result = builder.allocate(from.dims, order, dtype);
  const Place target = result.place;
  const size_t count = element_count(from.dims);
  builder.emit("convert", {source, target}, 0, [=](const Run& run) {
    const size_t tasks = divide_up(count, 32768);
    run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(count, tasks, task, 64);
      if (source.coding) {
        run.kernels.bytes->dequantize(run.at<uint8_t>(source) + range.begin, source.coding.scale,
                                      source.coding.zero, run.at(target) + range.begin,
                                      range.size());
      } else if (dtype == DType::Float32) {
        run.kernels.widen(source.dtype, run.bytes(source) + byte_count(source.dtype, range.begin),
                          run.at(target) + range.begin, range.size());
      } else {
        run.kernels.narrow(run.at(source) + range.begin, dtype,
                           run.bytes(target) + byte_count(dtype, range.begin), range.size());
      }
    });
  });
  return result;
}

AroundAxis::AroundAxis(Builder& builder, const View& view, size_t axis)
    : length(static_cast<size_t>(view.dims[axis])),
      axis_(axis),
      dims_(view.dims),
      order_(view.memory_order()) {
  place = dense_in(builder, view, order_).place;
  size_t* side = &outer;
  for (const int64_t each : order_) {
    if (static_cast<size_t>(each) == axis) {
      side = &inner;
    } else {
      *side *= static_cast<size_t>(dims_[each]);
    }
  }
}

View AroundAxis::allocate(Builder& builder, int64_t new_length) const {
  Dims dims = dims_;
  dims[axis_] = new_length;
  return builder.allocate_like(place, dims, order_);
}

View emit_take(Builder& builder, const View& input, size_t axis, const View& indices) {
  const AroundAxis around(builder, input, axis);
  const Place picks = builder.row_major(indices).place;
  const size_t count = element_count(indices.dims);
  const View result = around.allocate(builder, indices.size());
  const Place target = result.place;
  builder.emit("take", {around.place, picks, target}, 0, [=](const Run& run) {
    with_width_of(target.dtype, [&](auto zero) {
      auto* output = run.at<decltype(zero)>(target);
      if (picks.dtype == DType::Int32) {
        take_all(run, around, run.at<int32_t>(picks), count, output);
      } else {
        take_all(run, around, run.at<int64_t>(picks), count, output);
      }
    });
  });
  return result;
}

}  // namespace tenon::onednn
