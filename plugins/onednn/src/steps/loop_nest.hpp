// Walks strided views of one shape together, a block at a time.
#pragma once

#include <algorithm>
#include <array>
#include <new>

#include "engine/builder.hpp"

namespace tenon::onednn {

/// In the output's memory order, with adjacent axes merged. The output is the first view.
template <size_t kViews>
class LoopNest {
 public:
  /// In elements. A block stays in the first-level cache.
  static constexpr size_t kBlock = 4096;

  using Offsets = std::array<int64_t, kViews>;
  struct Axis {
    size_t size = 1;
    Offsets strides = {};
  };

  /// The others may be fewer than the nest has room for. Its axes live as long as the program.
  LoopNest(Builder& builder, const View& output, const Dims& order, const View* others,
           size_t count) {
    const auto lengthy =
        std::count_if(output.dims.begin(), output.dims.end(), [](int64_t dim) { return dim > 1; });
    // The first is spare, for a nest with no rows.
    axes_ = builder.table<Axis>(std::max<size_t>(lengthy, 1) + 1) + 1;
    for (const int64_t index : order) {
      if (output.dims[index] == 1) continue;
      Axis axis = {static_cast<size_t>(output.dims[index]), {output.strides[index]}};
      for (size_t i = 0; i < count; ++i) axis.strides[i + 1] = others[i].strides[index];
      if (rank_ > 0 && continues(columns(), axis)) axis.size *= axes_[--rank_].size;
      new (axes_ + rank_++) Axis(axis);
    }
    if (rank_ == 0) new (axes_ + rank_++) Axis();
    if (rank_ > 1) return;
    new (--axes_) Axis();
    rank_ = 2;
  }

  const Axis& columns() const { return axes_[rank_ - 1]; }
  const Axis& rows() const { return axes_[rank_ - 2]; }

  /// Makes the second view's contiguous axis the rows, if the two can be transposed.
  bool prepare_transpose() {
    if (columns().strides[0] != 1 || columns().strides[1] <= 1) return false;
    Axis* found =
        std::find_if(axes_, axes_ + rank_, [](const Axis& axis) { return axis.strides[1] == 1; });
    if (found == axes_ + rank_) return false;
    std::iter_swap(found, axes_ + rank_ - 2);
    widest_ = 128;
    return true;
  }

  /// Calls `visit(offsets, rows, columns)` for each block. Unless the nest transposes, a block of
  /// several rows has whole ones.
  template <class Visit>
  void for_each_block(const Team& team, const Visit& visit) const {
    if (rank_ == 2 && columns().size <= widest_ && rows().size * columns().size <= kBlock) {
      return visit(Offsets(), rows().size, columns().size);
    }
    const size_t width = std::min(columns().size, widest_);
    const size_t height = std::min(rows().size, kBlock / width);
    const size_t across = divide_up(columns().size, width);
    const size_t down = divide_up(rows().size, height);
    size_t blocks = across * down;
    for (size_t i = 0; i + 2 < rank_; ++i) blocks *= axes_[i].size;

    const size_t tasks = divide_up(blocks, divide_up(kTask, width * height));
    team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(blocks, tasks, task);
      for (size_t block = range.begin; block < range.end; ++block) {
        const size_t column = block % across * width;
        const size_t row = block / across % down * height;
        Offsets offsets = {};
        advance(offsets, columns(), column);
        advance(offsets, rows(), row);
        size_t rest = block / across / down;
        for (size_t i = rank_ - 2; i-- > 0; rest /= axes_[i].size) {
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
  static constexpr size_t kTask = 4 * kBlock;

  static bool continues(const Axis& outer, const Axis& inner) {
    Offsets past_the_end = {};
    advance(past_the_end, inner, inner.size);
    return past_the_end == outer.strides;
  }
  static void advance(Offsets& offsets, const Axis& axis, size_t steps) {
    for (size_t i = 0; i < kViews; ++i) offsets[i] += axis.strides[i] * static_cast<int64_t>(steps);
  }

  Axis* axes_;
  size_t rank_ = 0;
  size_t widest_ = kBlock;
};

/// Calls `visit(row)` for each row, in tasks large enough to be worth a thread.
template <class Visit>
void for_each_row(const Team& team, size_t rows, size_t row_size, const Visit& visit) {
  constexpr size_t kTaskElements = 8192;
  const size_t tasks = std::clamp<size_t>(rows * row_size / kTaskElements, 1, rows);
  team.run(tasks, [&](size_t task, size_t /*worker*/) {
    const Range range(rows, tasks, task);
    for (size_t row = range.begin; row < range.end; ++row) visit(row);
  });
}

}  // namespace tenon::onednn
