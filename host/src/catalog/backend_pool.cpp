#include "catalog/backend_pool.hpp"

#include "base/error.hpp"
#include "bridge/local_backend.hpp"
#include "bridge/remote/remote_backend.hpp"
#include "services/services.hpp"

namespace tenon {
namespace {

std::string sharing_key(const Applicant& applicant) {
  const BackendSettings& settings = applicant.settings;
  WireWriter key;
  key.text(applicant.manifest().path.native()).options(applicant.open_options());
  key.put(applicant.compile_only).put(settings.enabled).text(settings.trust_sha256);
  key.put(settings.isolated).put(settings.isolated ? settings.timeout_ms : 0);
  return key.bytes();
}

/// The loader would silently give the plugin the library that is here already.
Refusal find_library_clash(const Applicant& applicant) {
  for (const Dependency& dependency : applicant.verdict.dependencies) {
    if (!dependency.bundled) continue;
    const std::string name = std::filesystem::path(dependency.path).filename();
    const std::string loaded = loaded_library_named(name);
    if (loaded.empty() || image_id(loaded) == dependency.image) continue;
    return formatted("it brings its own {}, and this process has already loaded another from {}{}",
                     printable(name), printable(loaded), isolation_hint(applicant.manifest().id));
  }
  return std::nullopt;
}

}  // namespace

std::optional<OpenBackend> BackendPool::find(const Applicant& applicant) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.empty() ? entries_.end() : entries_.find(sharing_key(applicant));
  if (found == entries_.end()) return std::nullopt;
  OpenBackend open = {found->second.backend.lock(), found->second.build_id};
  if (open.backend == nullptr) return std::nullopt;
  // A lost device is opened anew, but a worker that waits to restart will be back.
  const bool alive =
      applicant.settings.isolated ? !why_set_aside(applicant) : open.backend->usable();
  return alive ? std::optional(std::move(open)) : std::nullopt;
}

Refusal BackendPool::why_set_aside(const Applicant& applicant) const {
  const std::lock_guard lock(set_aside_->mutex);
  const auto found = set_aside_->reasons.find(&applicant.manifest());
  return found == set_aside_->reasons.end() ? Refusal() : found->second;
}

void BackendPool::review(Applicant& applicant) {
  if (!applicant.verdict.passed()) return;
  if (Refusal reason = why_set_aside(applicant)) {
    applicant.verdict = {BackendStatus::Crashed, std::move(*reason)};
  } else if (Refusal clash =
                 applicant.settings.isolated ? Refusal() : find_library_clash(applicant)) {
    applicant.verdict = {BackendStatus::BadLibrary, std::move(*clash)};
  }
}

std::optional<OpenBackend> BackendPool::open(Applicant& applicant) {
  const std::lock_guard lock(mutex_);
  if (std::optional<OpenBackend> shared = find(applicant)) return shared;
  review(applicant);
  if (!applicant.verdict.passed()) return std::nullopt;
  const TraceScope trace(services_->tracer, "open backend", applicant.manifest().id);
  const auto backend = guarded([&] {
    return applicant.settings.isolated ? open_isolated(applicant) : open_here(applicant);
  });
  if (!backend) {
    applicant.verdict = {BackendStatus::BadLibrary,
                         "it failed to open: " + backend.error().message};
    return std::nullopt;
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.backend.expired(); });
  entries_[sharing_key(applicant)] = {*backend, applicant.verdict.build_id};
  return OpenBackend{*backend, applicant.verdict.build_id};
}

Result<std::shared_ptr<Backend>> BackendPool::open_here(const Applicant& applicant) const {
  const Manifest& manifest = applicant.manifest();
  if (!stamp_of(manifest.library).same_contents(applicant.stamp)) {
    return make_error(ErrorCode::Failed, "{} has changed since it was admitted",
                      printable(manifest.library.native()));
  }
  const Result<Library> library = Library::load(manifest.library);
  if (!library) {
    Error error = library.error();
    if (error.code == ErrorCode::Unsupported) error.message += isolation_hint(manifest.id);
    return error;
  }
  return open_local_backend(
      plugin_table_of(*library).get(),
      {manifest.id, manifest.path.parent_path(),
       std::make_shared<OptionView>(applicant.open_options()), services_, applicant.compile_only});
}

Result<std::shared_ptr<Backend>> BackendPool::open_isolated(const Applicant& applicant) const {
  const Manifest& manifest = applicant.manifest();
  WorkerPlan plan = {
      manifest.id, manifest.path.parent_path(), manifest.library,      applicant.stamp,
      {},          applicant.open_options(),    applicant.compile_only};
  for (const Dependency& dependency : applicant.verdict.dependencies) {
    if (dependency.bundled) plan.bundled.push_back(dependency.path);
  }
  const auto note = [record = set_aside_, key = &manifest](const std::string& reason) {
    const std::lock_guard lock(record->mutex);
    record->reasons[key] = reason;
  };
  return open_remote_backend(std::move(plan),
                             {applicant.settings.timeout_ms, start_timeout_ms_, note}, services_);
}

}  // namespace tenon
