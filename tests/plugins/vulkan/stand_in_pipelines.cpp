// The stand-in's shaders, and its pipeline caches, which list what was compiled as a driver's do.
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "stand_in_parts.hpp"

namespace tenon::test {
namespace {

std::mutex mutex;
std::map<VkShaderModule, size_t> code_hashes;
/// A line for each pipeline.
std::map<VkPipelineCache, std::string> caches;

std::string_view bytes_at(const void* data, size_t size) {
  return {static_cast<const char*>(data), size};
}

VkResult load_shader(VkDevice device, const VkShaderModuleCreateInfo* info,
                     const VkAllocationCallbacks* callbacks, VkShaderModule* shader) {
  const std::string_view code = bytes_at(info->pCode, info->codeSize);
  ++stand_in().shaders;
  if (code.find("SPV_KHR_float_controls") != code.npos) ++stand_in().shaders_with_float_controls;
  const VkResult result = real<load_shader>(device, info, callbacks, shader);
  const std::lock_guard lock(mutex);
  code_hashes[*shader] = std::hash<std::string_view>()(code);
  return result;
}

VkResult make_cache(VkDevice device, const VkPipelineCacheCreateInfo* info,
                    const VkAllocationCallbacks* callbacks, VkPipelineCache* cache) {
  VkPipelineCacheCreateInfo empty = *info;
  empty.initialDataSize = 0;
  const VkResult result = real<make_cache>(device, &empty, callbacks, cache);
  const std::lock_guard lock(mutex);
  caches[*cache] = bytes_at(info->pInitialData, info->initialDataSize);
  return result;
}

VkResult read_cache(VkDevice /*device*/, VkPipelineCache cache, size_t* size, void* data) {
  const std::lock_guard lock(mutex);
  *size = caches[cache].size();
  if (data != nullptr) std::memcpy(data, caches[cache].data(), *size);
  return VK_SUCCESS;
}

VkResult compile(VkDevice device, VkPipelineCache cache, uint32_t count,
                 const VkComputePipelineCreateInfo* info, const VkAllocationCallbacks* callbacks,
                 VkPipeline* pipeline) {
  ++stand_in().pipelines;
  const VkSpecializationInfo& constants = *info->stage.pSpecializationInfo;
  const size_t hash = std::hash<std::string_view>()(bytes_at(constants.pData, constants.dataSize));
  {
    const std::lock_guard lock(mutex);
    const std::string line = std::to_string(code_hashes[info->stage.module] ^ hash) + '\n';
    if (caches[cache].find(line) == std::string::npos) {
      caches[cache] += line;
      ++stand_in().compilations;
    }
  }
  return real<compile>(device, cache, count, info, callbacks, pipeline);
}

}  // namespace

PFN_vkVoidFunction replaced_for_pipelines(std::string_view name, PFN_vkVoidFunction found) {
  if (name == "vkCreateShaderModule") return replace<load_shader>(found);
  if (name == "vkCreatePipelineCache") return replace<make_cache>(found);
  if (name == "vkGetPipelineCacheData") return replace<read_cache>(found);
  if (name == "vkCreateComputePipelines") return replace<compile>(found);
  return found;
}

}  // namespace tenon::test
