// The delegate: one region at one set of shapes, with its memory and its recorded commands.
#pragma once

#include <tenon/plugin/backend.hpp>

#include "region/launches.hpp"
#include "region/memory_plan.hpp"
#include "region/weights.hpp"

namespace tenon::vulkan {

class Region final : public Delegate {
 public:
  Region(Device& device, Pipelines& pipelines, Weights& weights, const BackendInitContext& context);

  /// Copies in, submits, waits and copies out. Allocates nothing.
  Status execute(const ExecuteContext& context) override;
  size_t kept_bytes() const override;

 private:
  /// Sets the ranges of all slots but weights.
  void allocate(const Program& program, const MemoryPlan& plan, std::vector<Range>& ranges);

  Device& device_;
  Weights::Held weights_;
  std::vector<std::unique_ptr<Buffer>> blocks_;
  std::unique_ptr<Buffer> border_;
  /// The host's copy of the border; null where memory is unified.
  std::unique_ptr<Buffer> staging_;
  /// Where the host writes each input, null for one that no kernel reads, and reads each output.
  std::vector<std::byte*> inputs_;
  std::vector<const std::byte*> outputs_;
  std::optional<Launches> launches_;
  Commands commands_;
};

}  // namespace tenon::vulkan
