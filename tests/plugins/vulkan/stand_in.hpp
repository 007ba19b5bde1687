// A library that stands between the plugin and the real Vulkan loader. It counts calls, reports
// other limits and injects faults, so that the plugin itself needs no switches for tests.
#pragma once

#include <atomic>
#include <cstdint>

namespace tenon::test {

struct StandIn {
  /// Each is read when a backend opens; 0 leaves the device's own.
  uint32_t max_storage_range = 0;
  uint32_t max_groups = 0;
  uint64_t max_allocation = 0;
  /// Vulkan's least workgroup size and shared memory.
  bool least_limits = false;
  /// Gets the plugin's GPU tiles and staged transfers, on any device.
  bool looks_discrete = false;
  bool lacks_fp16 = false;

  bool drops_barriers = false;
  bool loses_device = false;
  /// Waits time out, as on a device that hangs.
  bool hangs = false;

  std::atomic<int> submissions = 0;
  std::atomic<int> recordings = 0;
  std::atomic<int> dispatches = 0;
  std::atomic<int> copies = 0;
  std::atomic<int> pipelines = 0;
  std::atomic<int> allocations = 0;
  std::atomic<uint64_t> allocated_bytes = 0;
  std::atomic<uint64_t> largest_allocation = 0;
  std::atomic<uint32_t> largest_dispatch = 0;
};

StandIn& stand_in();
void reset_stand_in();

/// If this variable is set, there are no devices. It also reaches the probe's process.
inline constexpr const char* kHideDevices = "STAND_IN_HIDES_DEVICES";

}  // namespace tenon::test
