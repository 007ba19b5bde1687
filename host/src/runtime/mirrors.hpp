// Copies of values on the other side of a device's border, so that each crosses once in a run.
#pragma once

#include "bridge/device_memory.hpp"

namespace tenon {

/// One run's. Every function throws on failure.
class Mirrors {
 public:
  /// While it lasts, these values do not change, so a device may keep copies of them.
  class Unchanging {
   public:
    Unchanging(Mirrors& mirrors, std::span<const Tensor> values);
    Unchanging(const Unchanging&) = delete;
    Unchanging& operator=(const Unchanging&) = delete;
    ~Unchanging() { mirrors_.uploads_.resize(before_); }

   private:
    Mirrors& mirrors_;
    size_t before_;
  };

  /// Of a value on a device. The copy lasts as long as the value, or the run.
  const Tensor& on_host(const Tensor& value);
  /// The same, but the caller gets a copy of its own if there is none yet.
  Tensor take_to_host(const Tensor& value);
  /// Of a value in the host's memory. Null unless it is unchanging and the device has room.
  const Tensor* on_device(const Tensor& value, Backend& device);

 private:
  struct Download {
    std::weak_ptr<const void> of;
    Tensor copy;
  };
  struct Upload {
    const void* data = nullptr;
    size_t size = 0;
    Tensor copy = {};
  };

  const Tensor* find_download(const Tensor& value) const;

  std::vector<Download> downloads_;
  std::vector<Upload> uploads_;
};

}  // namespace tenon
