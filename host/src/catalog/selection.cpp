#include "catalog/selection.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon {
namespace {

/// Whether a refusal is a fault, and not just the wrong machine or the operator's wish.
bool is_breakage(BackendStatus status) {
  return status != BackendStatus::Disabled && status != BackendStatus::UnmetRequirement &&
         status != BackendStatus::Unavailable;
}

/// One id's versions, tried best first.
struct Trial {
  Want want;
  std::span<const Candidate> untried;
  /// If `opened`, the last one serves.
  std::vector<Applicant> tried = {};
  std::optional<OpenBackend> opened = {};

  int64_t priority() const { return opened ? tried.back().manifest().priority : 0; }
};

class Selection {
 public:
  Selection(Stock& stock, const LineupRequest& request) : stock_(stock), request_(request) {
    lineup_.order = request.order ? *request.order : stock.config.order(request.scope);
    for (Want& want : wants_of(stock, lineup_.order, request.stored, false)) {
      const auto versions = stock.versions_of(want.id);
      trials_.push_back({std::move(want), versions});
    }
  }

  Result<Lineup> run() && {
    while (try_next_versions()) {
    }
    std::vector<const Trial*> served;
    for (const Trial& trial : trials_) {
      if (trial.opened) served.push_back(&trial);
      if (!trial.opened) note_absence(trial);
    }
    if (!faults_.empty()) return Error{ErrorCode::BackendUnavailable, join(faults_, "\n")};
    if (!lineup_.order.exclusive) {
      for (const Candidate& nameless : stock_.versions_of("")) {
        stock_.log.warning_once("a manifest was skipped: " + nameless.fault.value_or(""));
      }
    }
    std::ranges::stable_sort(served, [](const Trial* a, const Trial* b) {
      return serves_before(a->want, a->priority(), b->want, b->priority());
    });
    for (const Trial* trial : served) enlist(*trial);
    return std::move(lineup_);
  }

 private:
  /// One round: each id that has no backend yet tries its best remaining version.
  bool try_next_versions() {
    std::vector<Trial*> trying;
    std::vector<Applicant*> applicants;
    for (Trial& trial : trials_) {
      while (!trial.untried.empty() && !trial.want.allows(*trial.untried[0].manifest)) {
        trial.untried = trial.untried.subspan(1);
      }
      if (trial.opened || trial.untried.empty()) continue;
      trial.tried.push_back(stock_.applicant(trial.untried[0], request_));
      trial.untried = trial.untried.subspan(1);
      trial.opened = stock_.pool.find(trial.tried.back());
      if (trial.opened) continue;
      trying.push_back(&trial);
      applicants.push_back(&trial.tried.back());
    }
    if (trying.empty()) return false;
    stock_.admission.judge(applicants, Admission::Depth::Cached);
    for (Trial* trial : trying) {
      if (trial->tried.back().verdict.passed())
        trial->opened = stock_.pool.open(trial->tried.back());
    }
    return true;
  }

  void note_absence(const Trial& trial) {
    const Want& want = trial.want;
    std::vector<std::string> reasons;
    for (const Applicant& applicant : trial.tried) {
      const std::string& reason = applicant.verdict.reason;
      reasons.push_back(trial.tried.size() == 1 ? reason
                                                : label_of(applicant.manifest()) + ": " + reason);
    }
    const std::string why = reasons.empty() ? stock_.why_not_installed(want) : join(reasons, "; ");
    lineup_.absent.emplace_back(want.id, why);
    if (want.required) {
      faults_.push_back(formatted("backend {} is named in \"use\", but cannot serve: {}",
                                  in_quotes(want.text()), why));
    } else if (want.stored) {
      faults_.push_back(formatted("the program was compiled for backend {}, which cannot serve: {}",
                                  in_quotes(want.text()), why));
    } else if (want.role == Want::Role::Named) {
      stock_.log.warning_once(
          formatted("backend {} is preferred, but was skipped: {}", in_quotes(want.text()), why));
    } else {
      for (const Applicant& applicant : trial.tried) report_skipped(applicant, "");
    }
  }

  void report_skipped(const Applicant& applicant, const std::string& outcome,
                      bool warn = false) const {
    const std::string message = formatted("{} skipped: {}{}", label_of(applicant.manifest()),
                                          applicant.verdict.reason, outcome);
    if (warn || is_breakage(applicant.verdict.status)) {
      stock_.log.warning_once(message);
    } else {
      stock_.log.log(LogLevel::Debug, message);
    }
  }

  void enlist(const Trial& trial) {
    const Applicant& winner = trial.tried.back();
    for (const Applicant& loser : std::span(trial.tried).first(trial.tried.size() - 1)) {
      // Passing over another CPU's variant of the same version is routine.
      const bool downgrade = loser.verdict.status != BackendStatus::Disabled &&
                             loser.manifest().version != winner.manifest().version;
      report_skipped(loser, formatted("; {} serves instead", label_of(winner.manifest())),
                     downgrade);
    }
    Contender contender = {.manifest = winner.candidate->manifest,
                           .backend = trial.opened->backend,
                           .settings = winner.settings,
                           .options = winner.options,
                           .required = trial.want.required,
                           .placed_only = trial.want.role == Want::Role::PlacedOnly,
                           .build_id = trial.opened->build_id};
    if (trial.want.id == kFallbackId) lineup_.evaluator = contender;
    if (trial.want.role != Want::Role::Idle) lineup_.contenders.push_back(std::move(contender));
  }

  Stock& stock_;
  const LineupRequest& request_;
  std::vector<Trial> trials_;
  std::vector<std::string> faults_;
  Lineup lineup_;
};

}  // namespace

Result<Lineup> select_lineup(Stock& stock, const LineupRequest& request) {
  return guarded([&] { return Selection(stock, request).run(); });
}

}  // namespace tenon
