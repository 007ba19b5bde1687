#include "region/region.hpp"

#include "region/encoding.hpp"

namespace tenon::vulkan {

Region::Region(Device& device, Pipelines& pipelines, Weights& weights,
               const BackendInitContext& context)
    : device_(device), commands_(device) {
  const Program program = lower(context.graph(), device.limits());
  const MemoryPlan plan = plan_memory(program, device.limits());
  if (program.steps.empty()) return;  // nothing of the region is used
  std::vector<Range> ranges(program.slots.size());
  allocate(program, plan, ranges);
  weights_ = weights.place(program, ranges);

  std::byte* const mapped = staging_ ? staging_->mapped() : border_->mapped();
  for (const Value input : context.graph().inputs()) {
    std::byte*& place = inputs_.emplace_back(nullptr);
    for (size_t i = 0; i < program.slots.size(); ++i) {
      const Slot& slot = program.slots[i];
      if (slot.value == input && slot.last_step >= 0) place = mapped + plan.places[i].offset;
    }
  }
  for (const int slot : program.outputs) outputs_.push_back(mapped + plan.places[slot].offset);

  if (staging_) {
    commands_.copy(staging_->get(), border_->get(), 0, plan.input_bytes);
    commands_.barrier(Party::Transfer, Party::Kernels);
  }
  launches_.emplace(device, pipelines, program, ranges, context.tracer().enabled(), commands_);
  if (staging_) {
    commands_.barrier(Party::Kernels, Party::Transfer);
    commands_.copy(border_->get(), staging_->get(), plan.input_bytes,
                   plan.border_bytes - plan.input_bytes);
  }
  commands_.barrier(staging_ ? Party::Transfer : Party::Kernels, Party::Host);
  commands_.end();
  device.instance().raise_validation_error();
}

void Region::allocate(const Program& program, const MemoryPlan& plan, std::vector<Range>& ranges) {
  const bool unified = device_.is_unified();
  border_ = std::make_unique<Buffer>(device_, plan.border_bytes,
                                     unified ? Memory::Shared : Memory::Local);
  if (!unified) staging_ = std::make_unique<Buffer>(device_, plan.border_bytes, Memory::Staging);
  for (const uint64_t bytes : plan.block_bytes) {
    blocks_.push_back(std::make_unique<Buffer>(device_, bytes, Memory::Local));
  }
  for (size_t i = 0; i < ranges.size(); ++i) {
    const Slot& slot = program.slots[i];
    if (slot.last_step < 0 || slot.kind == Slot::Kind::Weight) continue;
    const MemoryPlan::Place& place = plan.places[i];
    const Buffer& buffer = slot.kind == Slot::Kind::Temporary ? *blocks_[place.block] : *border_;
    ranges[i] = {buffer.get(), place.offset, slot.bytes};
  }
}

Status Region::execute(const ExecuteContext& context) {
  if (outputs_.empty()) return {};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] == nullptr) continue;
    const Tensor input = context.input(i);
    encode(input.data(), input.dtype(), input.size(), device_.is_fp16(), inputs_[i]);
  }
  commands_.run();
  launches_->trace(context.tracer(), context.tracer().now());
  device_.instance().raise_validation_error();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const OutputTensor output = context.output(i);
    decode(outputs_[i], output.size(), device_.is_fp16(), output.data<float>());
  }
  return {};
}

size_t Region::kept_bytes() const {
  if (!launches_) return 0;
  uint64_t bytes = launches_->kept_bytes() + border_->size() * (staging_ ? 2 : 1);
  for (const auto& block : blocks_) bytes += block->size();
  return bytes;
}

}  // namespace tenon::vulkan
