// Fast hashes for keys and checksums. They detect accidents, not attacks.
#pragma once

#include <compare>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace tenon {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  auto operator<=>(const Digest&) const = default;
  std::string hex() const;
};

struct DigestHash {
  size_t operator()(const Digest& digest) const { return digest.low; }
};

/// XXH3, 128 bits.
Digest digest_of(const void* bytes, size_t size);

/// Hashes a sequence of small fields; lengths are included, so that fields cannot run together.
class Hasher {
 public:
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  Hasher& add(T value) {
    return append(&value, sizeof(value));
  }
  Hasher& add(const Digest& digest) { return add(digest.low).add(digest.high); }
  Hasher& add(std::string_view text) { return add_bytes(text.data(), text.size()); }
  template <class Range>
  Hasher& add_all(const Range& items) {
    return add_bytes(items.data(), items.size() * sizeof(*items.data()));
  }
  Hasher& add_bytes(const void* bytes, size_t size) { return add(size).append(bytes, size); }

  Digest digest() const { return digest_of(buffer_.data(), size_); }
  /// Keeps the memory, so that a repeated key allocates nothing.
  void clear() { size_ = 0; }

 private:
  Hasher& append(const void* bytes, size_t size) {
    if (size > buffer_.size() - size_) grow(size);
    if (size > 0) std::memcpy(buffer_.data() + size_, bytes, size);
    size_ += size;
    return *this;
  }
  void grow(size_t more);

  // Filled by hand: std::string::append is a call for each field, and binding hashes many.
  std::string buffer_;
  size_t size_ = 0;
};

}  // namespace tenon
