#include "plan/saved_reuse.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "plan/region_key.hpp"

namespace tenon {
namespace {

constexpr std::string_view kNeverCompile = R"(the config says "compile": "never")";

Refusal judge_origin(const OpenBackend& backend, const SavedBackend& saved) {
  if (saved.version != backend.manifest->version) {
    return formatted("made by version {}, not {}", printable(saved.version),
                     backend.manifest->version);
  }
  if (saved.fingerprint != backend.instance->traits().fingerprint) {
    return formatted("made for device {}, not {}", in_quotes(saved.fingerprint),
                     in_quotes(backend.instance->traits().fingerprint));
  }
  return {};
}

}  // namespace

Refusal judge_blob(const OpenBackend& backend, const SavedBackend& saved, const SavedBlob& blob) {
  if (!blob.section.intact()) return "damaged";
  if (backend.instance->traits().judges_blobs) return backend.instance->accepts_blob(blob.tag);
  return judge_origin(backend, saved);
}

Refusal judge_constants(const OpenBackend& backend, const SavedBackend& saved) {
  if (saved.constants.empty()) return {};
  if (Refusal refusal = judge_origin(backend, saved)) return refusal;
  if (saved.build_id != backend.build_id) return "made by another build of the plugin";
  return {};
}

bool forbids_packing(const OpenBackend& backend, const SavedBackend& saved) {
  // Another release or architecture has other builds of Tenon's own plugins, and a program must
  // still open there.
  const bool is_excused = saved.from_another_host && !backend.instance->traits().compiles;
  return backend.settings.never_compile && !is_excused;
}

OptionSet compile_options_of(const OpenBackend& backend) {
  OptionSet options = backend.options;
  std::erase_if(options, [](const auto& option) { return option.stage != OptionStage::Compile; });
  return options;
}

void SavedReuse::offer(std::shared_ptr<const SavedBackend> saved) {
  for (const EffectiveOption& now : compile_options_of(backend_)) {
    const auto then = std::ranges::find(saved->compile_options, now.key, &EffectiveOption::key);
    // A later version of the plugin may have added the option, and its default changes nothing.
    if (then == saved->compile_options.end() ? now.source != "default" : then->value != now.value)
      return;
  }
  const std::lock_guard lock(mutex_);
  saved_ = std::move(saved);
}

std::shared_ptr<const SavedBackend> SavedReuse::current() {
  const std::lock_guard lock(mutex_);
  return saved_;
}

std::optional<Blob> SavedReuse::find_blob(const TenonGraph& region) {
  const bool never = backend_.settings.never_compile;
  std::string lack = "there is no stored blob for this region";
  if (const auto saved = current()) {
    const auto found =
        saved->blobs.find(region_key(region, backend_.instance->traits().dynamic_shapes));
    if (found != saved->blobs.end()) {
      const Refusal refusal = judge_blob(backend_, *saved, found->second);
      if (!refusal) return Blob{found->second.section.bytes, found->second.tag};
      lack = formatted("the stored blob cannot be used ({})", *refusal);
      *rebuilt_ = true;
      if (!never) services_->log.notice(formatted("{}: {}; compiling again", backend_.id(), lack));
    }
  }
  if (never) raise(ErrorCode::Unsupported, "{}, and {}", lack, kNeverCompile);
  return std::nullopt;
}

void SavedReuse::offer_constants(InitRequest& request) {
  const std::shared_ptr<const SavedBackend> saved = current();
  if (!saved || saved->constants.empty()) return;
  const bool never = forbids_packing(backend_, *saved);
  if (const Refusal refusal = judge_constants(backend_, *saved)) {
    *rebuilt_ = true;
    if (!never) return;
    raise(ErrorCode::Unsupported, "its packed constants were {}, and {}", *refusal, kNeverCompile);
  }
  request.find_saved = [saved, rebuilt = rebuilt_, services = services_,
                        never](const Digest& key) -> std::optional<SharedBytes> {
    const auto found = saved->constants.find(key);
    if (found == saved->constants.end()) return {};
    if (found->second.intact()) return found->second.bytes;
    if (never)
      raise(ErrorCode::InvalidModel, "a packed constant is damaged, and {}", kNeverCompile);
    *rebuilt = true;
    services->log.warning_once(saved->id + ": a stored packed constant is damaged; packing again");
    return {};
  };
}

}  // namespace tenon
