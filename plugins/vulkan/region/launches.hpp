// Records a program's steps, with their descriptors and the barriers between them.
#pragma once

#include "device/buffer.hpp"
#include "device/commands.hpp"
#include "device/pipelines.hpp"
#include "lowering/program.hpp"

namespace tenon::vulkan {

/// Owns what the recorded commands refer to, besides tensors.
class Launches {
 public:
  /// `ranges` is by slot. With `timed`, the device notes when each step ends.
  Launches(Device& device, Pipelines& pipelines, const Program& program,
           const std::vector<Range>& ranges, bool timed, Commands& commands);

  uint64_t kept_bytes() const { return parameters_->size(); }
  /// After a run that ended at `end`, gives the tracer an event for each step, if they are timed.
  void trace(const Tracer& tracer, int64_t end) const;

 private:
  std::vector<VkDescriptorSet> make_descriptors(VkDescriptorSetLayout layout,
                                                const Program& program,
                                                const std::vector<Range>& ranges);
  void start_timing(const Program& program, Commands& commands);
  void note_time(uint32_t index, Commands& commands) const;

  Device& device_;
  std::unique_ptr<Buffer> parameters_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  std::vector<std::string> timed_names_;
};

}  // namespace tenon::vulkan
