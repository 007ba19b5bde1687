#include "region/launches.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

/// The memory that steps have touched since the last barrier. Steps that leave each other's alone,
/// such as attention's three projections, may then overlap on the device.
class Hazards {
 public:
  explicit Hazards(const std::vector<Range>& ranges) : ranges_(ranges) {}

  /// Notes the step, and says whether a barrier must come before it.
  bool needs_barrier(const Step& step) {
    bool conflict = touches(read_, step.slots[kOutput]);
    for (const int slot : step.slots) conflict = conflict || (slot >= 0 && touches(written_, slot));
    if (conflict) {
      read_.clear();
      written_.clear();
    }
    for (size_t i = 0; i < step.slots.size(); ++i) {
      if (step.slots[i] >= 0) (i >= kOutput ? written_ : read_).push_back(step.slots[i]);
    }
    return conflict;
  }

 private:
  bool touches(const std::vector<int>& slots, int slot) const {
    const Range& a = ranges_[slot];
    return std::any_of(slots.begin(), slots.end(), [&](int other) {
      const Range& b = ranges_[other];
      return a.buffer == b.buffer && a.offset < b.offset + b.range && b.offset < a.offset + a.range;
    });
  }

  const std::vector<Range>& ranges_;
  std::vector<int> read_;
  std::vector<int> written_;
};

bool is_in_place(const Step& step, const std::vector<Range>& ranges) {
  if (!step.keeps_cache || step.slots[kOperandA] < 0) return false;
  const Range& past = ranges[step.slots[kOperandA]];
  const Range& present = ranges[step.slots[kOutput]];
  return past.buffer == present.buffer && past.offset == present.offset;
}

}  // namespace

Launches::Launches(Shared& shared, const Plan& plan, const std::vector<Range>& ranges, bool timed,
                   Commands& commands)
    : device_(shared.device), plan_(plan) {
  const Api& vk = device_.api();
  VkPipelineLayout layout = shared.pipelines.layout();
  const std::vector<VkDescriptorSet> sets = make_descriptors(shared.pipelines.set_layout(), ranges);
  if (timed && device_.adapter().timestamp_bits != 0) start_timing(commands);

  Hazards hazards(ranges);
  const Limits& limits = device_.limits();
  int64_t work = 0;
  for (uint32_t i = 0; i < plan.program.steps.size(); ++i) {
    const Step& step = plan.program.steps[i];
    const int64_t groups = is_in_place(step, ranges) ? 0 : step.groups;
    const int64_t group_work = divide_up(step.work, step.groups);
    const int64_t most =
        std::clamp<int64_t>(limits.submission_work / group_work, 1, limits.max_groups);
    // Parts of one size, so that the last does not leave most of the device idle.
    const int64_t each = divide_up(step.groups, divide_up(step.groups, most));
    for (int64_t done = 0; done < groups; done += each) {
      const int64_t count = std::min(groups - done, each);
      if (work > 0 && work + (count * group_work) > limits.submission_work) {
        commands.split();
        work = 0;
      }
      work += count * group_work;
      // The parts write different elements, but validation sees only that they share a binding.
      if (done != 0 || hazards.needs_barrier(step))
        commands.barrier(Party::Kernels, Party::Kernels);
      const auto first_group = static_cast<int32_t>(done);
      vk.vkCmdBindPipeline(commands.get(), VK_PIPELINE_BIND_POINT_COMPUTE, plan.pipelines[i]);
      vk.vkCmdBindDescriptorSets(commands.get(), VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1,
                                 &sets[i], 0, nullptr);
      vk.vkCmdPushConstants(commands.get(), layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                            sizeof(first_group), &first_group);
      vk.vkCmdDispatch(commands.get(), count, 1, 1);
    }
    note_time(i + 1, commands);
  }
}

std::vector<VkDescriptorSet> Launches::make_descriptors(VkDescriptorSetLayout layout,
                                                        const std::vector<Range>& ranges) {
  const Api& vk = device_.api();
  const Program& program = plan_.program;
  const auto count = static_cast<uint32_t>(program.steps.size());
  const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
                                        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * kOperandCount}};
  auto pool = tagged<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
  pool.maxSets = count;
  pool.poolSizeCount = std::size(sizes);
  pool.pPoolSizes = sizes;
  descriptors_ = device_.create(vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool, pool,
                                "making a descriptor pool");

  std::vector<VkDescriptorSet> sets(count);
  const std::vector<VkDescriptorSetLayout> layouts(count, layout);
  auto info = tagged<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  info.descriptorPool = descriptors_.get();
  info.descriptorSetCount = count;
  info.pSetLayouts = layouts.data();
  check(vk.vkAllocateDescriptorSets(device_.get(), &info, sets.data()), "making descriptors");

  for (size_t i = 0; i < count; ++i) {
    const Range parameters = plan_.parameters_of(i);
    // An absent operand is never touched, but its binding must be valid, and validation counts it
    // as read or written.
    const Range unused[] = {parameters, ranges[program.steps[i].slots[kOutput]]};
    std::array<VkWriteDescriptorSet, 1 + kOperandCount> writes = {};
    for (uint32_t binding = 0; binding < writes.size(); ++binding) {
      const int slot = binding == 0 ? -1 : program.steps[i].slots[binding - 1];
      VkWriteDescriptorSet& write = writes[binding];
      write.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET;
      write.dstSet = sets[i];
      write.dstBinding = binding;
      write.descriptorCount = 1;
      write.descriptorType = sizes[binding == 0 ? 0 : 1].type;
      write.pBufferInfo = binding == 0 ? &parameters
                          : slot >= 0  ? &ranges[slot]
                                       : &unused[binding > kOutput ? 1 : 0];
    }
    vk.vkUpdateDescriptorSets(device_.get(), writes.size(), writes.data(), 0, nullptr);
  }
  return sets;
}

void Launches::start_timing(Commands& commands) {
  const Api& vk = device_.api();
  auto info = tagged<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  info.queryType = VK_QUERY_TYPE_TIMESTAMP;
  info.queryCount = plan_.program.steps.size() + 1;
  timestamps_ = device_.create(vk.vkCreateQueryPool, vk.vkDestroyQueryPool, info, "making timers");
  vk.vkCmdResetQueryPool(commands.get(), timestamps_.get(), 0, info.queryCount);
  note_time(0, commands);
}

void Launches::note_time(uint32_t index, Commands& commands) const {
  if (timestamps_.get() == VK_NULL_HANDLE) return;
  device_.api().vkCmdWriteTimestamp(commands.get(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                    timestamps_.get(), index);
}

void Launches::trace(const Tracer& tracer, int64_t end) const {
  if (timestamps_.get() == VK_NULL_HANDLE) return;
  const std::vector<Step>& steps = plan_.program.steps;
  std::vector<uint64_t> ticks(steps.size() + 1);
  const VkResult result = device_.api().vkGetQueryPoolResults(
      device_.get(), timestamps_.get(), 0, ticks.size(), ticks.size() * sizeof(uint64_t),
      ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT);
  if (result != VK_SUCCESS) return;

  // The device's clock has its own origin and may wrap, so times are counted back from the end.
  const uint64_t valid = ~uint64_t{0} >> (64 - device_.adapter().timestamp_bits);
  const double period = device_.adapter().properties.limits.timestampPeriod;
  const auto time_of = [&](size_t i) {
    return end -
           static_cast<int64_t>(static_cast<double>((ticks.back() - ticks[i]) & valid) * period);
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    tracer.event(steps[i].name.c_str(), time_of(i), time_of(i + 1));
  }
}

}  // namespace tenon::vulkan
