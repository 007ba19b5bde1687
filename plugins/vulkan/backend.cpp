// The plugin's entry: one opened device, with the pipelines and weights that its regions share.
#include <tenon/plugin.hpp>

#include "operators/operators.hpp"
#include "region/region.hpp"

namespace tenon::vulkan {
namespace {

/// Of an output's largest magnitude, when inputs, weights and outputs are each rounded to 11 bits.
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
      : device_(Settings(context.options()), context.logger()),
        pipelines_(device_),
        weights_(device_) {}

  Description describe() const override {
    const VkPhysicalDeviceProperties& device = device_.adapter().properties;
    const std::string name = device.deviceName;
    const std::string precision = device_.is_fp16() ? "fp16" : "fp32";
    return {name + ", " + (device_.is_unified() ? "unified" : "discrete") + " memory, " + precision,
            name + "/" + std::to_string(device.driverVersion) + "/" + precision};
  }

  std::vector<Pattern> patterns() const override {
    return all_patterns(device_.is_fp16() ? kFp16Tolerance : 0);
  }

  Verdict check(const Match& /*match*/, const CompileContext& context) const override {
    const Limits& limits = device_.limits();
    const Program program = lower(context.graph(), limits);
    uint64_t bytes = plan_memory(program, limits).total_bytes();
    for (const Slot& slot : program.slots) {
      if (slot.is_used_as(Slot::Kind::Weight)) bytes += slot.bytes;
    }
    if (bytes <= limits.memory_bytes) return accept();
    return decline("its tensors are " + size_text(bytes) + " together, past " + limits.memory_name);
  }

  Result<std::unique_ptr<Delegate>> init(const BackendInitContext& context) override {
    return std::make_unique<Region>(device_, pipelines_, weights_, context);
  }

 private:
  Device device_;
  Pipelines pipelines_;
  Weights weights_;
};

}  // namespace
}  // namespace tenon::vulkan

TENON_PLUGIN(tenon::vulkan::VulkanBackend)
