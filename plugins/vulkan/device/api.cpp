#include "device/api.hpp"

#include <dlfcn.h>

namespace tenon::vulkan {

Api::Api() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = loader == nullptr ? nullptr : dlsym(loader, "vkGetInstanceProcAddr");
  if (entry == nullptr) {
    const char* cause = dlerror();
    raise(Code::Unsupported,
          std::string("no Vulkan loader: ") + (cause == nullptr ? "libvulkan.so.1" : cause));
  }
  vkGetInstanceProcAddr = reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
  vkCreateInstance =
      reinterpret_cast<PFN_vkCreateInstance>(vkGetInstanceProcAddr(nullptr, "vkCreateInstance"));
  require(vkGetInstanceProcAddr(nullptr, "vkEnumerateInstanceVersion") != nullptr,
          "the Vulkan loader has only Vulkan 1.0, and 1.1 is needed");
}

void Api::load(VkInstance instance) {
#define TENON_VK_LOAD(name) \
  name = reinterpret_cast<PFN_##name>(vkGetInstanceProcAddr(instance, #name));
  TENON_VK_INSTANCE_FUNCTIONS(TENON_VK_LOAD)
#undef TENON_VK_LOAD
}

void check(VkResult result, const char* doing) {
  if (result >= VK_SUCCESS) return;
  const std::string failed = std::string(doing) + " failed: ";
  switch (result) {
    case VK_ERROR_DEVICE_LOST:
      raise(Code::DeviceLost, failed + "the device was lost");
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      raise(Code::OutOfMemory, failed + "out of device memory");
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      raise(Code::OutOfMemory, failed + "out of host memory");
    case VK_ERROR_TOO_MANY_OBJECTS:
      raise(Code::OutOfMemory, failed + "the driver allows no more of these");
    default:
      raise(Code::Failed, failed + "VkResult " + std::to_string(result));
  }
}

}  // namespace tenon::vulkan
