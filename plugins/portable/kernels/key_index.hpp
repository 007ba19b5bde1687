// Looking up the elements of a tensor in a list that a node holds.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/call.hpp"

namespace tenon::portable {

/// A copy of a list attribute or of a tensor attribute, as the elements of a tensor.
class ElementList {
 public:
  /// The first of these attributes that has an element; empty if none has.
  ElementList(const Node& node, std::initializer_list<const char*> attributes);
  /// The int64 numbers from 0.
  explicit ElementList(int64_t count);
  ElementList(const ElementList&) = delete;
  ElementList& operator=(const ElementList&) = delete;
  ~ElementList() = default;

  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }
  /// Strings point into this object.
  const void* data() const { return bytes_.data(); }

 private:
  void assign(DType dtype, const void* elements, size_t count);

  DType dtype_ = DType::Undefined;
  int64_t size_ = 0;
  std::vector<char> bytes_;
  std::string characters_;
};

/// Of keys that are listed twice the last counts. NaN finds NaN.
class KeyIndex {
 public:
  /// `keys` must outlive it.
  explicit KeyIndex(const ElementList& keys);

  /// For each element of the first input, its key's place, or -1. Floats are cut to whole numbers
  /// to look for integer keys.
  int64_t* places_of_input(Call& call) const;
  /// The place that one of the list's own elements has.
  int64_t place_of_key(int64_t index) const;

 private:
  const ElementList& keys_;
  std::unordered_map<std::string_view, int64_t> texts_;
  std::vector<int64_t> codes_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

}  // namespace tenon::portable
