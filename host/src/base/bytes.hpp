// Blocks of memory with shared ownership.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace tenon {

inline constexpr size_t kAlignment = 64;

constexpr size_t round_up(size_t size, size_t unit = kAlignment) {
  return (size + unit - 1) / unit * unit;
}

/// Read-only bytes, and whatever keeps them alive.
struct SharedBytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;

  const std::byte* data() const { return span.data(); }
  size_t size() const { return span.size(); }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }
  SharedBytes part(size_t offset, size_t count) const {
    return {span.subspan(offset, count), owner};
  }
};

/// Uninitialised and aligned to kAlignment. Throws OutOfMemory, without trying, for more than the
/// machine has.
std::shared_ptr<std::byte> allocate_bytes(size_t size);
/// The same, zeroed.
std::shared_ptr<std::byte> allocate_zeroed(size_t size);
SharedBytes copy_bytes(const void* data, size_t size);

}  // namespace tenon
