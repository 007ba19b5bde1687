// Memory that is a device's own. See TENON_BACKEND_DEVICE_MEMORY.
#pragma once

#include <tenon/plugin_abi.h>

#include <cstddef>

namespace tenon::plugin {

/// What `allocate` returns. A backend derives its own class from it; freeing is its destructor.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  virtual ~DeviceBuffer() = default;
};

/// One side of a copy: the host's bytes, or else a buffer.
class CopySide {
 public:
  explicit CopySide(const TenonCopySide* raw) : raw_(raw) {}

  /// Null for the host's memory.
  template <class T = DeviceBuffer>
  T* buffer() const {
    if (raw_->memory != TENON_MEMORY_DEVICE) return nullptr;
    return static_cast<T*>(static_cast<DeviceBuffer*>(raw_->data));
  }
  /// Where a row starts, in bytes from the start of the buffer or of the host's memory.
  size_t offset(size_t row) const { return raw_->offset + (row * raw_->pitch); }
  /// A row in the host's memory.
  unsigned char* host_row(size_t row) const {
    return static_cast<unsigned char*>(raw_->data) + offset(row);
  }

 private:
  const TenonCopySide* raw_;
};

/// See TenonCopy.
class DeviceCopy {
 public:
  explicit DeviceCopy(const TenonCopy* raw) : raw_(raw) {}

  CopySide from() const { return CopySide(raw_->from); }
  CopySide to() const { return CopySide(raw_->to); }
  size_t rows() const { return raw_->rows; }
  size_t row_bytes() const { return raw_->row_bytes; }

 private:
  const TenonCopy* raw_;
};

}  // namespace tenon::plugin
