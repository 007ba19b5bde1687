// Walks strided views of one shape together, a block at a time.
#pragma once

#include <algorithm>
#include <array>

#include "engine/team.hpp"
#include "engine/view.hpp"

namespace tenon::onednn {

/// In the first view's memory order, with adjacent axes merged. The first view is the output.
template <size_t kViews>
class LoopNest {
 public:
  using Offsets = std::array<int64_t, kViews>;
  struct Axis {
    size_t size = 1;
    Offsets strides = {};
  };

  /// The others may be fewer than the nest has room for.
  LoopNest(const View& output, const View* others, size_t count) {
    for (const int64_t index : output.memory_order()) {
      if (output.dims[index] == 1) continue;
      Axis axis = {static_cast<size_t>(output.dims[index]), {output.strides[index]}};
      for (size_t i = 0; i < count; ++i) axis.strides[i + 1] = others[i].strides[index];
      if (!axes_.empty() && continues(axes_.back(), axis)) {
        axes_.back() = {axes_.back().size * axis.size, axis.strides};
      } else {
        axes_.push_back(axis);
      }
    }
    if (axes_.size() >= 2) return;
    const Axis only = axes_.empty() ? Axis() : axes_[0];
    axes_[0] = Axis();
    while (axes_.size() < 2) axes_.push_back(Axis());
    axes_[1] = only;
  }

  const Axis& columns() const { return axes_.back(); }
  const Axis& rows() const { return axes_[axes_.size() - 2]; }

  /// Makes the second view's contiguous axis the rows, if the two can be transposed.
  bool prepare_transpose() {
    if (columns().strides[0] != 1 || columns().strides[1] <= 1) return false;
    const auto found = std::find_if(axes_.begin(), axes_.end(),
                                    [](const Axis& axis) { return axis.strides[1] == 1; });
    if (found == axes_.end()) return false;
    std::iter_swap(found, axes_.end() - 2);
    widest_ = 128;
    return true;
  }

  /// Calls `visit(offsets, rows, columns)` for each block. Unless the nest transposes, a block of
  /// several rows has whole ones.
  template <class Visit>
  void for_each_block(const Team& team, const Visit& visit) const {
    if (axes_.size() == 2 && columns().size <= widest_ && rows().size * columns().size <= kBlock) {
      return visit(Offsets(), rows().size, columns().size);
    }
    const size_t width = std::min(columns().size, widest_);
    const size_t height = std::min(rows().size, kBlock / width);
    const size_t across = divide_up(columns().size, width);
    const size_t down = divide_up(rows().size, height);
    size_t blocks = across * down;
    for (size_t i = 0; i + 2 < axes_.size(); ++i) blocks *= axes_[i].size;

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
  /// In elements. A block stays in the first-level cache.
  static constexpr size_t kBlock = 4096;
  static constexpr size_t kTask = 4 * kBlock;

  static bool continues(const Axis& outer, const Axis& inner) {
    Offsets past_the_end = {};
    advance(past_the_end, inner, inner.size);
    return past_the_end == outer.strides;
  }
  static void advance(Offsets& offsets, const Axis& axis, size_t steps) {
    for (size_t i = 0; i < kViews; ++i) offsets[i] += axis.strides[i] * static_cast<int64_t>(steps);
  }

  InlineList<Axis, kHighestRank> axes_;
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
