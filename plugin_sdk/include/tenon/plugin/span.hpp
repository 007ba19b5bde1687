// Views of the ABI's arrays. C++17 has no std::span.
#pragma once

#include <cstddef>
#include <vector>

namespace tenon::plugin {

template <class T>
class Span {
 public:
  Span() = default;
  Span(const T* data, size_t size) : data_(data), size_(size) {}
  Span(const std::vector<T>& items) : data_(items.data()), size_(items.size()) {}

  const T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](size_t index) const { return data_[index]; }
  const T& back() const { return data_[size_ - 1]; }
  std::vector<T> to_vector() const { return {begin(), end()}; }

  friend bool operator==(Span a, Span b) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }
  friend bool operator!=(Span a, Span b) { return !(a == b); }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

/// A span whose items are wrapped on access, since the ABI's struct arrays are strided.
template <class Get>
class Items {
 public:
  class Iterator {
   public:
    Iterator(const Items* items, size_t index) : items_(items), index_(index) {}
    auto operator*() const { return (*items_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    bool operator!=(const Iterator& other) const { return index_ != other.index_; }

   private:
    const Items* items_;
    size_t index_;
  };

  Items(size_t size, Get get) : size_(size), get_(get) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  auto operator[](size_t index) const { return get_(index); }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

 private:
  size_t size_;
  Get get_;
};

}  // namespace tenon::plugin
