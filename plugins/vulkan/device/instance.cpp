#include "device/instance.hpp"

#include <utility>

namespace tenon::vulkan {

Instance::Instance(bool validation, Logger log) : log_(log) {
  auto application = tagged<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Tenon";
  application.apiVersion = VK_API_VERSION_1_1;
  auto info = tagged<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const char* const extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                    VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const auto synchronisation = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  auto features = tagged<VkValidationFeaturesEXT>(VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT);
  features.enabledValidationFeatureCount = 1;
  features.pEnabledValidationFeatures = &synchronisation;
  if (validation) {
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    info.enabledExtensionCount = 2;
    info.ppEnabledExtensionNames = extensions;
  }

  const VkResult created = api_.vkCreateInstance(&info, nullptr, &instance_);
  require(created != VK_ERROR_INCOMPATIBLE_DRIVER,
          "no Vulkan driver: the loader is installed, but found no driver that it can load");
  require(created != VK_ERROR_LAYER_NOT_PRESENT,
          "validation is on, but the layer VK_LAYER_KHRONOS_validation is not installed");
  check(created, "starting Vulkan");
  api_.load(instance_);
  if (!validation) return;

  auto messenger = tagged<VkDebugUtilsMessengerCreateInfoEXT>(
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
  messenger.messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                              VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
  messenger.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT;
  messenger.pfnUserCallback = report;
  messenger.pUserData = this;
  const VkResult listening =
      api_.vkCreateDebugUtilsMessengerEXT(instance_, &messenger, nullptr, &messenger_);
  if (listening != VK_SUCCESS) api_.vkDestroyInstance(instance_, nullptr);
  check(listening, "listening to the validation layer");
}

Instance::~Instance() {
  if (messenger_ != VK_NULL_HANDLE) {
    api_.vkDestroyDebugUtilsMessengerEXT(instance_, messenger_, nullptr);
  }
  api_.vkDestroyInstance(instance_, nullptr);
}

void Instance::raise_validation_error() {
  if (messenger_ == VK_NULL_HANDLE) return;
  const std::lock_guard lock(mutex_);
  if (!first_error_.empty()) raise(Code::Failed, std::exchange(first_error_, {}));
}

void Instance::stop_logging() {
  const std::lock_guard lock(mutex_);
  log_.reset();
}

VkBool32 Instance::report(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                          VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                          const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) {
  Instance& instance = *static_cast<Instance*>(self);
  const std::lock_guard lock(instance.mutex_);
  if (!instance.log_) return VK_FALSE;
  const std::string message = std::string("the validation layer reports: ") + data->pMessage;
  if (severity == VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT) {
    instance.log_->error(message);
    if (instance.first_error_.empty()) instance.first_error_ = message;
  } else {
    instance.log_->warning(message);
  }
  return VK_FALSE;
}

}  // namespace tenon::vulkan
