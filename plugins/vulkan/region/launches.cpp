#include "region/launches.hpp"

#include <algorithm>
#include <cstring>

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
      if (step.slots[i] >= 0) (i == kOutput ? written_ : read_).push_back(step.slots[i]);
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

/// A uniform block's size is a multiple of 16.
constexpr uint64_t kParameterBytes = round_up<uint64_t>(sizeof(Parameters), 16);

}  // namespace

Launches::Launches(Device& device, Pipelines& pipelines, const Program& program,
                   const std::vector<Range>& ranges, bool timed, Commands& commands)
    : device_(device) {
  const Api& vk = device.api();
  const std::vector<VkDescriptorSet> sets =
      make_descriptors(pipelines.set_layout(), program, ranges);
  if (timed && device.adapter().timestamp_bits != 0) start_timing(program, commands);

  Hazards hazards(ranges);
  const int64_t max_groups = device.limits().max_groups;
  for (uint32_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    if (hazards.needs_barrier(step)) commands.barrier(Party::Kernels, Party::Kernels);
    vk.vkCmdBindPipeline(commands.get(), VK_PIPELINE_BIND_POINT_COMPUTE,
                         pipelines.get(step.kernel, step.variant));
    vk.vkCmdBindDescriptorSets(commands.get(), VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.layout(),
                               0, 1, &sets[i], 0, nullptr);
    for (int64_t done = 0; done < step.groups; done += max_groups) {
      // The parts write different elements, but validation sees only that they share a binding.
      if (done != 0) commands.barrier(Party::Kernels, Party::Kernels);
      const auto first_group = static_cast<int32_t>(done);
      vk.vkCmdPushConstants(commands.get(), pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                            sizeof(first_group), &first_group);
      vk.vkCmdDispatch(commands.get(), std::min(step.groups - done, max_groups), 1, 1);
    }
    note_time(i + 1, commands);
  }
}

std::vector<VkDescriptorSet> Launches::make_descriptors(VkDescriptorSetLayout layout,
                                                        const Program& program,
                                                        const std::vector<Range>& ranges) {
  const Api& vk = device_.api();
  const auto count = static_cast<uint32_t>(program.steps.size());
  const uint64_t pitch = round_up(kParameterBytes, device_.limits().binding_alignment);
  parameters_ = Buffer::upload(device_, count * pitch, [&](std::byte* to) {
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(to + i * pitch, &program.steps[i].parameters, sizeof(Parameters));
    }
  });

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
    const Range parameters = {parameters_->get(), i * pitch, kParameterBytes};
    std::array<VkWriteDescriptorSet, 1 + kOperandCount> writes = {};
    for (uint32_t binding = 0; binding < writes.size(); ++binding) {
      const int slot = binding == 0 ? -1 : program.steps[i].slots[binding - 1];
      VkWriteDescriptorSet& write = writes[binding];
      write.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET;
      write.dstSet = sets[i];
      write.dstBinding = binding;
      write.descriptorCount = 1;
      write.descriptorType = sizes[binding == 0 ? 0 : 1].type;
      // An absent operand is never read, but its binding must still be valid.
      write.pBufferInfo = slot < 0 ? &parameters : &ranges[slot];
    }
    vk.vkUpdateDescriptorSets(device_.get(), writes.size(), writes.data(), 0, nullptr);
  }
  return sets;
}

void Launches::start_timing(const Program& program, Commands& commands) {
  const Api& vk = device_.api();
  auto info = tagged<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  info.queryType = VK_QUERY_TYPE_TIMESTAMP;
  info.queryCount = program.steps.size() + 1;
  timestamps_ = device_.create(vk.vkCreateQueryPool, vk.vkDestroyQueryPool, info, "making timers");
  for (const Step& step : program.steps) timed_names_.push_back(step.name);
  vk.vkCmdResetQueryPool(commands.get(), timestamps_.get(), 0, info.queryCount);
  note_time(0, commands);
}

void Launches::note_time(uint32_t index, Commands& commands) const {
  if (timed_names_.empty()) return;
  device_.api().vkCmdWriteTimestamp(commands.get(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                    timestamps_.get(), index);
}

void Launches::trace(const Tracer& tracer, int64_t end) const {
  if (timed_names_.empty() || !tracer.enabled()) return;
  std::vector<uint64_t> ticks(timed_names_.size() + 1);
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
  for (size_t i = 0; i < timed_names_.size(); ++i) {
    tracer.event(timed_names_[i].c_str(), time_of(i), time_of(i + 1));
  }
}

}  // namespace tenon::vulkan
