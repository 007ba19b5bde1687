// A short list that never touches the heap, since a region is lowered again at each new shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <stdexcept>

namespace tenon::onednn {

template <class T, size_t kCapacity>
class InlineList {
 public:
  using value_type = T;

  InlineList() = default;
  explicit InlineList(size_t count, const T& item = T()) : size_(checked(count)) {
    std::fill_n(items_, count, item);
  }
  InlineList(std::initializer_list<T> items) : InlineList(items.begin(), items.end()) {}
  template <class Item>
  InlineList(const Item* first, const Item* last)
      : size_(checked(static_cast<size_t>(last - first))) {
    for (size_t i = 0; i < size_; ++i) items_[i] = first[i];
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// How many more items it can take.
  size_t room() const { return kCapacity - size_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void push_back(const T& item) {
    size_ = checked(size_ + 1);
    back() = item;
  }
  /// Puts `item` in front until the list is this long.
  InlineList padded_to(size_t count, const T& item) const {
    InlineList longer(count, item);
    std::copy(begin(), end(), longer.end() - size_);
    return longer;
  }

  friend bool operator==(const InlineList& a, const InlineList& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }
  friend bool operator!=(const InlineList& a, const InlineList& b) { return !(a == b); }

 private:
  static size_t checked(size_t count) {
    if (count > kCapacity) throw std::length_error("onednn: a list is too long");
    return count;
  }

  size_t size_ = 0;
  T items_[kCapacity] = {};
};

}  // namespace tenon::onednn
