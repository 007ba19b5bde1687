#include "catalog/backend_pool.hpp"

#include "base/error.hpp"
#include "bridge/local_backend.hpp"
#include "bridge/remote/remote_backend.hpp"
#include "catalog/library_clash.hpp"
#include "services/services.hpp"

namespace tenon {
namespace {

std::string sharing_key(const ConfiguredPlugin& plugin) {
  const BackendSettings& settings = plugin.settings;
  WireWriter key;
  key.text(plugin.manifest().path.native()).options(plugin.open_options());
  key.put(plugin.compile_only).put(settings.enabled).text(settings.trust_sha256);
  key.put(settings.isolated).put(settings.isolated ? settings.timeout_ms : 0);
  key.put(settings.isolated ? settings.retry_ms : 0);
  return key.bytes();
}

}  // namespace

std::optional<PooledBackend> BackendPool::find(const ConfiguredPlugin& plugin, bool can_wait) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.empty() ? entries_.end() : entries_.find(sharing_key(plugin));
  if (found == entries_.end()) return std::nullopt;
  PooledBackend open = {found->second.backend.lock(), found->second.build_id};
  if (open.backend == nullptr) return std::nullopt;
  // A trial opens the library again, unless the open backend is all that is left of it.
  if (plugin.trial_timeout_ms > 0 &&
      stamp_of(plugin.manifest().library).same_contents(found->second.stamp)) {
    return std::nullopt;
  }
  // A lost device is opened anew, but a worker restarts by itself.
  if (!plugin.settings.isolated && !open.backend->usable()) return std::nullopt;
  if (const Refusal reason = plugin.settings.isolated ? why_set_aside(plugin) : Refusal()) {
    if (!can_wait) return std::nullopt;
    services_->log.warning_once(formatted("{}: {}", plugin.manifest().id, *reason));
  }
  return open;
}

Refusal BackendPool::why_set_aside(const ConfiguredPlugin& plugin) const {
  const std::lock_guard lock(set_aside_->mutex);
  const auto found = set_aside_->backends.find(&plugin.manifest());
  if (found == set_aside_->backends.end()) return std::nullopt;
  const auto& [reason, until_ns] = found->second;
  return now_ns() < until_ns ? reason : Refusal();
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
  const bool on_trial = plugin.trial_timeout_ms > 0;
  const auto backend = guarded([&]() -> Result<std::shared_ptr<Backend>> {
    return plugin.settings.isolated || on_trial ? open_isolated(plugin) : open_here(plugin);
  });
  if (!backend) {
    plugin.verdict = {BackendStatus::BadLibrary, "it failed to open: " + backend.error().message};
    return std::nullopt;
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.backend.expired(); });
  if (!on_trial) entries_[sharing_key(plugin)] = {*backend, plugin.verdict.build_id, plugin.stamp};
  return PooledBackend{*backend, plugin.verdict.build_id};
}

std::shared_ptr<Backend> BackendPool::open_here(const ConfiguredPlugin& plugin) const {
  const Manifest& manifest = plugin.manifest();
  if (!stamp_of(manifest.library).same_contents(plugin.stamp)) {
    raise(ErrorCode::Failed, "{} has changed since it was admitted",
          printable(manifest.library.native()));
  }
  const Result<Library> library = Library::load(manifest.library);
  if (!library) {
    Error error = library.error();
    if (error.code == ErrorCode::Unsupported) error.message += isolation_hint(manifest.id);
    throw Exception(error);
  }
  return open_local_backend(
             plugin_table_of(*library).get(),
             {manifest.id, manifest.path.parent_path(),
              std::make_shared<OptionView>(plugin.open_options()), services_, plugin.compile_only})
      .get();
}

std::shared_ptr<Backend> BackendPool::open_isolated(const ConfiguredPlugin& plugin) const {
  const Manifest& manifest = plugin.manifest();
  WorkerPlan plan = {manifest.id, manifest.path.parent_path(), manifest.library,   plugin.stamp,
                     {},          plugin.open_options(),       plugin.compile_only};
  for (const Dependency& dependency : plugin.verdict.dependencies) {
    if (dependency.bundled) plan.bundled.push_back(dependency.path);
  }
  const BackendSettings& settings = plugin.settings;
  const int64_t timeout_ms =
      settings.timeout_ms > 0 ? settings.timeout_ms : plugin.trial_timeout_ms;
  // A limit that was meant for one run is too short for loading a driver.
  const bool start_is_limited = settings.probe_opens || timeout_ms > 0;
  const auto note = [record = set_aside_, key = &manifest](const std::string& reason,
                                                           int64_t until_ns) {
    const std::lock_guard lock(record->mutex);
    record->backends[key] = {reason, until_ns};
  };
  return open_remote_backend(
      std::move(plan),
      {.timeout_ms = timeout_ms,
       .start_timeout_ms = start_is_limited ? std::max(timeout_ms, probe_timeout_ms_) : 0,
       .retry_ms = settings.retry_ms,
       .on_set_aside = note,
       .on_trial = plugin.trial_timeout_ms > 0},
      services_);
}

}  // namespace tenon
