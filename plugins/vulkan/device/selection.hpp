// Which physical device to use, or why there is none.
#pragma once

#include <tenon/plugin/options.hpp>

#include "device/instance.hpp"

namespace tenon::vulkan {

/// The manifest's options.
struct Settings {
  explicit Settings(const Options& options);

  std::string device;
  bool allow_software;
  bool fp16;
  bool validation;
  uint64_t memory_limit_bytes;
  uint64_t deadline_ms;
};

struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties = {};
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;

  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
};

/// Raises Unsupported, with exactly what is missing, if no device suits.
Adapter select_adapter(const Instance& instance, const Settings& settings);

}  // namespace tenon::vulkan
