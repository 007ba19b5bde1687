// The plugin's entry: one opened device, with the pipelines and weights that its regions share.
#include <tenon/plugin.hpp>

#include "operators/operators.hpp"
#include "region/region.hpp"

namespace tenon::vulkan {
namespace {

/// Of an output's largest magnitude, when weights and intermediates are each rounded to 11 bits.
constexpr double kFp16Tolerance = 1e-2;

class VulkanBackend final : public Backend {
 public:
  static Verdict is_available(const OpenContext& context) {
    const Settings settings(context.options());
    const Instance instance(settings.validation, context.logger());
    select_adapter(instance, settings);
    return accept();
  }

  explicit VulkanBackend(const OpenContext& context)
      : shared_(Settings(context.options()), context.logger()) {}

  Description describe() const override {
    const Device& device = shared_.device;
    const VkPhysicalDeviceProperties& properties = device.adapter().properties;
    const std::string name = properties.deviceName;
    const std::string precision = device.limits().fp16 ? "fp16" : "fp32";
    Description description = {
        name + ", " + (device.is_unified() ? "unified" : "discrete") + " memory, " + precision +
            ", " + device.adapter().identity(),
        name + "/" + std::to_string(properties.driverVersion) + "/" + precision};
    description.dynamic_shapes = description.check_ignores_shapes = true;
    description.declines_shapes = description.device_memory = description.in_place = true;
    description.only_when_named = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    return description;
  }

  std::vector<Pattern> patterns() const override {
    return all_patterns(shared_.device.limits().fp16 ? kFp16Tolerance : 0);
  }

  Verdict check(const Match& /*match*/, const CompileContext& context) const override {
    const Limits& limits = shared_.device.limits();
    const uint64_t bytes = plan_memory(lower(context.graph(), limits), limits).total_bytes;
    if (bytes <= limits.memory_bytes) return accept();
    return decline("its tensors are " + size_text(bytes) + " together, past " + limits.memory_name);
  }

  Result<std::unique_ptr<Delegate>> init(const BackendInitContext& context) override {
    shared_.device.require_usable();
    return std::make_unique<Region>(shared_, context);
  }

  Result<std::unique_ptr<DeviceBuffer>> allocate(size_t size) {
    shared_.device.require_usable();
    return std::make_unique<Buffer>(shared_.device, size);
  }

  Status copy(const DeviceCopy& copy) {
    shared_.device.require_usable();
    copy_rows(shared_.device, copy);
    shared_.device.instance().raise_validation_error();
    return {};
  }

 private:
  Shared shared_;
};

}  // namespace
}  // namespace tenon::vulkan

TENON_PLUGIN(tenon::vulkan::VulkanBackend)
