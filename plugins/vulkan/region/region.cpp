#include "region/region.hpp"

#include <algorithm>
#include <cstring>

namespace tenon::vulkan {
namespace {

constexpr size_t kMostRecordings = 16;

/// Input i's, or past the inputs, an output's.
int slot_of_tensor(const Program& program, size_t index) {
  const size_t inputs = program.inputs.size();
  return index < inputs ? program.inputs[index] : program.outputs[index - inputs];
}

Status status_of(const Fault& fault, const Program& program) {
  if (fault.step == 0) return {};
  const std::string value = std::to_string(static_cast<int64_t>(
      static_cast<uint64_t>(fault.high) << 32U | static_cast<uint32_t>(fault.low)));
  const std::string limit = std::to_string(fault.limit);
  std::string why = "integer division by zero";
  if (fault.kind == kBadIndex) {
    why = "index " + value + " is out of range for an axis of size " + limit;
  } else if (fault.kind == kBadLength) {
    why = "seqlens_k gives a length of " + value + ", which is not from 1 to " + limit;
  } else if (fault.kind == kShortCache) {
    why = "seqlens_k needs " + value + " past tokens, and the cache has " + limit;
  } else if (fault.kind == kBadPosition) {
    why = "position " + value + " is outside the " + limit + " of cos_cache";
  }
  return fail(program.steps.at(fault.step - 1).name + ": " + why, Code::InvalidArgument);
}

}  // namespace

Region::Border::Border(const Program& program, const Buffers& buffers, uint64_t alignment)
    : offsets(program.slots.size()) {
  const auto add = [&](int slot) {
    if (slot < 0) return;
    offsets[slot] = end;
    end += round_up(program.slots[slot].bytes, alignment);
  };
  const auto add_tensors = [&](size_t first, size_t last) {
    for (size_t i = first; i < last; ++i)
      add(buffers[i] == nullptr ? slot_of_tensor(program, i) : -1);
  };
  add_tensors(0, program.inputs.size());
  download_begin = end;
  add(program.faults);
  upload_end = end;
  add_tensors(program.inputs.size(), buffers.size());
}

Region::Region(Shared& shared, const BackendInitContext& context)
    : shared_(shared),
      first_graph_(context.graph().raw()),
      first_plan_(std::make_shared<const Plan>(shared, context.graph())),
      buffers_(context.graph().inputs().size() + context.graph().outputs().size()),
      places_(buffers_.size()) {
  // Here, a region that does not fit can still go to another backend.
  if (!first_plan_->program.steps.empty()) record(first_plan_, context.tracer().enabled());
  shared.device.instance().raise_validation_error();
}

void Region::reserve(std::unique_ptr<Buffer>& buffer, uint64_t size, Memory kind) {
  if (buffer && buffer->size() >= size) return;
  // Headroom for shapes that grow a little at a time.
  const uint64_t roomy = buffer ? buffer->size() + (buffer->size() / 4) : 1;
  recordings_.clear();
  buffer.reset();
  try {
    buffer = std::make_unique<Buffer>(shared_.device, std::max(size, roomy), kind);
  } catch (const Failure&) {
    if (roomy <= size) throw;
    buffer = std::make_unique<Buffer>(shared_.device, size, kind);
  }
}

Region::Recording& Region::record(std::shared_ptr<const Plan> plan, bool timed) {
  Device& device = shared_.device;
  const Program& program = plan->program;
  Border border(program, buffers_, device.limits().binding_alignment);
  reserve(border_, border.end, device.is_unified() ? Memory::Shared : Memory::Local);
  if (!device.is_unified()) reserve(staging_, border.end, Memory::Staging);
  blocks_.resize(std::max(blocks_.size(), plan->memory.block_bytes.size()));
  for (size_t i = 0; i < plan->memory.block_bytes.size(); ++i) {
    reserve(blocks_[i], plan->memory.block_bytes[i], Memory::Local);
  }

  std::vector<Range> ranges = plan->ranges;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const Slot& slot = program.slots[i];
    if (slot.last_step < 0 || slot.kind == Slot::Kind::Weight) continue;
    const MemoryPlan::Place& place = plan->memory.places[i];
    ranges[i] = slot.kind == Slot::Kind::Temporary
                    ? blocks_[place.block]->range(place.offset, slot.bytes)
                    : border_->range(border.offsets[i], slot.bytes);
  }
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const int slot = slot_of_tensor(program, i);
    if (slot >= 0 && buffers_[i] != nullptr) {
      ranges[slot] = buffers_[i]->range(0, program.slots[slot].bytes);
    }
  }

  const uint64_t uploaded = border.upload_end;
  const uint64_t first = border.download_begin;
  const uint64_t downloaded = border.end - first;
  std::list<Recording> made;
  made.push_back({std::move(plan), places_, timed, std::move(border), Commands(device)});
  Recording& recording = made.front();
  Commands& commands = recording.commands;
  if (staging_) {
    commands.copy(staging_->range(0, uploaded), border_->range(0, uploaded));
    commands.barrier(Party::Transfer, Party::Kernels);
  }
  recording.launches.emplace(shared_, *recording.plan, ranges, timed, commands);
  if (staging_) {
    commands.barrier(Party::Device, Party::Transfer);
    commands.copy(border_->range(first, downloaded), staging_->range(first, downloaded));
  }
  commands.end();
  if (recordings_.size() == kMostRecordings) recordings_.pop_back();
  recordings_.splice(recordings_.begin(), made);
  return recording;
}

