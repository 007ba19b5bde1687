#include "steps/elementwise.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace tenon::onednn {
namespace {

/// The output's, then those of up to two operands.
using Offsets = std::array<int64_t, 3>;

struct Axis {
  size_t size = 1;
  Offsets strides = {};
};

/// The loop nest of an elementwise step, in the output's memory order, with adjacent axes merged.
class LoopNest {
 public:
  LoopNest(const View& output, const View& left, const View& right) {
    for (const int64_t index : output.memory_order()) {
      const Axis axis = {static_cast<size_t>(output.dims[index]),
                         {output.strides[index], left.strides[index], right.strides[index]}};
      if (axis.size == 1) continue;
      if (!axes_.empty() && continues(axes_.back(), axis)) {
        axes_.back() = {axes_.back().size * axis.size, axis.strides};
      } else {
        axes_.push_back(axis);
      }
    }
    if (axes_.empty()) axes_.push_back({1, {1, 1, 1}});
    if (axes_.size() == 1) axes_.insert(axes_.begin(), Axis());
  }

  const Axis& columns() const { return axes_.back(); }
  const Axis& rows() const { return axes_[axes_.size() - 2]; }

  /// Makes the first operand's contiguous axis the rows, if the two can be transposed.
  bool prepare_transpose() {
    if (columns().strides[0] != 1 || columns().strides[1] <= 1) return false;
    const auto found = std::find_if(axes_.begin(), axes_.end(),
                                    [](const Axis& axis) { return axis.strides[1] == 1; });
    if (found == axes_.end()) return false;
    std::iter_swap(found, axes_.end() - 2);
    widest_ = 128;
    return true;
  }

  /// Calls `visit(offsets, rows, columns)` for each block.
  template <class Visit>
  void for_each_block(const Team& team, const Visit& visit) const {
    const size_t width = std::min(columns().size, widest_);
    const size_t height = std::min(rows().size, kBlock / width);
    const size_t across = divide_up(columns().size, width);
    const size_t down = divide_up(rows().size, height);
    size_t blocks = across * down;
    for (size_t i = 0; i + 2 < axes_.size(); ++i) blocks *= axes_[i].size;

    const size_t tasks = divide_up(blocks, divide_up(2 * kBlock, width * height));
    team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(blocks, tasks, task);
      for (size_t block = range.begin; block < range.end; ++block) {
        const size_t column = block % across * width;
        const size_t row = block / across % down * height;
        Offsets offsets = {};
        advance(offsets, columns(), column);
        advance(offsets, rows(), row);
        size_t rest = block / across / down;
        for (size_t i = axes_.size() - 2; i-- > 0; rest /= axes_[i].size) {
          advance(offsets, axes_[i], rest % axes_[i].size);
        }
        visit(offsets, std::min(height, rows().size - row),
              std::min(width, columns().size - column));
      }
    });
  }

  /// Calls `visit(offsets, columns)` for each row of each block.
  template <class Visit>
  void for_each_row(const Team& team, const Visit& visit) const {
    for_each_block(team, [&](Offsets offsets, size_t height, size_t width) {
      for (size_t row = 0; row < height; ++row, advance(offsets, rows(), 1)) visit(offsets, width);
    });
  }

 private:
  static constexpr size_t kBlock = 8192;

  static bool continues(const Axis& outer, const Axis& inner) {
    Offsets past_the_end = {};
    advance(past_the_end, inner, inner.size);
    return past_the_end == outer.strides;
  }
  static void advance(Offsets& offsets, const Axis& axis, size_t steps) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      offsets[i] += axis.strides[i] * static_cast<int64_t>(steps);
    }
  }

  std::vector<Axis> axes_;
  size_t widest_ = kBlock;
};

/// The operand, copied if need be so that it is contiguous or constant along the output's rows.
View aligned_with(Builder& builder, const View& operand, const View& output) {
  View spread = operand.broadcast_to(output.dims);
  if (LoopNest(output, spread, spread).columns().strides[1] <= 1) return spread;
  Dims dims = operand.dims;
  dims.insert(dims.begin(), output.rank() - operand.rank(), 1);
  const View copy = builder.allocate(dims, output.memory_order());
  emit_copy(builder, operand.broadcast_to(dims), copy);
  return copy.broadcast_to(output.dims);
}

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
  LoopNest nest(to, from, from);
  const Place source = from.place;
  const Place target = to.place;
  if (nest.prepare_transpose()) {
    builder.emit("transpose", {source, target}, 0, [=](const Run& run) {
      const auto source_stride = static_cast<size_t>(nest.columns().strides[1]);
      const auto target_stride = static_cast<size_t>(nest.rows().strides[0]);
      nest.for_each_block(run.team, [&](const Offsets& at, size_t rows, size_t columns) {
        transpose({run.at(source) + at[1], source_stride}, {run.at(target) + at[0], target_stride},
                  rows, columns);
      });
    });
    return;
  }
  builder.emit("copy", {source, target}, 0, [=](const Run& run) {
    const Offsets steps = nest.columns().strides;
    nest.for_each_row(run.team, [&](const Offsets& at, size_t count) {
      const float* input = run.at(source) + at[1];
      float* output = run.at(target) + at[0];
      if (steps[0] == 1 && steps[1] == 1) {
        std::memcpy(output, input, count * sizeof(float));
        return;
      }
      for (size_t i = 0; i < count; ++i) output[i * steps[0]] = input[i * steps[1]];
    });
  });
}

View emit_activation(Builder& builder, const Activation& activation, const View& input) {
  View output = builder.allocate(input.dims, input.memory_order());
  const View operand =
      input.is_broadcast() ? builder.row_major(input) : aligned_with(builder, input, output);
  builder.emit("activation", {operand.place, output.place}, 0,
               [nest = LoopNest(output, operand, operand), activation, source = operand.place,
                target = output.place](const Run& run) {
                 nest.for_each_row(run.team, [&](const Offsets& at, size_t count) {
                   run.kernels.activate(activation, run.at(source) + at[1], run.at(target) + at[0],
                                        count);
                 });
               });
  return output;
}

View emit_arithmetic(Builder& builder, Arithmetic operation, const View& left, const View& right,
                     const Dims& dims) {
  // A full-size operand that is not row-major is in the layout that the region works in.
  Dims order = plain_order(dims.size());
  for (const View* operand : {&right, &left}) {
    if (operand->dims == dims && !operand->is_row_major()) order = operand->memory_order();
  }
  View output = builder.allocate(dims, order);
  const View a = aligned_with(builder, left, output);
  const View b = aligned_with(builder, right, output);
  builder.emit("arithmetic", {a.place, b.place, output.place}, 0,
               [nest = LoopNest(output, a, b), operation, first = a.place, second = b.place,
                target = output.place](const Run& run) {
                 const Offsets steps = nest.columns().strides;
                 nest.for_each_row(run.team, [&](const Offsets& at, size_t count) {
                   run.kernels.combine(operation, run.at(first) + at[1], steps[1] != 0,
                                       run.at(second) + at[2], steps[2] != 0,
                                       run.at(target) + at[0], count);
                 });
               });
  return output;
}

}  // namespace tenon::onednn
