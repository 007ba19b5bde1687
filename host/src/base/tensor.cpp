#include <algorithm>
#include <cstring>
#include <tenon/tensor.hpp>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"
#include "base/values.hpp"

namespace tenon {
namespace {

// One block: the records, then the characters.
Result<Tensor> copy_of_strings(Shape shape, std::span<const StringElement> strings) {
  size_t total = strings.size_bytes();
  for (const StringElement& text : strings) {
    if (text.data == nullptr && text.size > 0) {
      raise(ErrorCode::InvalidArgument, "a string of {} has no data", counted(text.size, "byte"));
    }
    if (__builtin_add_overflow(total, text.size, &total)) throw std::bad_alloc();
  }
  auto block = allocate_bytes(total);
  auto* records = reinterpret_cast<StringElement*>(block.get());
  char* next = reinterpret_cast<char*>(records + strings.size());
  for (size_t i = 0; i < strings.size(); ++i) {
    records[i] = {next, strings[i].size};
    next = std::copy_n(strings[i].data, strings[i].size, next);
  }
  return Tensor::view(DType::String, std::move(shape), records, std::move(block));
}

}  // namespace

Result<Tensor> Tensor::allocate(DType dtype, Shape shape) {
  return guarded([&]() -> Result<Tensor> {
    const size_t size = tenon::byte_size(dtype, shape).get();
    auto bytes = dtype == DType::String ? allocate_zeroed(size) : allocate_bytes(size);
    const void* data = bytes.get();
    return view(dtype, std::move(shape), data, std::move(bytes));
  });
}

Result<Tensor> Tensor::view(DType dtype, Shape shape, const void* data,
                            std::shared_ptr<const void> owner) {
  if (is_container(dtype)) {
    return make_error(ErrorCode::InvalidArgument,
                      "{} is no element type; use Tensor::sequence, map or none",
                      dtype_name(dtype));
  }
  const Result<size_t> size = tenon::byte_size(dtype, shape);
  if (!size) return size.error();
  if (data == nullptr && *size > 0) {
    return make_error(ErrorCode::InvalidArgument, "a tensor of shape {} has no data",
                      shape_text(shape));
  }
  const size_t element =
      dtype == DType::String ? alignof(StringElement) : (dtype_bits(dtype) + 7) / 8;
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
  return guarded([&]() -> Result<Tensor> {
    const size_t expected = tenon::byte_size(dtype, shape).get();
    if (expected != size) {
      raise(ErrorCode::InvalidArgument, "{} {} holds {} bytes, but {} were given",
            dtype_name(dtype), shape_text(shape), expected, size);
    }
    if (is_container(dtype)) return copy_container(dtype, data);
    if (dtype == DType::String) return copy_of_strings(std::move(shape), strings_at(data, size));
    Result<Tensor> tensor = allocate(dtype, std::move(shape));
    if (tensor && size > 0) std::memcpy(tensor->data(), data, size);
    return tensor;
  });
}

size_t Tensor::size() const {
  size_t count = dtype_ == DType::Undefined ? 0 : 1;
  for (const int64_t dim : shape_) count *= static_cast<size_t>(dim);
  return count;
}

}  // namespace tenon
