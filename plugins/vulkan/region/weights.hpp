// The device's copies of constants: one for each layout, however many delegates use it.
#pragma once

#include <map>

#include "device/buffer.hpp"
#include "lowering/program.hpp"

namespace tenon::vulkan {

/// Safe to use from any thread.
class Weights {
 public:
  /// Weights that were uploaded together share a buffer, which lives while a delegate holds it.
  using Held = std::vector<std::shared_ptr<const Buffer>>;

  explicit Weights(Device& device) : device_(device) {}

  /// Uploads those of the program's weights that are missing, and sets their slots' `ranges`.
  Held place(const Program& program, std::vector<Range>& ranges);

 private:
  struct Copy {
    std::weak_ptr<const Buffer> buffer;
    uint64_t offset = 0;
  };
  /// The weight's, and its format.
  using Key = Dims;

  void upload(const std::vector<const Slot*>& slots, Held& held);

  Device& device_;
  std::mutex mutex_;
  std::map<Key, Copy> copies_;
};

}  // namespace tenon::vulkan
