#include "device/pipelines.hpp"

#include <cstring>

namespace tenon::vulkan {

Pipelines::Pipelines(Device& device, const std::string& cache_folder, Logger log)
    : device_(device), cache_(device, cache_folder, log) {
  const Api& vk = device.api();
  std::array<VkDescriptorSetLayoutBinding, 1 + kOperandCount> bindings = {};
  for (uint32_t i = 0; i < bindings.size(); ++i) {
    bindings[i] = {i,
                   i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                   1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
  }
  auto set =
      tagged<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = bindings.size();
  set.pBindings = bindings.data();
  set_layout_ = device.create(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout, set,
                              "making a descriptor layout");

  const VkPushConstantRange first_group = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(int32_t)};
  auto info = tagged<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  info.setLayoutCount = 1;
  info.pSetLayouts = &set_layout_.get();
  info.pushConstantRangeCount = 1;
  info.pPushConstantRanges = &first_group;
  layout_ = device.create(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout, info,
                          "making a pipeline layout");
}

std::vector<VkPipeline> Pipelines::get(const std::vector<Step>& steps) {
  std::vector<VkPipeline> found;
  found.reserve(steps.size());
  const std::lock_guard lock(mutex_);
  bool has_compiled = false;
  for (const Step& step : steps) {
    Constants constants = {};
    std::memcpy(constants.data(), &step.variant, sizeof(Variant));
    Owned<VkPipeline>& pipeline = pipelines_[{step.kernel, constants}];
    if (pipeline.get() == VK_NULL_HANDLE) {
      pipeline = compile(step.kernel, constants);
      has_compiled = true;
    }
    found.push_back(pipeline.get());
  }
  if (has_compiled) cache_.save();
  return found;
}

VkShaderModule Pipelines::module_of(Kernel kernel) {
  Owned<VkShaderModule>& shader = modules_[kernel];
  if (shader.get() == VK_NULL_HANDLE) {
    const std::vector<uint32_t> words =
        spirv_of(kernel, device_.adapter().preserves_special_values);
    auto info = tagged<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    info.codeSize = words.size() * sizeof(uint32_t);
    info.pCode = words.data();
    shader = device_.create(device_.api().vkCreateShaderModule, device_.api().vkDestroyShaderModule,
                            info, "loading a shader");
  }
  return shader.get();
}

Owned<VkPipeline> Pipelines::compile(Kernel kernel, const Constants& constants) {
  std::array<VkSpecializationMapEntry, std::tuple_size_v<Constants>> entries = {};
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * 4, sizeof(int32_t)};
  const VkSpecializationInfo specialisation = {entries.size(), entries.data(), sizeof(constants),
                                               constants.data()};

  auto info = tagged<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = module_of(kernel);
  info.stage.pName = "main";
  info.stage.pSpecializationInfo = &specialisation;
  info.layout = layout();
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(device_.api().vkCreateComputePipelines(device_.get(), cache_.get(), 1, &info, nullptr,
                                               &pipeline),
        "compiling a kernel");
  return {device_, pipeline, device_.api().vkDestroyPipeline};
}

}  // namespace tenon::vulkan
