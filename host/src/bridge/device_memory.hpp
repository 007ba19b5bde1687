// Tensors whose elements lie in a backend's own memory. Every function throws on failure.
//
// Such a tensor has a type, a shape and a size, but its data() is null. None leaves the host: only
// the executor and a session's state hold them.
#pragma once

#include <tenon/tensor.hpp>

#include "bridge/backend.hpp"

namespace tenon {

/// Keeps its backend open.
class DeviceBuffer {
 public:
  /// Only if `backend.holds_values()`. `size` is not 0.
  DeviceBuffer(Backend& backend, size_t size);
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer() { backend_->free(handle_); }

  Backend& backend() const { return *backend_; }
  TenonBuffer* handle() const { return handle_; }

 private:
  std::shared_ptr<Backend> backend_;
  TenonBuffer* handle_;
};

/// Whether a value of this type and size can lie on a device.
bool suits_a_device(DType dtype, size_t byte_size);
/// Null for a tensor in the host's memory.
const DeviceBuffer* device_buffer_of(const Tensor& tensor);
Backend* device_of(const Tensor& tensor);

/// Uninitialised. In the host's memory if `device` is null, or if the value does not suit one.
Tensor allocate_on(Backend* device, DType dtype, Shape shape);
/// The same, but also in the host's memory if the device is full.
Tensor allocate_near(Backend* device, DType dtype, const Shape& shape);
/// A copy there, of a tensor that is on the host or on that device.
Tensor copy_to(Backend* device, const Tensor& tensor);
/// The tensor itself, if it is in the host's memory.
Tensor on_host(const Tensor& tensor);

/// Where the rows of a copy lie in a tensor, in bytes.
struct RowsAt {
  size_t offset = 0;
  size_t pitch = 0;
};
/// The two are not on different devices.
void copy_rows(const Tensor& from, RowsAt source, Tensor& to, RowsAt target, size_t rows,
               size_t row_bytes);

/// Gives the ABI's view of a tensor its memory, wherever that is.
void point_at(TenonTensor& described, const Tensor& tensor);

}  // namespace tenon
