#include "catalog/backend_pool.hpp"

#include "base/error.hpp"
#include "bridge/local_backend.hpp"
#include "bridge/remote/remote_backend.hpp"
#include "services/services.hpp"

namespace tenon {
namespace {

std::string sharing_key(const ConfiguredPlugin& plugin) {
  const BackendSettings& settings = plugin.settings;
  WireWriter key;
  key.text(plugin.manifest().path.native()).options(plugin.open_options());
  key.put(plugin.compile_only).put(settings.enabled).text(settings.trust_sha256);
  key.put(settings.isolated).put(settings.isolated ? settings.timeout_ms : 0);
  return key.bytes();
}

/// The loader would silently give the plugin the library that is here already.
Refusal find_library_clash(const ConfiguredPlugin& plugin) {
  for (const Dependency& dependency : plugin.verdict.dependencies) {
    if (!dependency.bundled) continue;
    const std::string name = std::filesystem::path(dependency.path).filename();
    const std::string loaded = loaded_library_named(name);
    if (loaded.empty() || image_id(loaded) == dependency.image) continue;
    return formatted("it brings its own {}, and this process has already loaded another from {}{}",
                     printable(name), printable(loaded), isolation_hint(plugin.manifest().id));
  }
  return std::nullopt;
}

}  // namespace

std::optional<PooledBackend> BackendPool::find(const ConfiguredPlugin& plugin) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.empty() ? entries_.end() : entries_.find(sharing_key(plugin));
  if (found == entries_.end()) return std::nullopt;
  PooledBackend open = {found->second.backend.lock(), found->second.build_id};
  if (open.backend == nullptr) return std::nullopt;
  // A lost device is opened anew, but a worker that waits to restart will be back.
  const bool alive = plugin.settings.isolated ? !why_set_aside(plugin) : open.backend->usable();
  return alive ? std::optional(std::move(open)) : std::nullopt;
}

Refusal BackendPool::why_set_aside(const ConfiguredPlugin& plugin) const {
  const std::lock_guard lock(set_aside_->mutex);
  const auto found = set_aside_->reasons.find(&plugin.manifest());
  return found == set_aside_->reasons.end() ? Refusal() : found->second;
}

void BackendPool::review(ConfiguredPlugin& plugin) {
  if (!plugin.verdict.passed()) return;
  if (Refusal reason = why_set_aside(plugin)) {
    plugin.verdict = {BackendStatus::Crashed, std::move(*reason)};
  } else if (Refusal clash = plugin.settings.isolated ? Refusal() : find_library_clash(plugin)) {
    plugin.verdict = {BackendStatus::BadLibrary, std::move(*clash)};
  }
}

std::optional<PooledBackend> BackendPool::open(ConfiguredPlugin& plugin) {
  const std::lock_guard lock(mutex_);
  if (std::optional<PooledBackend> shared = find(plugin)) return shared;
  review(plugin);
  if (!plugin.verdict.passed()) return std::nullopt;
  const TraceScope trace(services_->tracer, "open backend", plugin.manifest().id);
  const auto backend =
      guarded([&] { return plugin.settings.isolated ? open_isolated(plugin) : open_here(plugin); });
  if (!backend) {
    plugin.verdict = {BackendStatus::BadLibrary, "it failed to open: " + backend.error().message};
    return std::nullopt;
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.backend.expired(); });
  entries_[sharing_key(plugin)] = {*backend, plugin.verdict.build_id};
  return PooledBackend{*backend, plugin.verdict.build_id};
}

Result<std::shared_ptr<Backend>> BackendPool::open_here(const ConfiguredPlugin& plugin) const {
  const Manifest& manifest = plugin.manifest();
  if (!stamp_of(manifest.library).same_contents(plugin.stamp)) {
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
       std::make_shared<OptionView>(plugin.open_options()), services_, plugin.compile_only});
}

Result<std::shared_ptr<Backend>> BackendPool::open_isolated(const ConfiguredPlugin& plugin) const {
  const Manifest& manifest = plugin.manifest();
  WorkerPlan plan = {manifest.id, manifest.path.parent_path(), manifest.library,   plugin.stamp,
                     {},          plugin.open_options(),       plugin.compile_only};
  for (const Dependency& dependency : plugin.verdict.dependencies) {
    if (dependency.bundled) plan.bundled.push_back(dependency.path);
  }
  const auto note = [record = set_aside_, key = &manifest](const std::string& reason) {
    const std::lock_guard lock(record->mutex);
    record->reasons[key] = reason;
  };
  return open_remote_backend(std::move(plan), {plugin.settings.timeout_ms, start_timeout_ms_, note},
                             services_);
}

}  // namespace tenon
