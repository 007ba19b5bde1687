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
  int64_t submission_size;
  std::string pipeline_cache;
};

struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties = {};
  /// Empty where the driver does not say.
  std::string uuid;
  std::string pci_address;
  uint64_t max_allocation_bytes = 0;
  /// Whether kernels can ask it to keep NaNs, infinities and the sign of zero.
  bool preserves_special_values = false;
  /// The size of a subgroup; 0 if kernels cannot shuffle within one.
  uint32_t shuffle_lanes = 0;
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;

  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  /// "UUID ..., PCI 0000:01:00.0".
  std::string identity() const;
};

/// In lower case, with the usual dashes.
std::string uuid_text(const uint8_t (&bytes)[VK_UUID_SIZE]);

/// Raises Unsupported, with exactly what is missing, if no device suits.
Adapter select_adapter(const Instance& instance, const Settings& settings);

}  // namespace tenon::vulkan
