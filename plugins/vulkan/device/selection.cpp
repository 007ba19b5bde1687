#include "device/selection.hpp"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <utility>

#include "kernel.hpp"

namespace tenon::vulkan {
namespace {

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string without_dashes(std::string text) {
  text.erase(std::remove(text.begin(), text.end(), '-'), text.end());
  return text;
}

std::string pci_text(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function) {
  std::array<char, 40> text = {};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", domain, bus, device, function);
  return text.data();
}

/// As lspci or nvidia-smi writes it, with or without the domain; empty if it is no address.
std::string as_pci_address(const std::string& text) {
  const bool has_domain = std::count(text.begin(), text.end(), ':') == 2;
  const std::string whole = has_domain ? text : "0:" + text;
  std::array<uint32_t, 4> parts = {};
  int used = 0;
  // NOLINTNEXTLINE(cert-err34-c): the widths rule out overflow
  std::sscanf(whole.c_str(), "%8x:%2x:%2x.%1x%n", parts.data(), &parts[1], &parts[2], &parts[3],
              &used);
  return static_cast<size_t>(used) == whole.size()
             ? pci_text(parts[0], parts[1], parts[2], parts[3])
             : "";
}

/// A number is an index if there are that many devices, so that "4090" still finds a name.
bool is_wanted(const std::string& wanted, const std::vector<Adapter>& all, size_t index) {
  for (size_t other = 0; other < all.size(); ++other) {
    if (wanted == std::to_string(other)) return other == index;
  }
  const std::string given = lower_case(wanted);
  if (const std::string address = as_pci_address(given); !address.empty()) {
    return address == all[index].pci_address;
  }
  const std::string digits = without_dashes(given.substr(given.rfind("gpu-", 0) == 0 ? 4 : 0));
  if (!digits.empty() && digits == without_dashes(all[index].uuid)) return true;
  const bool is_small_number =
      !wanted.empty() && wanted.size() < 3 && wanted.find_first_not_of("0123456789") == wanted.npos;
  return !is_small_number &&
         lower_case(all[index].properties.deviceName).find(given) != wanted.npos;
}

void read_more_properties(const Api& vk, Adapter& adapter) {
  uint32_t count = 0;
  vk.vkEnumerateDeviceExtensionProperties(adapter.handle, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> extensions(count);
  vk.vkEnumerateDeviceExtensionProperties(adapter.handle, nullptr, &count, extensions.data());
  const auto has = [&](std::string_view name) {
    return std::any_of(
        extensions.begin(), extensions.end(),
        [&](const VkExtensionProperties& each) { return each.extensionName == name; });
  };

  auto all = tagged<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  const auto ask_for = [&](auto& more) { more.pNext = std::exchange(all.pNext, &more); };
  auto ids = tagged<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
  auto allocation = tagged<VkPhysicalDeviceMaintenance3Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  auto floats = tagged<VkPhysicalDeviceFloatControlsProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
  auto bus = tagged<VkPhysicalDevicePCIBusInfoPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
  auto subgroups = tagged<VkPhysicalDeviceSubgroupProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  ask_for(ids);
  ask_for(subgroups);
  ask_for(allocation);
  if (has(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) ask_for(floats);
  if (has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) ask_for(bus);
  vk.vkGetPhysicalDeviceProperties2(adapter.handle, &all);

  adapter.uuid = uuid_text(ids.deviceUUID);
  if (has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
    adapter.pci_address = pci_text(bus.pciDomain, bus.pciBus, bus.pciDevice, bus.pciFunction);
  }
  adapter.max_allocation_bytes = allocation.maxMemoryAllocationSize;
  adapter.preserves_special_values = floats.shaderSignedZeroInfNanPreserveFloat32 == VK_TRUE;
  if ((subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0) {
    adapter.shuffle_lanes = subgroups.subgroupSize;
  }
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
    if (adapters[i].properties.apiVersion >= VK_API_VERSION_1_1)
      read_more_properties(vk, adapters[i]);
  }
  return adapters;
}

/// Prefers a family without graphics, whose work holds up no display and gets a longer watchdog.
bool find_compute_queue(const Api& vk, Adapter& adapter) {
  uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  for (const VkQueueFlags unwanted : {VkQueueFlags{VK_QUEUE_GRAPHICS_BIT}, VkQueueFlags{0}}) {
    for (uint32_t family = 0; family < count; ++family) {
      const VkQueueFlags flags = families[family].queueFlags;
      if ((flags & VK_QUEUE_COMPUTE_BIT) == 0 || (flags & unwanted) != 0) continue;
      adapter.queue_family = family;
      adapter.timestamp_bits = families[family].timestampValidBits;
      return true;
    }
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
      deadline_ms(static_cast<uint64_t>(options.get_int("deadline_ms").get())),
      submission_size(options.get_int("submission_size").get()),
      pipeline_cache(options.get_string("pipeline_cache").get()) {}

std::string uuid_text(const uint8_t (&bytes)[VK_UUID_SIZE]) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (size_t i = 0; i < VK_UUID_SIZE; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += {kDigits[bytes[i] / 16], kDigits[bytes[i] % 16]};
  }
  return text;
}

std::string Adapter::identity() const {
  return "UUID " + (uuid.empty() ? "unknown" : uuid) +
         (pci_address.empty() ? "" : ", PCI " + pci_address);
}

Adapter select_adapter(const Instance& instance, const Settings& settings) {
  std::vector<Adapter> all = list_adapters(instance);
  require(!all.empty(), "no Vulkan device: a driver is installed, but found none of its devices");

  const Adapter* best = nullptr;
  std::string names;
  std::string flaws;
  for (size_t index = 0; index < all.size(); ++index) {
    Adapter& adapter = all[index];
    const std::string name = adapter.properties.deviceName;
    append_item(names, std::to_string(index) + ": " + name + ", " + adapter.identity());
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
