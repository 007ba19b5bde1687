// What the driver has compiled, kept on disk for the next start.
#pragma once

#include <filesystem>

#include "device/device.hpp"

namespace tenon::vulkan {

/// One thread at a time. A file that cannot be read or written costs only the compiling.
class PipelineCache {
 public:
  /// `folder` is the option `pipeline_cache`.
  PipelineCache(Device& device, const std::string& folder, Logger log);

  VkPipelineCache get() const { return cache_.get(); }
  /// Does nothing unless the driver has added to it.
  void save();

 private:
  std::string read() const;

  Device& device_;
  Logger log_;
  /// Empty if nothing is kept.
  std::filesystem::path file_;
  Owned<VkPipelineCache> cache_;
  size_t saved_bytes_ = 0;
};

}  // namespace tenon::vulkan
