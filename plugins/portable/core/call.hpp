// What a kernel sees of one node while it runs.
#pragma once

#include "core/convert.hpp"

namespace tenon::portable {

class Run;

/// Does items [begin, end). No two tasks that run at once have the same `worker`.
using Task = FunctionRef<void(int64_t begin, int64_t end, int worker)>;

/// Kernels compute in a few wide types, and read() and write() convert around them. All memory is
/// valid until the kernel returns, and must be asked for outside parallel tasks.
///
/// A float16 that write() made stays in float32 for the region's later nodes, as in ONNX Runtime:
/// models count on sums and squares that float16 cannot hold.
class Call {
 public:
  /// `prepared` and `moves` are from the operator's row.
  Call(Run& run, Node node, const void* prepared, bool moves);

  const Node& node() const { return node_; }
  Options options() const;
  Value in(size_t i) const { return node_.input(i); }
  Value out(size_t i = 0) const { return node_.output(i); }
  /// What the row's `prepare` made for this node.
  template <class T>
  const T& prepared() const {
    return *static_cast<const T*>(prepared_);
  }
  int64_t integer(const char* attribute, int64_t otherwise = 0) const;
  bool flag(const char* attribute) const { return integer(attribute) != 0; }
  float real(const char* attribute, float otherwise = 0) const;
  std::string_view text(const char* attribute, const char* otherwise = "") const;
  Shape integers(const char* attribute) const;

  /// A tensor in its own type. These, read() and write() give null for an omitted one.
  const char* in_bytes(size_t i) const;
  char* out_bytes(size_t i = 0) const;
  /// The bytes of an element of the first output, as those two give it. For an operator that only
  /// moves elements, that may be float32 in place of float16.
  size_t width() const;

  template <class T>
  const T* read(size_t i) {
    return static_cast<const T*>(read_as(i, dtype_of<T>));
  }
  /// An input's first element, or `otherwise` if it is omitted or empty.
  template <class T>
  T scalar(size_t i, T otherwise = T()) const {
    read_first(i, dtype_of<T>, &otherwise);
    return otherwise;
  }
  /// An input of integers; empty if it is omitted.
  Shape list(size_t i);
  /// Memory whose elements become the output when the kernel returns.
  template <class T>
  T* write(size_t i = 0) {
    return static_cast<T*>(write_as(i, dtype_of<T>));
  }
  /// Gives an output whose shape depends on data its shape, and returns its bytes.
  char* allocate(size_t i, const Dims& shape);

  /// Uninitialised, for the product of `shape` elements.
  template <class T>
  T* temporary(const Dims& shape) {
    return static_cast<T*>(temporary_bytes(shape, sizeof(T)));
  }
  void* temporary_bytes(const Dims& shape, size_t element_bytes) const;
  /// Uninitialised, and valid until the region's run ends: for the characters of new strings.
  char* lasting(size_t bytes) const;

  int workers() const;
  /// Covers [0, items). `cost` is roughly the number of simple operations for one item.
  void parallel(int64_t items, int64_t cost, Task task) const;
  void convert_all(DType from, const void* source, DType to, void* target, int64_t count,
                   Rounding rounding = {}) const;

  /// Converts what write() handed out. The region calls it after the kernel.
  void finish() const;

 private:
  const void* read_as(size_t i, DType dtype) const;
  void read_first(size_t i, DType dtype, void* element) const;
  void* write_as(size_t i, DType dtype);

  struct Staged {
    const void* data = nullptr;
    DType dtype = DType::Undefined;
  };

  Run& run_;
  Node node_;
  const void* prepared_;
  /// It moves float16 values as float32.
  bool moves_wide_ = false;
  std::array<Staged, 4> staged_;
  /// The first inputs, once in_bytes() has converted them.
  mutable std::array<const void*, 4> converted_ = {};
};

using Kernel = void (*)(Call&);

/// Picks a kernel by the first input's type. Narrower floats take the float32 one, and narrower
/// integers and bool the int64 one.
template <Kernel Float, Kernel Double, Kernel Signed = Double, Kernel Unsigned = Signed>
void by_type(Call& call) {
  const DType dtype = call.in(0).dtype();
  if (dtype == DType::Float64) return Double(call);
  if (is_floating(dtype)) return Float(call);
  if (dtype == DType::UInt64) return Unsigned(call);
  Signed(call);
}

/// Calls `body` with a zero of the type that by_type would compute `dtype` in.
template <class Body>
void with_number_type(DType dtype, const Body& body) {
  if (dtype == DType::Float64) return body(double());
  if (is_floating(dtype)) return body(float());
  if (dtype == DType::UInt64) return body(uint64_t());
  body(int64_t());
}

}  // namespace tenon::portable
