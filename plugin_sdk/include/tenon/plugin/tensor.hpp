// Element types, and the tensors at a region's border.
#pragma once

#include <tenon/plugin_abi.h>

#include <tenon/plugin/device_memory.hpp>
#include <tenon/plugin/span.hpp>

namespace tenon::plugin {

enum class DType : TenonDType {
  Undefined = TENON_UNDEFINED,
  Float32 = TENON_FLOAT32,
  UInt8 = TENON_UINT8,
  Int8 = TENON_INT8,
  UInt16 = TENON_UINT16,
  Int16 = TENON_INT16,
  Int32 = TENON_INT32,
  Int64 = TENON_INT64,
  /// Each element is a TenonString. Only for a backend that asks: see Description::strings.
  String = TENON_STRING,
  Bool = TENON_BOOL,
  Float16 = TENON_FLOAT16,
  Float64 = TENON_FLOAT64,
  UInt32 = TENON_UINT32,
  UInt64 = TENON_UINT64,
  BFloat16 = TENON_BFLOAT16,
  Float8E4M3FN = TENON_FLOAT8E4M3FN,
  Float8E4M3FNUZ = TENON_FLOAT8E4M3FNUZ,
  Float8E5M2 = TENON_FLOAT8E5M2,
  Float8E5M2FNUZ = TENON_FLOAT8E5M2FNUZ,
  UInt4 = TENON_UINT4,
  Int4 = TENON_INT4,
  Float4E2M1 = TENON_FLOAT4E2M1,
  Float8E8M0 = TENON_FLOAT8E8M0,
  UInt2 = TENON_UINT2,
  Int2 = TENON_INT2,
};

using Shape = Span<int64_t>;

/// The number of elements of a shape with no unknown dimension.
inline size_t element_count(Shape shape) {
  size_t count = 1;
  for (const int64_t dim : shape) count *= static_cast<size_t>(dim);
  return count;
}

/// Dense, row-major, and borrowed for one execute.
class Tensor {
 public:
  explicit Tensor(const TenonTensor* raw) : raw_(raw) {}

  DType dtype() const { return static_cast<DType>(raw_->dtype); }
  int rank() const { return raw_->rank; }
  Shape shape() const { return {raw_->dims, raw_->rank < 0 ? 0 : static_cast<size_t>(raw_->rank)}; }
  size_t size() const { return element_count(shape()); }
  size_t byte_size() const { return raw_->byte_size; }
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(raw_->data);
  }
  /// Null unless the tensor lies on the device; data() is then no address of its elements.
  template <class T = DeviceBuffer>
  T* buffer() const {
    if (raw_->memory != TENON_MEMORY_DEVICE) return nullptr;
    return static_cast<T*>(static_cast<DeviceBuffer*>(raw_->data));
  }
  const TenonTensor* raw() const { return raw_; }

 private:
  const TenonTensor* raw_;
};

class OutputTensor : public Tensor {
 public:
  using Tensor::Tensor;

  template <class T = void>
  T* data() const {
    return static_cast<T*>(raw()->data);
  }
};

}  // namespace tenon::plugin
