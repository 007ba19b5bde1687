#include "runtime/stored_program.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "plan/delegate_factory.hpp"
#include "platform/files.hpp"

namespace tenon {

void verify_weights(const ProgramMethod& method, Services& services) {
  if (*method.verified) return;
  struct Job {
    const std::vector<Section>& sections;
    std::atomic<bool> intact = true;
  } job{method.unverified};
  const TraceScope trace(services.tracer, "verify");
  const ThreadTeam team(services.threads.total(), &services.threads);
  const TenonTask verify = [](void* user, size_t begin, size_t end, size_t) {
    Job& shared = *static_cast<Job*>(user);
    for (const Section& section : std::span(shared.sections).subspan(begin, end - begin)) {
      if (!section.intact()) shared.intact = false;
      release_mapped_pages(section.bytes);
    }
  };
  team.raw()->parallel_for(team.raw()->self, job.sections.size(), 1, verify, &job);
  *method.verified = job.intact.load();
  if (job.intact) return;
  raise(ErrorCode::InvalidModel, "the program is damaged: a weight of method {} fails its checksum",
        in_quotes(method.meta.name()));
}

void adopt_compile_options(OptionSet& options, const Manifest& manifest, const SavedWork& saved) {
  const SavedBackend* backend = saved.find(manifest.id);
  if (backend == nullptr) return;
  for (const EffectiveOption& stored : backend->compile_options) {
    // Another version of the plugin may have dropped the option, or this value of it.
    if (!check_option(manifest, stored.key, stored.value)) continue;
    const auto at = std::ranges::lower_bound(options, stored.key, {}, &EffectiveOption::key);
    if (at == options.end() || at->key != stored.key) {
      options.insert(at, stored);
    } else if (at->source == "default") {
      at->value = stored.value;
      at->source = stored.source;
    } else if (at->value != stored.value) {
      raise(ErrorCode::InvalidArgument,
            "it was compiled with {}.{} = {}, but {} sets {}; drop that, or replan (--replan)",
            manifest.id, stored.key, option_text(stored.value), at->source, option_text(at->value));
    }
  }
}

Refusal judge_saved_work(const MethodBackends& backends, const SavedWork& saved) {
  for (const OpenBackend& backend : backends.list) {
    const SavedBackend* stored = saved.find(backend.id());
    if (stored == nullptr) continue;
    for (const auto& [key, blob] : stored->blobs) {
      if (const Refusal refusal = judge_blob(backend, *stored, blob)) {
        return formatted("{} cannot use a stored blob: {}", backend.id(), *refusal);
      }
    }
    const Refusal stale = judge_constants(backend, *stored);
    if (stale && forbids_packing(backend, *stored)) {
      return formatted(R"({}'s packed constants were {}, and the config says "compile": "never")",
                       backend.id(), *stale);
    }
  }
  return {};
}

}  // namespace tenon
