// What the host does with strings and containers, beyond Tensor's public calls. All of these throw.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <tenon/tensor.hpp>

namespace tenon {

/// The most items that a run may put in one sequence.
inline constexpr size_t kMaxSequenceLength = size_t{1} << 24U;

/// The records of a string tensor or constant.
inline std::span<const StringElement> strings_at(const void* data, size_t byte_size) {
  return {static_cast<const StringElement*>(data), byte_size / sizeof(StringElement)};
}

/// Strings without pointers, for files, hashes and other processes: the 64-bit sizes, then the
/// characters.
std::string pack_strings(std::span<const StringElement> strings);
/// The records point into `packed`, which must hold exactly as many strings.
void unpack_strings(std::string_view packed, std::span<StringElement> into);

/// The value itself if nothing else holds its memory, else a copy. A caller may write to it.
Tensor unshared(Tensor value);

/// Ways to make a sequence from another, which stays as it is.
struct Sequences {
  /// At the end it takes amortised constant time, since the two sequences share their items.
  static Tensor inserted(const Tensor& sequence, size_t position, const Tensor& item);
  /// At either end it takes constant time.
  static Tensor erased(const Tensor& sequence, size_t position);
};

}  // namespace tenon
