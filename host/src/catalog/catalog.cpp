#include "catalog/catalog.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "catalog/selection.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

BackendInfo info_of(const Applicant& applicant) {
  const Manifest& manifest = applicant.manifest();
  const Verdict& verdict = applicant.verdict;
  BackendInfo info = {manifest.id,      manifest.version, manifest.path,        manifest.priority,
                      verdict.status,   verdict.reason,   manifest.description, verdict.device,
                      manifest.options, manifest.notes};
  if (!verdict.note.empty()) info.notes.push_back(verdict.note);
  return info;
}

/// One id's rows of a listing.
struct ListedBackend {
  Want want;
  std::vector<BackendInfo> rows = {};
  /// Of the version that would serve.
  std::optional<int64_t> priority = {};

  /// Versions come best first, and the first that passes and matches the pin shadows the rest.
  void add(const Applicant& applicant) {
    BackendInfo info = info_of(applicant);
    if (info.status == BackendStatus::Available && !want.allows(applicant.manifest())) {
      info.status = BackendStatus::Shadowed;
      info.reason = formatted("the pin {} excludes it", want.text());
    } else if (info.status == BackendStatus::Available && priority) {
      info.status = BackendStatus::Shadowed;
      info.reason = formatted("{} {} comes first: {}", want.id, rows[0].version,
                              printable(rows[0].manifest.native()));
    }
    if (info.status != BackendStatus::Available) {
      rows.push_back(std::move(info));
      return;
    }
    if (want.role == Want::Role::Idle) {
      info.notes.emplace_back(R"("use" or "fallback" leaves it out, so it is offered no node)");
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
        stock_{config, scan_plugin_folders(options, config.settings(), services_->log),
               Admission(config.settings()), BackendPool(services_, config.settings()),
               services_->log} {
    for (const Candidate& candidate : stock_.candidates) {
      if (!candidate.fault) manifests_.push_back(candidate.manifest);
    }
  }

  const Config& config() const override { return stock_.config; }
  std::span<const ManifestPtr> manifests() const override { return manifests_; }

  std::vector<BackendInfo> list(bool fresh) override {
    const std::vector<Applicant> applicants =
        judge(stock_.candidates, fresh ? Admission::Depth::Fresh : Admission::Depth::Cached);
    std::vector<ListedBackend> listed;
    for (Want& want : wants_of(stock_, stock_.config.order({}), {}, true)) {
      listed.push_back({std::move(want)});
    }
    listed.push_back({{"", Want::Role::Idle}});  // the manifests that gave no id
    for (const Applicant& applicant : applicants) {
      const auto id_of = [](const ListedBackend& one) -> const std::string& { return one.want.id; };
      std::ranges::find(listed, applicant.manifest().id, id_of)->add(applicant);
    }
    std::ranges::stable_sort(listed, [](const ListedBackend& a, const ListedBackend& b) {
      if (!a.priority || !b.priority) return a.priority.has_value();
      return serves_before(a.want, *a.priority, b.want, *b.priority);
    });
    std::vector<BackendInfo> rows;
    for (const ListedBackend& backend : listed) {
      rows.insert(rows.end(), backend.rows.begin(), backend.rows.end());
    }
    return rows;
  }

  Refusal why_unavailable(const BackendRef& backend) override {
    const Want want = {backend.id, Want::Role::Named, {backend.pin}};
    std::vector<std::string> reasons;
    for (const Candidate& candidate : stock_.versions_of(backend.id)) {
      if (!want.allows(*candidate.manifest)) continue;
      const Verdict verdict = judge({&candidate, 1}, Admission::Depth::Cached)[0].verdict;
      if (verdict.passed()) return std::nullopt;
      reasons.push_back(formatted("{}: {}", label_of(*candidate.manifest), verdict.reason));
    }
    return reasons.empty() ? stock_.why_not_installed(want) : join(reasons, "; ");
  }

  Result<Lineup> lineup(const LineupRequest& request) override {
    const TraceScope trace(services_->tracer, "admit backends");
    TENON_TRY(Config::check_options(request.options, manifests_, services_->log));
    return select_lineup(stock_, request);
  }

 private:
  std::vector<Applicant> judge(std::span<const Candidate> candidates, Admission::Depth depth) {
    std::vector<Applicant> applicants;
    std::vector<Applicant*> pointers;
    applicants.reserve(candidates.size());
    for (const Candidate& candidate : candidates) {
      pointers.push_back(&applicants.emplace_back(stock_.applicant(candidate, {})));
    }
    stock_.admission.judge(pointers, depth);
    for (Applicant& applicant : applicants) stock_.pool.review(applicant);
    return applicants;
  }

  std::shared_ptr<Services> services_;
  Stock stock_;
  std::vector<ManifestPtr> manifests_;
};

}  // namespace

Result<std::shared_ptr<Catalog>> Catalog::open(const HostOptions& options,
                                               std::shared_ptr<Services> services) {
  return guarded([&]() -> Result<std::shared_ptr<Catalog>> {
    HostOptions effective = options;
    if (effective.config_file.empty()) effective.config_file = environment_variable("TENON_CONFIG");
    const Result<Config> config = Config::read(effective);
    TENON_TRY(config);
    const Logger& log = services->log;
    auto catalog = std::make_shared<ScannedCatalog>(effective, *config, std::move(services));
    TENON_TRY(config->check(catalog->manifests(), log));
    return catalog;
  });
}

}  // namespace tenon
