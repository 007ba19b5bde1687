// Tensors as strides over a buffer, so that transposing, slicing and most reshaping cost nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace tenon::onednn {

using Dims = std::vector<int64_t>;

constexpr size_t divide_up(size_t count, size_t size) { return (count + size - 1) / size; }
constexpr size_t round_up(size_t count, size_t size) { return divide_up(count, size) * size; }
size_t element_count(const Dims& dims);

/// An address that is known only when the program runs. The default one is absent.
struct Place {
  int buffer = -1;
  int64_t offset = 0;
};

/// Rows whose elements are adjacent.
struct Matrix {
  Place place;
  size_t rows = 0;
  size_t columns = 0;
  size_t stride = 0;
};

struct View {
  Place place;
  Dims dims;
  Dims strides;

  static View row_major(Place place, Dims dims);

  size_t rank() const { return dims.size(); }
  size_t size() const { return element_count(dims); }
  bool is_row_major() const;
  /// Whether an element stands for several.
  bool is_broadcast() const;
  /// The axes from the outermost in memory to the innermost.
  Dims memory_order() const;

  /// Axis i of the result is axis order[i] of this.
  View permuted(const Dims& order) const;
  /// By NumPy's rules.
  View broadcast_to(const Dims& target) const;
  View sliced(size_t axis, int64_t first, int64_t count, int64_t step = 1) const;
  /// Empty if the elements would have to move.
  std::optional<View> reshaped(const Dims& target) const;
  std::optional<Matrix> as_matrix(size_t columns) const;
};

/// 0, 1, 2, ...
Dims plain_order(size_t rank);
/// The plain order with one axis moved to the end.
Dims order_with_last(size_t rank, size_t axis);
Dims inverse_order(const Dims& order);
Dims permute(const Dims& dims, const Dims& order);

}  // namespace tenon::onednn
