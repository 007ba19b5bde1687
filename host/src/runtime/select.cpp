// Whether a program can run here as it is stored.
#include <algorithm>

#include "runtime/inspection.hpp"
#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"
#include "runtime/stored_program.hpp"

namespace tenon {

bool all_required_backends_present(const MethodMeta& meta, const Host& host) {
  return std::ranges::all_of(meta.backends(),
                             [&](const std::string& id) { return host.is_available(id); });
}

Status check_runnable(const Program& program, const Host& host, const LoadSettings& settings,
                      bool fold) {
  return public_call(*Access::state(host)->services, [&] {
    for (const ProgramMethod& method : Access::state(program)->methods) {
      MethodState state({.program = Access::state(program),
                         .host = Access::state(host),
                         .method = method.meta.name(),
                         .settings = settings,
                         .fold = fold});
      if (!method.saved || settings.replan) {
        state.prepare_fixed_shapes();
        continue;
      }
      if (const Refusal refusal = judge_saved_work(state.planner().backends(), *method.saved)) {
        raise(ErrorCode::Unsupported, "{}: {}", Access::state(program)->origin, *refusal);
      }
    }
  });
}

Selection select(const Host& host, const std::vector<std::filesystem::path>& files) {
  Selection selection;
  for (const std::filesystem::path& file : files) {
    const Status status =
        guarded([&] { return check_runnable(Program::load(file).get(), host, {}); });
    if (status) {
      selection.selected = file;
      break;
    }
    std::string reason = status.error().message;
    const std::string place = printable(file.native()) + ": ";
    if (reason.starts_with(place)) reason.erase(0, place.size());
    selection.passed_over.push_back({file, std::move(reason)});
  }
  return selection;
}

}  // namespace tenon
