// Cutting tensors along an axis and joining them, for the nodes that the host runs. All throw.
#pragma once

#include <span>
#include <tenon/tensor.hpp>

#include "graph/graph.hpp"

namespace tenon {

/// An axis in [-rank, rank), as one in [0, rank).
size_t checked_axis(int64_t axis, size_t rank);

/// A copy of `count` positions of the axis, from `first`. Without `keeps_axis`, `count` is 1.
Tensor part_along(const Tensor& whole, size_t axis, size_t first, size_t count, bool keeps_axis);
/// Concatenates one or more tensors, or with `new_axis` stacks them.
Tensor joined_along(std::span<const Tensor> parts, int64_t signed_axis, bool new_axis);

/// One scan output. Its slices lie end to end, so that a trip costs no more than its bytes.
class SliceStack {
 public:
  explicit SliceStack(Value declared) : slice_(std::move(declared)) {}

  void push(const Tensor& slice);
  /// For a stack with no slice: fills in what its declaration leaves open.
  void expect(const Value& slice);
  /// Whether the type and the rank of a slice are known.
  bool is_described() const { return slice_.dtype != DType::Undefined && slice_.shape; }
  Tensor whole(int64_t signed_axis, bool backwards) const;

 private:
  Value slice_;
  size_t count_ = 0;
  std::shared_ptr<std::byte> bytes_;
  size_t capacity_ = 0;
  /// The characters that the records of strings point to.
  std::vector<std::shared_ptr<const void>> characters_;
};

}  // namespace tenon
