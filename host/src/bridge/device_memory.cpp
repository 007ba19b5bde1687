#include "bridge/device_memory.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/shape.hpp"

namespace tenon {

struct DeviceTensors {
  static Tensor make(Backend& device, DType dtype, Shape shape, size_t size) {
    Tensor tensor;
    tensor.dtype_ = dtype;
    tensor.shape_ = std::move(shape);
    tensor.byte_size_ = size;
    tensor.owner_ = std::make_shared<const DeviceBuffer>(device, size);
    return tensor;
  }
};

DeviceBuffer::DeviceBuffer(Backend& backend, size_t size)
    : backend_(backend.shared_from_this()), handle_(backend.allocate(size).get()) {}

bool suits_a_device(DType dtype, size_t byte_size) {
  return byte_size > 0 && dtype != DType::String && !is_container(dtype);
}

const DeviceBuffer* device_buffer_of(const Tensor& tensor) {
  if (tensor.data() != nullptr || tensor.byte_size() == 0) return nullptr;
  return static_cast<const DeviceBuffer*>(tensor.owner().get());
}

Backend* device_of(const Tensor& tensor) {
  const DeviceBuffer* buffer = device_buffer_of(tensor);
  return buffer == nullptr ? nullptr : &buffer->backend();
}

Tensor allocate_on(Backend* device, DType dtype, Shape shape) {
  const size_t size = device == nullptr ? 0 : byte_size(dtype, shape).get();
  if (!suits_a_device(dtype, size)) return Tensor::allocate(dtype, std::move(shape)).get();
  return DeviceTensors::make(*device, dtype, std::move(shape), size);
}

Tensor allocate_near(Backend* device, DType dtype, const Shape& shape) try {
  return allocate_on(device, dtype, shape);
} catch (const Exception&) {
  if (device == nullptr || !device->usable()) throw;
  return allocate_on(nullptr, dtype, shape);
}

Tensor copy_to(Backend* device, const Tensor& tensor) {
  Tensor copy = allocate_on(device, tensor.dtype(), tensor.shape());
  const RowsAt whole = {0, tensor.byte_size()};
  copy_rows(tensor, whole, copy, whole, 1, tensor.byte_size());
  return copy;
}

Tensor on_host(const Tensor& tensor) {
  return device_of(tensor) == nullptr ? tensor : copy_to(nullptr, tensor);
}

void copy_rows(const Tensor& from, RowsAt source, Tensor& to, RowsAt target, size_t rows,
               size_t row_bytes) {
  if (rows == 0 || row_bytes == 0) return;
  Backend* device = device_of(from) != nullptr ? device_of(from) : device_of(to);
  if (device == nullptr) {
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<std::byte*>(to.data()) + target.offset + (row * target.pitch),
                  static_cast<const std::byte*>(from.data()) + source.offset + (row * source.pitch),
                  row_bytes);
    }
    return;
  }
  const auto side_of = [](const Tensor& tensor, RowsAt at) {
    TenonTensor described = {};
    point_at(described, tensor);
    return TenonCopySide{sizeof(TenonCopySide), described.memory, described.data, at.offset,
                         at.pitch};
  };
  const TenonCopySide sides[] = {side_of(from, source), side_of(to, target)};
  device->copy({sizeof(TenonCopy), &sides[0], &sides[1], rows, row_bytes}).get();
}

void point_at(TenonTensor& described, const Tensor& tensor) {
  const DeviceBuffer* buffer = device_buffer_of(tensor);
  described.memory = buffer == nullptr ? TENON_MEMORY_HOST : TENON_MEMORY_DEVICE;
  described.data = buffer == nullptr ? const_cast<void*>(tensor.data()) : buffer->handle();
}

}  // namespace tenon
