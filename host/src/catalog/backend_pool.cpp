#include "catalog/backend_pool.hpp"

#include "base/error.hpp"
#include "bridge/local_backend.hpp"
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

Result<TenonPluginApi> load_into_host(const Applicant& applicant) {
  const Manifest& manifest = applicant.manifest();
  Result<Library> library = Library::load(manifest.library);
  if (!library) {
    Error error = library.error();
    if (error.code == ErrorCode::Unsupported) error.message += isolation_hint(manifest.id);
    return error;
  }
  return plugin_table_of(*library);
}

}  // namespace

std::optional<OpenBackend> BackendPool::find(const Applicant& applicant) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.empty() ? entries_.end() : entries_.find(sharing_key(applicant));
  if (found == entries_.end()) return std::nullopt;
  OpenBackend open = {found->second.backend.lock(), found->second.build_id};
  if (open.backend == nullptr || !open.backend->usable()) return std::nullopt;
  return open;
}

void BackendPool::review(Applicant& applicant) {
  if (!applicant.verdict.passed() || applicant.settings.isolated) return;
  if (Refusal clash = find_library_clash(applicant)) {
    applicant.verdict = {BackendStatus::BadLibrary, std::move(*clash)};
  }
}

std::optional<OpenBackend> BackendPool::open(Applicant& applicant) {
  const std::lock_guard lock(mutex_);
  if (std::optional<OpenBackend> shared = find(applicant)) return shared;
  review(applicant);
  if (!applicant.verdict.passed()) return std::nullopt;
  const auto backend = guarded([&] { return load_and_open(applicant); });
  if (!backend) {
    applicant.verdict = {BackendStatus::BadLibrary, backend.error().message};
    return std::nullopt;
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.backend.expired(); });
  entries_[sharing_key(applicant)] = {*backend, applicant.verdict.build_id};
  return OpenBackend{*backend, applicant.verdict.build_id};
}

Result<std::shared_ptr<Backend>> BackendPool::load_and_open(Applicant& applicant) {
  const Manifest& manifest = applicant.manifest();
  const TraceScope trace(services_->tracer, "open backend", manifest.id);
  if (!stamp_of(manifest.library).same_contents(applicant.stamp)) {
    return make_error(ErrorCode::Failed, "{} was replaced while it was being admitted",
                      printable(manifest.library.filename().native()));
  }
  const OpenRequest request = {manifest.id, manifest.path.parent_path(),
                               std::make_shared<OptionView>(applicant.open_options()), services_,
                               applicant.compile_only};
  const Result<TenonPluginApi> api = load_into_host(applicant);
  TENON_TRY(api);
  auto backend = open_local_backend(*api, request);
  if (!backend) return at_place("it failed to open", backend.error());
  return backend;
}

}  // namespace tenon
