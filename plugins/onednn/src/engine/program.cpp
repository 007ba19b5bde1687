#include "engine/program.hpp"

#include <algorithm>

namespace tenon::onednn {
namespace {

constexpr size_t kCacheLineFloats = 16;
/// A step's closure and the views in it, on average.
constexpr size_t kClosureBytes = 512;

}  // namespace

Team team_for(plugin::Threads threads, plugin::Options options) {
  return {threads, static_cast<size_t>(options.get_int("threads").value_or(0))};
}

Program::Program(const Kernels& kernels, std::vector<Step> steps, std::vector<Buffer> buffers,
                 size_t workspace, size_t other_bytes)
    : kernels_(kernels),
      steps_(std::move(steps)),
      buffers_(std::move(buffers)),
      workspace_(round_up(workspace, kCacheLineFloats)),
      kept_bytes_(other_bytes + (steps_.size() * (sizeof(Step) + kClosureBytes)) +
                  (buffers_.size() * sizeof(Buffer))) {
  plan_arena();
}

// In order of first use, each buffer takes the lowest gap, which is likely still in cache.
void Program::plan_arena() {
  std::vector<Buffer*> waiting;
  for (Buffer& buffer : buffers_) {
    if (buffer.home == Buffer::Home::Arena && buffer.first_step != SIZE_MAX) {
      waiting.push_back(&buffer);
    }
  }
  std::sort(waiting.begin(), waiting.end(), [](const Buffer* a, const Buffer* b) {
    return a->first_step != b->first_step ? a->first_step < b->first_step : a < b;
  });

  std::vector<const Buffer*> live;  // by offset
  for (Buffer* buffer : waiting) {
    const auto ended = [&](const Buffer* other) { return other->last_step < buffer->first_step; };
    live.erase(std::remove_if(live.begin(), live.end(), ended), live.end());
    auto next = live.begin();
    size_t offset = 0;
    for (; next != live.end() && offset + buffer->size > (*next)->index; ++next) {
      offset = round_up((*next)->index + (*next)->size, kCacheLineFloats);
    }
    buffer->index = offset;
    live.insert(next, buffer);
    arena_ = std::max(arena_, round_up(offset + buffer->size, kCacheLineFloats));
  }
}

plugin::Status Program::execute(const plugin::ExecuteContext& context) {
  const Team team = team_for(context.threads(), context.options());
  auto* arena = context.scratch<float>(arena_ + (workspace_ * team.size()) + 1);
  auto** addresses = context.scratch<float*>(buffers_.size());
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = buffers_[i];
    const void* address = buffer.constant;
    if (buffer.home == Buffer::Home::Arena) address = arena + buffer.index;
    if (buffer.home == Buffer::Home::Input) address = context.input(buffer.index).data();
    if (buffer.home == Buffer::Home::Output) address = context.output(buffer.index).data();
    // Steps write only to buffers that were allocated for them.
    addresses[i] = static_cast<float*>(const_cast<void*>(address));
  }

  const Run run = {context, kernels_, team, addresses, {arena + arena_, workspace_}};
  const plugin::Tracer tracer = context.tracer();
  const bool tracing = tracer.enabled();
  for (const Step& step : steps_) {
    const int64_t begin = tracing ? tracer.now() : 0;
    step.run(run);
    if (!tracing) continue;
    const int64_t end = tracer.now();
    tracer.event((std::string(step.kind) + " " + std::string(step.node)).c_str(), begin, end);
  }
  return {};
}

}  // namespace tenon::onednn
