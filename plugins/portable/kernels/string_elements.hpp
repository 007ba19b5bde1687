// Tensors of strings, and what the general operators do with them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/call.hpp"

namespace tenon::portable {

inline std::string_view text_of(const TenonString& element) { return {element.data, element.size}; }
inline TenonString element_of(std::string_view text) { return {text.data(), text.size()}; }

inline const TenonString* read_strings(const Call& call, size_t i) {
  return reinterpret_cast<const TenonString*>(call.in_bytes(i));
}
inline TenonString* write_strings(const Call& call, size_t i = 0) {
  return reinterpret_cast<TenonString*>(call.out_bytes(i));
}

/// Collects the characters of strings that a kernel makes.
class StringMaker {
 public:
  /// Append the next string's characters here, then call end_string().
  std::string& characters() { return characters_; }
  void end_string() { ends_.push_back(characters_.size()); }
  size_t size() const { return ends_.size(); }
  /// Moves the characters to memory that lasts, and writes an element for each string.
  void write(Call& call, TenonString* elements) const;

 private:
  std::string characters_;
  std::vector<size_t> ends_;
};

/// Calls `use(place in the output, first, second)` for the two inputs, broadcast, in order.
void for_each_string_pair(Call& call,
                          FunctionRef<void(int64_t, std::string_view, std::string_view)> use);

void equal_strings(Call& call);
/// To strings, from them, or both.
void cast_strings(Call& call);
/// For each element of an input, a number that sorts as it does.
uint64_t* string_sort_keys(Call& call, size_t i);

/// A piece of an input, short enough for a message.
std::string quoted_excerpt(std::string_view text);

}  // namespace tenon::portable
