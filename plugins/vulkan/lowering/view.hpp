// A tensor as strides over a slot of memory. Transposes, slices, broadcasts and most reshapes only
// change a view, and "channels last" is just the strides that a convolution gives its output.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tenon::vulkan {

using Dims = std::vector<int64_t>;
/// A permutation of axes, outermost first.
using Order = std::vector<int64_t>;

int64_t product_of(const Dims& dims);
Order natural_order(size_t rank);

/// False for an operand that is absent.
struct View {
  int slot = -1;
  /// In elements, as the strides are.
  int64_t offset = 0;
  Dims dims = {};
  Dims strides = {};

  /// Fills `slot`, with its axes in memory in this order.
  static View filling(int slot, const Dims& dims, const Order& order);

  explicit operator bool() const { return slot >= 0; }
  size_t rank() const { return dims.size(); }
  int64_t size() const { return product_of(dims); }
  /// Row-major, from the start of its slot.
  bool is_compact() const;
  /// Whether the last axis can be read with aligned loads of four.
  bool has_aligned_quads() const;
  /// The order in which its axes lie in memory.
  Order memory_order() const;

  View permuted(const Order& order) const;
  /// With the last two axes exchanged.
  View transposed() const;
  View broadcast(const Dims& target) const;
  View sliced(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// Empty if no strides give this shape without moving elements.
  std::optional<View> reshaped(const Dims& target) const;
};

}  // namespace tenon::vulkan
