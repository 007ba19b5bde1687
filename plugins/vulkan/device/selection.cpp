#include "device/selection.hpp"

#include <algorithm>
#include <cctype>

#include "kernel.hpp"

namespace tenon::vulkan {
namespace {

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// A number is an index if there are that many devices, so that "4090" still finds a name.
bool is_wanted(const std::string& wanted, const std::vector<Adapter>& all, size_t index) {
  for (size_t other = 0; other < all.size(); ++other) {
    if (wanted == std::to_string(other)) return other == index;
  }
  const bool is_small_number =
      !wanted.empty() && wanted.size() < 3 && wanted.find_first_not_of("0123456789") == wanted.npos;
  return !is_small_number &&
         lower_case(all[index].properties.deviceName).find(lower_case(wanted)) != wanted.npos;
}

std::vector<Adapter> list_adapters(const Instance& instance) {
  const Api& vk = instance.api();
  uint32_t count = 0;
  const VkResult counted = vk.vkEnumeratePhysicalDevices(instance.get(), &count, nullptr);
  // The loader's way to say that none of its drivers found its hardware.
  if (counted == VK_ERROR_INITIALIZATION_FAILED) return {};
  check(counted, "listing devices");
  if (count == 0) return {};
  std::vector<VkPhysicalDevice> handles(count);
  check(vk.vkEnumeratePhysicalDevices(instance.get(), &count, handles.data()), "listing devices");

  std::vector<Adapter> adapters(count);
  for (size_t i = 0; i < adapters.size(); ++i) {
    adapters[i].handle = handles[i];
    vk.vkGetPhysicalDeviceProperties(handles[i], &adapters[i].properties);
  }
  return adapters;
}

bool find_compute_queue(const Api& vk, Adapter& adapter) {
  uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  for (uint32_t family = 0; family < count; ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    adapter.queue_family = family;
    adapter.timestamp_bits = families[family].timestampValidBits;
    return true;
  }
  return false;
}

/// Null if the device will do.
const char* find_flaw(const Api& vk, const Settings& settings, Adapter& adapter) {
  if (adapter.is_software() && !settings.allow_software) {
    return "is a software device; set allow_software to use it";
  }
  if (adapter.properties.apiVersion < VK_API_VERSION_1_1) return "lacks Vulkan 1.1";
  if (adapter.properties.limits.maxPerStageDescriptorStorageBuffers < kOperandCount) {
    return "binds too few storage buffers";
  }
  return find_compute_queue(vk, adapter) ? nullptr : "has no compute queue";
}

int preference_for(const Adapter& adapter) {
  switch (adapter.properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return 3;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return 2;
    default:
      return adapter.is_software() ? 0 : 1;
  }
}

void append_item(std::string& list, const std::string& item) {
  list += (list.empty() ? "" : "; ") + item;
}

}  // namespace

Settings::Settings(const Options& options)
    : device(options.get_string("device").get()),
      allow_software(options.get_bool("allow_software").get()),
      fp16(options.get_string("precision").get() == "fp16"),
      validation(options.get_bool("validation").get()),
      memory_limit_bytes(static_cast<uint64_t>(options.get_int("memory_limit_mb").get()) * kMiB),
      deadline_ms(static_cast<uint64_t>(options.get_int("deadline_ms").get())) {}

Adapter select_adapter(const Instance& instance, const Settings& settings) {
  std::vector<Adapter> all = list_adapters(instance);
  require(!all.empty(), "no Vulkan device: a driver is installed, but found none of its devices");

  const Adapter* best = nullptr;
  std::string names;
  std::string flaws;
  for (size_t index = 0; index < all.size(); ++index) {
    Adapter& adapter = all[index];
    const std::string name = adapter.properties.deviceName;
    append_item(names, std::to_string(index) + ": " + name);
    if (!is_wanted(settings.device, all, index)) continue;
    if (const char* flaw = find_flaw(instance.api(), settings, adapter)) {
      append_item(flaws, name + " " + flaw);
    } else if (best == nullptr || preference_for(adapter) > preference_for(*best)) {
      best = &adapter;
    }
  }
  if (best != nullptr) return *best;

  if (flaws.empty()) {
    raise(Code::Unsupported,
          "no Vulkan device matches \"" + settings.device + "\"; there are " + names);
  }
  const bool only_software =
      !settings.allow_software &&
      std::all_of(all.begin(), all.end(), [](const Adapter& one) { return one.is_software(); });
  raise(Code::Unsupported,
        (only_software ? "only a software Vulkan device: " : "no usable Vulkan device: ") + flaws);
}

}  // namespace tenon::vulkan
