// A library that stands between the plugin and the real Vulkan loader. It counts calls, reports
// other limits and injects faults, so that the plugin itself needs no switches for tests.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace tenon::test {

struct StandIn {
  /// Each is read when a backend opens; 0 leaves the device's own.
  uint32_t max_storage_range = 0;
  uint32_t max_groups = 0;
  uint64_t max_allocation = 0;
  uint32_t max_allocation_count = 0;
  /// Vulkan's least workgroup size and shared memory.
  bool least_limits = false;
  /// Gets the plugin's GPU tiles and staged transfers, on any device.
  bool looks_discrete = false;
  /// Adds a second queue family, without graphics.
  bool has_compute_family = false;
  bool lacks_float_controls = false;
  /// The memory types of many integrated GPUs: an uncached one, then one that is cached but not
  /// coherent. The host gets a copy of the second, which only flushing and invalidating keep true.
  bool has_incoherent_memory = false;
  bool cached_memory_is_local = false;

  bool drops_barriers = false;
  bool loses_device = false;
  /// Waits time out, as on a device that hangs.
  bool hangs = false;
  /// This submission, counted from 1, does nothing and still signals its fence.
  int killed_submission = 0;
  std::function<void()> on_submission;

  std::atomic<int> submissions = 0;
  std::atomic<int> recordings = 0;
  std::atomic<int> dispatches = 0;
  std::atomic<int> copies = 0;
  std::atomic<int> pipelines = 0;
  /// The pipelines that their cache did not have. lavapipe's own caches are always empty.
  std::atomic<int> compilations = 0;
  std::atomic<int> shaders = 0;
  std::atomic<int> shaders_with_float_controls = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> uncached_mappings = 0;
  std::atomic<uint32_t> queue_family = 0;
  std::atomic<uint64_t> allocated_bytes = 0;
  std::atomic<uint64_t> largest_allocation = 0;
  std::atomic<uint32_t> largest_dispatch = 0;
};

StandIn& stand_in();
void reset_stand_in();

/// Unlike the fields above, these variables also reach the probe's process.
inline constexpr const char* kHideDevices = "STAND_IN_HIDES_DEVICES";
inline constexpr const char* kLookIntegrated = "STAND_IN_LOOKS_INTEGRATED";
/// Two alike, whose UUIDs are all 0xa1 and all 0xa2, on the PCI buses 1 and 2.
inline constexpr const char* kShowTwins = "STAND_IN_SHOWS_TWINS";

}  // namespace tenon::test
