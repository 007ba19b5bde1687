// Records a plan's steps, with their descriptors and the barriers between them, in submissions of
// bounded work.
#pragma once

#include "device/commands.hpp"
#include "region/plan.hpp"

namespace tenon::vulkan {

/// Owns what the recorded commands refer to, besides tensors and the plan, which must outlive it.
class Launches {
 public:
  /// `ranges` is by slot. With `timed`, the device notes when each step ends.
  Launches(Shared& shared, const Plan& plan, const std::vector<Range>& ranges, bool timed,
           Commands& commands);

  /// After a run that ended at `end`, gives the tracer an event for each step, if they are timed.
  void trace(const Tracer& tracer, int64_t end) const;

 private:
  std::vector<VkDescriptorSet> make_descriptors(VkDescriptorSetLayout layout,
                                                const std::vector<Range>& ranges);
  void start_timing(Commands& commands);
  void note_time(uint32_t index, Commands& commands) const;

  Device& device_;
  const Plan& plan_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
};

}  // namespace tenon::vulkan
