// The encoding of what the host and its worker say to each other. Both are of one build.
#pragma once

#include <cstring>
#include <span>

#include "config/option_set.hpp"

namespace tenon {

template <class T>
concept PlainData = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

class WireWriter {
 public:
  template <PlainData T>
  WireWriter& put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    return *this;
  }
  WireWriter& text(std::string_view text) {
    put(text.size()).bytes_.append(text);
    return *this;
  }
  template <PlainData T>
  WireWriter& list(const T* items, size_t count) {
    return text({reinterpret_cast<const char*>(items), count * sizeof(T)});
  }
  WireWriter& options(const OptionSet& options);

  const std::string& bytes() const { return bytes_; }
  /// Keeps the memory.
  WireWriter& clear() {
    bytes_.clear();
    return *this;
  }

 private:
  std::string bytes_;
};

/// Trusts nothing: throws if the bytes do not hold what is asked for.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <PlainData T>
    requires(!std::same_as<T, bool>)
  T get() {
    T value;
    std::memcpy(static_cast<void*>(&value), take(sizeof(value)).data(), sizeof(value));
    return value;
  }
  bool flag() { return get<uint8_t>() != 0; }
  /// An enumerator from the first up to `last`.
  template <class Enum>
  Enum choice(Enum last) {
    const auto number = get<std::make_unsigned_t<Enum>>();
    if (number > static_cast<decltype(number)>(last)) reject();
    return static_cast<Enum>(number);
  }
  /// The length of a list whose items take at least a byte each.
  size_t count();
  std::string_view view() { return take(count()); }
  std::string text() { return std::string(view()); }
  template <PlainData T>
  std::vector<T> list() {
    const std::string_view bytes = view();
    std::vector<T> items(bytes.size() / sizeof(T));
    if (!items.empty()) bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
    return items;
  }
  OptionSet options();

  [[noreturn]] static void reject();

 private:
  std::string_view take(size_t size);

  std::string_view rest_;
};

}  // namespace tenon
