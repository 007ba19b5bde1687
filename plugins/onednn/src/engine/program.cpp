#include "engine/program.hpp"

#include <string>

namespace tenon::onednn {
namespace {

const void* address_of(const Buffer& buffer, const plugin::ExecuteContext& context,
                       const std::byte* arena) {
  switch (buffer.home) {
    case Buffer::Home::Arena:
      return arena + buffer.index;
    case Buffer::Home::Input:
      return context.input(buffer.index).data();
    case Buffer::Home::Output:
      return context.output(buffer.index).data();
    case Buffer::Home::Graph:
      return context.graph().values()[buffer.index].data();
    default:
      return buffer.constant;
  }
}

}  // namespace

Team team_for(plugin::Threads threads, plugin::Options options) {
  return {threads, static_cast<size_t>(options.get_int("threads").value_or(0))};
}

plugin::Status Program::execute(const plugin::ExecuteContext& context,
                                const Kernels& kernels) const {
  const Team team = team_for(context.threads(), context.options());
  const size_t used = arena + (workspace * team.size());
  auto* scratch = context.scratch<std::byte>(used + (buffers.size() * sizeof(std::byte*)));
  auto** addresses = reinterpret_cast<std::byte**>(scratch + used);
  for (size_t i = 0; i < buffers.size(); ++i) {
    // Steps write only to buffers that were allocated for them.
    addresses[i] =
        static_cast<std::byte*>(const_cast<void*>(address_of(buffers[i], context, scratch)));
  }

  const Run run = {context, kernels, team, addresses, {scratch + arena, workspace}};
  const plugin::Tracer tracer = context.tracer();
  const bool tracing = tracer.enabled();
  for (const Step& step : steps) {
    const int64_t begin = tracing ? tracer.now() : 0;
    step.run(step.closure, run);
    if (tracing) {
      const int64_t end = tracer.now();
      const std::string_view node = context.graph().nodes()[step.node].name();
      const std::string name =
          std::string(step.kind) + " " + std::string(node) + (step.at_border ? " (border)" : "");
      tracer.event(name.c_str(), begin, end);
    }
    // After each step, since a long one may itself have given up part of the way.
    if (context.should_stop()) return plugin::fail("the run was stopped", plugin::Code::Stopped);
  }
  return {};
}

}  // namespace tenon::onednn
