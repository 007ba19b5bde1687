// The memory of a session's state, and moving values within it. Every function throws on failure.
#pragma once

#include <tenon/tensor.hpp>

#include "bridge/device_memory.hpp"
#include "platform/shared_memory.hpp"

namespace tenon {

/// Whether its elements are whole bytes with no pointers in them.
bool has_plain_elements(DType dtype);
Tensor zeros(DType dtype, Shape shape);
/// A copy of [first, first + count) along an axis, which may be negative, in the same memory.
Tensor part_of(const Tensor& tensor, int64_t axis, int64_t first, int64_t count);
/// Between caches of [batch, heads, rows, size]: the first `lengths` rows of each sequence.
void copy_cached_rows(const Tensor& from, std::span<const int64_t> lengths, Tensor& to);

/// Hands out tensors from one block, which they keep alive.
class StateBlock {
 public:
  StateBlock() = default;
  StateBlock(std::shared_ptr<const void> owner, std::byte* bytes, size_t size)
      : owner_(std::move(owner)), next_(bytes), left_(size) {}

  /// Default-constructed if there is no room.
  Tensor take(DType dtype, Shape shape);

 private:
  std::shared_ptr<const void> owner_;
  std::byte* next_ = nullptr;
  size_t left_ = 0;
};

/// With an isolated backend, the blocks are shared with its worker, and used again so that the
/// worker seldom has to map one.
class StateMemory {
 public:
  explicit StateMemory(bool is_shared) : is_shared_(is_shared) {}

  bool is_shared() const { return is_shared_; }
  /// Not zeroed.
  StateBlock block(size_t size);
  /// Fails in a forked process, whose parent may be writing to the shared blocks.
  void require_ours() const;
  std::vector<const SharedBlock*> shared_blocks() const;
  void clear() { shared_.clear(); }

 private:
  bool is_shared_;
  std::vector<std::shared_ptr<SharedBlock>> shared_;
};

}  // namespace tenon
