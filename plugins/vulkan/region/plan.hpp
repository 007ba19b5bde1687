// A region at one set of shapes: its steps, with their weights, parameters and pipelines on the
// device. It holds nothing of the graph.
#pragma once

#include "device/pipelines.hpp"
#include "region/memory_plan.hpp"
#include "region/weights.hpp"

namespace tenon::vulkan {

/// What all of a backend's regions share.
struct Shared {
  Shared(const Settings& settings, Logger log)
      : device(settings, log), pipelines(device, settings.pipeline_cache, log), weights(device) {}

  Device device;
  Pipelines pipelines;
  Weights weights;
};

struct Plan {
  Plan(Shared& shared, const Graph& graph);

  /// Of one step.
  Range parameters_of(size_t step) const;

  Program program;
  MemoryPlan memory;
  /// By slot; only those of weights are set.
  std::vector<Range> ranges;
  Weights::Held weights;
  /// By step.
  std::vector<VkPipeline> pipelines;
  uint64_t parameter_pitch;
  std::unique_ptr<Buffer> parameters;
};

}  // namespace tenon::vulkan
