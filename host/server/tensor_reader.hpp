// Makes a tensor of a request's "data", or of its bytes. Every function throws InvalidArgument.
#pragma once

#include <optional>
#include <string>
#include <tenon/tensor.hpp>

namespace tenon::server {

/// A JSON value that is neither a list nor an object.
struct JsonScalar {
  enum class Kind { Null, Bool, Number, String };

  Kind kind;
  /// As it was written; of a string, its characters.
  std::string_view text;
  /// The parser's own reading of a number, which may be off in the last place.
  double number = 0;

  /// For messages.
  std::string shown() const;
  /// Nothing unless it is a whole number that T holds. 3.0 is one.
  template <class T>
  std::optional<T> whole() const;
};

/// Takes the events of one "data", flat or nested.
class TensorReader {
 public:
  /// It refuses more than `most` elements.
  TensorReader(DType dtype, size_t most) : dtype_(dtype), most_(most) {}

  void begin_list() { ++depth_; }
  void end_list(size_t length);
  void add(const JsonScalar& value);
  Tensor finish(const Shape& shape) &&;

 private:
  template <class T>
  void append(T value);
  template <class T>
  void add_integer(const JsonScalar& value);
  void add_float(const JsonScalar& value);
  [[noreturn]] void refuse(const JsonScalar& value) const;

  DType dtype_;
  size_t most_;
  size_t count_ = 0;
  /// The elements; or for strings, as the binary extension has them.
  std::string bytes_;
  size_t depth_ = 0;
  std::optional<size_t> leaf_depth_;
  /// The length of the lists at each depth.
  Shape nesting_;
};

Tensor tensor_from_bytes(DType dtype, const Shape& shape, std::string_view bytes);

}  // namespace tenon::server
