#include "catalog/selection.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon {
namespace {

/// Whether a refusal is a fault, and not just the wrong machine or the operator's wish.
bool is_fault(BackendStatus status) {
  return status != BackendStatus::Disabled && status != BackendStatus::UnmetRequirement &&
         status != BackendStatus::Unavailable;
}

/// One id's versions, tried best first.
struct VersionSearch {
  WantedBackend wanted;
  std::span<const ScannedPlugin> untried;
  /// If `opened`, the last one serves.
  std::vector<ConfiguredPlugin> tried = {};
  std::optional<PooledBackend> opened = {};

  int64_t priority() const { return opened ? tried.back().manifest().priority : 0; }
};

class Selection {
 public:
  Selection(InstalledPlugins& installed, const BackendRequest& request)
      : installed_(installed), request_(request) {
    backends_.order = request.order ? *request.order : installed.config.order(request.scope);
    for (WantedBackend& wanted :
         wanted_backends(installed, backends_.order, request.stored,
                         request.standby ? Reach::WithStandby : Reach::Usual)) {
      const auto versions = installed.versions_of(wanted.id);
      searches_.push_back({std::move(wanted), versions});
    }
  }

  MethodBackends run() && {
    while (try_next_versions()) {
    }
    std::vector<const VersionSearch*> served;
    for (VersionSearch& search : searches_) {
      if (search.opened && search.opened->backend->traits().only_when_named) demote(search);
      if (search.opened) served.push_back(&search);
      if (!search.opened) note_absence(search);
    }
    if (!faults_.empty()) raise(ErrorCode::BackendUnavailable, "{}", join(faults_, "\n"));
    if (!backends_.order.exclusive) {
      for (const ScannedPlugin& without_id : installed_.versions_of("")) {
        installed_.log.warning_once("a manifest was skipped: " + without_id.fault.value_or(""));
      }
    }
    std::ranges::stable_sort(served, [](const VersionSearch* a, const VersionSearch* b) {
      return serves_before(a->wanted, a->priority(), b->wanted, b->priority());
    });
    for (const VersionSearch* search : served) add_backend(*search);
    return std::move(backends_);
  }

 private:
  /// One round: each id that has no backend yet tries its best remaining version.
  bool try_next_versions() {
    std::vector<VersionSearch*> trying;
    std::vector<ConfiguredPlugin*> plugins;
    for (VersionSearch& search : searches_) {
      while (!search.untried.empty() && !search.wanted.allows(*search.untried[0].manifest)) {
        search.untried = search.untried.subspan(1);
      }
      if (search.opened || search.untried.empty()) continue;
      search.tried.push_back(installed_.configure(search.untried[0], request_));
      search.untried = search.untried.subspan(1);
      search.opened = installed_.pool.find(search.tried.back(),
                                           !search.wanted.required && !search.wanted.stored);
      if (search.opened) continue;
      trying.push_back(&search);
      plugins.push_back(&search.tried.back());
    }
    if (trying.empty()) return false;
    installed_.admission.judge(plugins, Admission::Depth::Cached);
    for (VersionSearch* search : trying) {
      const Verdict& verdict = search->tried.back().verdict;
      if (verdict.passed() && verdict.only_when_named) demote(*search);
      if (verdict.passed()) search->opened = installed_.pool.open(search->tried.back());
    }
    return true;
  }

  /// Takes away what a backend's priority alone would give it.
  void demote(VersionSearch& search) const {
    WantedBackend& wanted = search.wanted;
    if (wanted.role != WantedBackend::Role::ByPriority) return;
    const auto names_it = [&](const PlaceRule& rule) { return rule.backend.id == wanted.id; };
    if (std::ranges::any_of(backends_.order.place, names_it)) {
      wanted.role = WantedBackend::Role::PlacedOnly;
      return;
    }
    search.tried.back().verdict = {BackendStatus::Disabled, std::string(kOnlyWhenNamed)};
    search.opened.reset();
    search.untried = {};
  }

  void note_absence(const VersionSearch& search) {
    const WantedBackend& wanted = search.wanted;
    std::vector<std::string> reasons;
    for (const ConfiguredPlugin& plugin : search.tried) {
      const std::string& reason = plugin.verdict.reason;
      reasons.push_back(search.tried.size() == 1 ? reason
                                                 : label_of(plugin.manifest()) + ": " + reason);
    }
    const std::string why =
        reasons.empty() ? installed_.why_not_installed(wanted) : join(reasons, "; ");
    backends_.absent.emplace_back(wanted.id, why);
    if (wanted.required) {
      faults_.push_back(formatted("backend {} is named in \"use\", but cannot serve: {}",
                                  in_quotes(wanted.text()), why));
    } else if (wanted.stored) {
      faults_.push_back(formatted("the program was compiled for backend {}, which cannot serve: {}",
                                  in_quotes(wanted.text()), why));
    } else if (wanted.role == WantedBackend::Role::Named) {
      installed_.log.warning_once(
          formatted("backend {} is preferred, but was skipped: {}", in_quotes(wanted.text()), why));
    } else {
      for (const ConfiguredPlugin& plugin : search.tried) report_skipped(plugin, "");
    }
  }

  void report_skipped(const ConfiguredPlugin& plugin, const std::string& outcome,
                      bool warn = false) const {
    const std::string message =
        formatted("{} skipped: {}{}", label_of(plugin.manifest()), plugin.verdict.reason, outcome);
    if (warn || is_fault(plugin.verdict.status)) {
      installed_.log.warning_once(message);
    } else {
      installed_.log.log(LogLevel::Debug, message);
    }
  }

  void add_backend(const VersionSearch& search) {
    const ConfiguredPlugin& serving = search.tried.back();
    for (const ConfiguredPlugin& skipped : std::span(search.tried).first(search.tried.size() - 1)) {
      // Skipping a variant of the same version that is built for another CPU earns no warning.
      const bool downgrade = skipped.verdict.status != BackendStatus::Disabled &&
                             skipped.manifest().version != serving.manifest().version;
      report_skipped(skipped, formatted("; {} serves instead", label_of(serving.manifest())),
                     downgrade);
    }
    OpenBackend backend = {.manifest = serving.scanned->manifest,
                           .instance = search.opened->backend,
                           .settings = serving.settings,
                           .options = serving.options,
                           .required = search.wanted.required,
                           .placed_only = search.wanted.role == WantedBackend::Role::PlacedOnly,
                           .build_id = search.opened->build_id};
    if (search.wanted.id == kFallbackId) backends_.evaluator = backend;
    if (search.wanted.role != WantedBackend::Role::Unused)
      backends_.list.push_back(std::move(backend));
  }

  InstalledPlugins& installed_;
  const BackendRequest& request_;
  std::vector<VersionSearch> searches_;
  std::vector<std::string> faults_;
  MethodBackends backends_;
};

}  // namespace

MethodBackends select_backends(InstalledPlugins& installed, const BackendRequest& request) {
  return Selection(installed, request).run();
}

}  // namespace tenon
