#include <cstring>
#include <tenon/tensor.hpp>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"

namespace tenon {

Result<Tensor> Tensor::allocate(DType dtype, Shape shape) {
  return guarded([&]() -> Result<Tensor> {
    auto bytes = allocate_bytes(tenon::byte_size(dtype, shape).get());
    const void* data = bytes.get();
    return view(dtype, std::move(shape), data, std::move(bytes));
  });
}

Result<Tensor> Tensor::view(DType dtype, Shape shape, const void* data,
                            std::shared_ptr<const void> owner) {
  const Result<size_t> size = tenon::byte_size(dtype, shape);
  TENON_TRY(size);
  if (data == nullptr && *size > 0) {
    return make_error(ErrorCode::InvalidArgument, "a tensor of shape {} has no data",
                      shape_text(shape));
  }
  const size_t element = (dtype_bits(dtype) + 7) / 8;
  if (reinterpret_cast<uintptr_t>(data) % element != 0) {
    return make_error(ErrorCode::InvalidArgument, "{} data must be aligned to {} bytes",
                      dtype_name(dtype), element);
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.byte_size_ = *size;
  tensor.owner_ = std::move(owner);
  return tensor;
}

Result<Tensor> Tensor::copy(DType dtype, Shape shape, const void* data, size_t size) {
  const Result<size_t> expected = tenon::byte_size(dtype, shape);
  TENON_TRY(expected);
  if (*expected != size) {
    return make_error(ErrorCode::InvalidArgument, "{} {} holds {} bytes, but {} were given",
                      dtype_name(dtype), shape_text(shape), *expected, size);
  }
  Result<Tensor> tensor = allocate(dtype, std::move(shape));
  if (tensor && size > 0) std::memcpy(tensor->data(), data, size);
  return tensor;
}

size_t Tensor::size() const {
  size_t count = dtype_ == DType::Undefined ? 0 : 1;
  for (const int64_t dim : shape_) count *= static_cast<size_t>(dim);
  return count;
}

}  // namespace tenon
