// The specialised kernels of one device, each compiled once.
#pragma once

#include <map>

#include "device/pipeline_cache.hpp"
#include "lowering/program.hpp"

namespace tenon::vulkan {

/// Safe to use from any thread. All kernels have one layout: the parameters, then the operands.
class Pipelines {
 public:
  Pipelines(Device& device, const std::string& cache_folder, Logger log);

  /// One for each step.
  std::vector<VkPipeline> get(const std::vector<Step>& steps);
  VkPipelineLayout layout() const { return layout_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

 private:
  using Constants = std::array<int32_t, sizeof(Variant) / sizeof(int32_t)>;

  VkShaderModule module_of(Kernel kernel);
  Owned<VkPipeline> compile(Kernel kernel, const Constants& constants);

  Device& device_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  std::mutex mutex_;
  PipelineCache cache_;
  std::map<Kernel, Owned<VkShaderModule>> modules_;
  std::map<std::pair<Kernel, Constants>, Owned<VkPipeline>> pipelines_;
};

}  // namespace tenon::vulkan
