// The Vulkan instance, and what its validation layer reports.
#pragma once

#include <mutex>
#include <optional>
#include <tenon/plugin/services.hpp>

#include "device/api.hpp"

namespace tenon::vulkan {

class Instance {
 public:
  Instance(bool validation, Logger log);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  const Api& api() const { return api_; }
  VkInstance get() const { return instance_; }

  /// Raises the first error that validation has reported since the last call, if any.
  void raise_validation_error();
  /// For an instance that outlives its backend, and so its logger.
  void stop_logging();

 private:
  static VKAPI_ATTR VkBool32 VKAPI_CALL report(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                               VkDebugUtilsMessageTypeFlagsEXT types,
                                               const VkDebugUtilsMessengerCallbackDataEXT* data,
                                               void* self);

  Api api_;
  VkInstance instance_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  std::mutex mutex_;
  std::optional<Logger> log_;
  std::string first_error_;
};

}  // namespace tenon::vulkan
