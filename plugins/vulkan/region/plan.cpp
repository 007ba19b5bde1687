#include "region/plan.hpp"

#include <cstring>

namespace tenon::vulkan {
namespace {

/// A uniform block's size is a multiple of 16.
constexpr uint64_t kParameterBytes = round_up<uint64_t>(sizeof(Parameters), 16);

}  // namespace

Plan::Plan(Shared& shared, const Graph& graph)
    : program(lower(graph, shared.device.limits())),
      memory(plan_memory(program, shared.device.limits())),
      ranges(program.slots.size()),
      weights(shared.weights.place(program, ranges)),
      pipelines(shared.pipelines.get(program.steps)),
      parameter_pitch(round_up(kParameterBytes, shared.device.limits().binding_alignment)) {
  for (Slot& slot : program.slots) slot.weight.reset();
  if (program.steps.empty()) return;
  parameters =
      Buffer::upload(shared.device, program.steps.size() * parameter_pitch, [&](std::byte* to) {
        for (size_t i = 0; i < program.steps.size(); ++i) {
          std::memcpy(to + (i * parameter_pitch), &program.steps[i].parameters, sizeof(Parameters));
        }
      });
}

Range Plan::parameters_of(size_t step) const {
  return parameters->range(step * parameter_pitch, kParameterBytes);
}

}  // namespace tenon::vulkan