Region::Recording& Region::prepare(const ExecuteContext& context) try {
  const Graph graph = context.graph();
  std::shared_ptr<const Plan> plan =
      graph.raw() == first_graph_
          ? first_plan_
          : plans_.get(context.shape_id(), [&] { return Plan(shared_, graph); });
  const size_t inputs = context.input_count();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Tensor tensor = i < inputs ? context.input(i) : Tensor(context.output(i - inputs).raw());
    buffers_[i] = tensor.buffer<Buffer>();
    places_[i] = buffers_[i] != nullptr ? buffers_[i]->place() : std::pair<uint64_t, uint64_t>();
  }
  const bool timed = context.tracer().enabled();
  const auto found =
      std::find_if(recordings_.begin(), recordings_.end(), [&](const Recording& each) {
        return each.plan == plan && each.timed == timed && each.places == places_;
      });
  if (found == recordings_.end()) return record(std::move(plan), timed);
  recordings_.splice(recordings_.begin(), recordings_, found);
  return *found;
} catch (const Failure& failure) {
  if (failure.status().code() != Code::OutOfMemory) throw;
  raise(Code::Unsupported, failure.status().message());
}

Status Region::execute(const ExecuteContext& context) {
  if (context.output_count() == 0) return {};
  shared_.device.require_usable();
  Recording& recording = prepare(context);
  const Program& program = recording.plan->program;
  const auto mapped = [&](int slot) {
    return mapped_border().mapped() + recording.border.offsets[slot];
  };

  for (size_t i = 0; i < program.inputs.size(); ++i) {
    if (buffers_[i] != nullptr || program.inputs[i] < 0) continue;
    std::memcpy(mapped(program.inputs[i]), context.input(i).data(), context.input(i).byte_size());
  }
  if (program.faults >= 0) std::memset(mapped(program.faults), 0, sizeof(Fault));
  mapped_border().flush();
  const bool is_whole = recording.commands.run([&context] { return context.should_stop(); });
  shared_.device.instance().raise_validation_error();
  if (!is_whole) return fail("stopped between submissions", Code::Stopped);
  recording.launches->trace(context.tracer(), context.tracer().now());

  mapped_border().invalidate();
  Fault fault = {};
  if (program.faults >= 0) std::memcpy(&fault, mapped(program.faults), sizeof(fault));
  for (size_t i = 0; i < program.outputs.size() && fault.step == 0; ++i) {
    if (buffers_[program.inputs.size() + i] != nullptr || program.outputs[i] < 0) continue;
    std::memcpy(context.output(i).data(), mapped(program.outputs[i]),
                context.output(i).byte_size());
  }
  return status_of(fault, program);
}

size_t Region::kept_bytes() const {
  if (!border_) return 0;
  uint64_t bytes = first_plan_->parameters->size() + (border_->size() * (staging_ ? 2 : 1));
  for (const auto& block : blocks_) bytes += block->size();
  return bytes;
}

}  // namespace tenon::vulkan
