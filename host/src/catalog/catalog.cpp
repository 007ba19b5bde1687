#include "catalog/catalog.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "catalog/selection.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

BackendInfo info_of(const ConfiguredPlugin& plugin) {
  const Manifest& manifest = plugin.manifest();
  const Verdict& verdict = plugin.verdict;
  BackendInfo info = {manifest.id,      manifest.version, manifest.path,        manifest.priority,
                      verdict.status,   verdict.reason,   manifest.description, verdict.device,
                      manifest.options, manifest.notes};
  if (!verdict.note.empty()) info.notes.push_back(verdict.note);
  if (verdict.passed() && !plugin.settings.probe_opens) {
    info.notes.emplace_back(R"("probe" is "is_available", so its device was not opened)");
  }
  return info;
}

/// One id's rows of a listing.
struct ListedBackend {
  WantedBackend wanted;
  std::vector<BackendInfo> rows = {};
  /// Of the version that would serve.
  std::optional<int64_t> priority = {};

  /// Versions come best first, and the first that passes and matches the pin shadows the rest.
  void add(const ConfiguredPlugin& plugin) {
    BackendInfo info = info_of(plugin);
    if (info.status == BackendStatus::Available && !wanted.allows(plugin.manifest())) {
      info.status = BackendStatus::Shadowed;
      info.reason = formatted("the pin {} excludes it", wanted.text());
    } else if (info.status == BackendStatus::Available && priority) {
      info.status = BackendStatus::Shadowed;
      info.reason = formatted("{} {} comes first: {}", wanted.id, rows[0].version,
                              printable(rows[0].manifest.native()));
    }
    if (info.status != BackendStatus::Available) {
      rows.push_back(std::move(info));
      return;
    }
    if (wanted.role == WantedBackend::Role::Unused) {
      info.notes.emplace_back(R"("use" or "fallback" leaves it out, so it is offered no node)");
    }
    if (plugin.verdict.only_when_named && wanted.role == WantedBackend::Role::ByPriority) {
      info.notes.emplace_back(kOnlyWhenNamed);
      wanted.role = WantedBackend::Role::Standby;
    }
    priority = info.priority;
    rows.insert(rows.begin(), std::move(info));
  }
};

class ScannedCatalog final : public Catalog {
 public:
  ScannedCatalog(const HostOptions& options, const Config& config,
                 std::shared_ptr<Services> services)
      : services_(std::move(services)),
        installed_{config, scan_plugin_folders(options, config.settings(), services_->log),
                   Admission(config.settings()), BackendPool(services_, config.settings()),
                   services_->log} {
    for (const ScannedPlugin& scanned : installed_.scanned) {
      if (!scanned.fault) manifests_.push_back(scanned.manifest);
    }
  }

  const Config& config() const override { return installed_.config; }
  std::span<const ManifestPtr> manifests() const override { return manifests_; }

  std::vector<BackendInfo> list(bool fresh) override {
    const std::vector<ConfiguredPlugin> plugins =
        judge(installed_.scanned, fresh ? Admission::Depth::Fresh : Admission::Depth::Cached);
    std::vector<ListedBackend> listed;
    for (WantedBackend& wanted :
         wanted_backends(installed_, installed_.config.order({}), {}, Reach::Everything)) {
      listed.push_back({std::move(wanted)});
    }
    listed.push_back({{"", WantedBackend::Role::Unused}});  // the manifests that gave no id
    for (const ConfiguredPlugin& plugin : plugins) {
      const auto id_of = [](const ListedBackend& one) -> const std::string& {
        return one.wanted.id;
      };
      std::ranges::find(listed, plugin.manifest().id, id_of)->add(plugin);
    }
    std::ranges::stable_sort(listed, [](const ListedBackend& a, const ListedBackend& b) {
      if (!a.priority || !b.priority) return a.priority.has_value();
      return serves_before(a.wanted, *a.priority, b.wanted, *b.priority);
    });
    std::vector<BackendInfo> rows;
    for (const ListedBackend& backend : listed) {
      rows.insert(rows.end(), backend.rows.begin(), backend.rows.end());
    }
    return rows;
  }

  Refusal why_unavailable(const BackendRef& backend) override {
    const WantedBackend wanted = {backend.id, WantedBackend::Role::Named, {backend.pin}};
    std::vector<std::string> reasons;
    for (const ScannedPlugin& scanned : installed_.versions_of(backend.id)) {
      if (!wanted.allows(*scanned.manifest)) continue;
      const Verdict verdict = judge({&scanned, 1}, Admission::Depth::Cached)[0].verdict;
      if (verdict.passed()) return std::nullopt;
      reasons.push_back(formatted("{}: {}", label_of(*scanned.manifest), verdict.reason));
    }
    return reasons.empty() ? installed_.why_not_installed(wanted) : join(reasons, "; ");
  }

  Result<MethodBackends> open_backends(const BackendRequest& request) override {
    const TraceScope trace(services_->tracer, "admit backends");
    return guarded([&]() -> Result<MethodBackends> {
      Config::check_options(request.options, manifests_, services_->log).get();
      return select_backends(installed_, request);
    });
  }

 private:
  std::vector<ConfiguredPlugin> judge(std::span<const ScannedPlugin> scanned,
                                      Admission::Depth depth) {
    std::vector<ConfiguredPlugin> plugins;
    std::vector<ConfiguredPlugin*> pointers;
    plugins.reserve(scanned.size());
    for (const ScannedPlugin& each : scanned) {
      pointers.push_back(&plugins.emplace_back(installed_.configure(each, {})));
    }
    installed_.admission.judge(pointers, depth);
    for (ConfiguredPlugin& plugin : plugins) installed_.pool.review(plugin);
    return plugins;
  }

  std::shared_ptr<Services> services_;
  InstalledPlugins installed_;
  std::vector<ManifestPtr> manifests_;
};

}  // namespace

Result<std::shared_ptr<Catalog>> Catalog::open(const HostOptions& options,
                                               std::shared_ptr<Services> services) {
  return guarded([&]() -> Result<std::shared_ptr<Catalog>> {
    HostOptions effective = options;
    if (effective.config_file.empty()) effective.config_file = environment_variable("TENON_CONFIG");
    const Config config = Config::read(effective).get();
    const Logger& log = services->log;
    auto catalog = std::make_shared<ScannedCatalog>(effective, config, std::move(services));
    config.check(catalog->manifests(), log).get();
    return catalog;
  });
}

}  // namespace tenon
