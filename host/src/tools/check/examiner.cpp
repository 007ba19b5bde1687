// The child's side: loads the plugin and goes through the checks that are not settled yet.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "bridge/remote/probe_protocol.hpp"
#include "platform/process.hpp"
#include "runtime/inspection.hpp"
#include "tools/check/contract.hpp"
#include "tools/check/motif_check.hpp"
#include "tools/check/protocol.hpp"
#include "tools/verify.hpp"

namespace tenon::check {
namespace {

void drop_log(LogLevel /*level*/, std::string_view /*message*/) {}

Host open_quiet_host(const CheckSettings& settings, const Manifest& manifest) {
  HostOptions options = host_options_for(settings, manifest);
  options.log = drop_log;
  return Host::open(options).get();
}

class Examiner {
 public:
  Examiner(const Channel& parent, Assignment assignment)
      : parent_(parent),
        assignment_(std::move(assignment)),
        manifest_(std::make_shared<Manifest>(read_manifest(settings().manifest).manifest)),
        host_(open_quiet_host(settings(), *manifest_)) {}

  void run() {
    if (outcome_of("open") == Outcome::Failed || !open()) return;
    check_supplied_cases();
    for (const Motif& motif : motifs()) {
      attempt(name_of(motif), [&] { return check_motif(motif); });
    }
    check_contract();
  }

 private:
  // What a check that did not fail comes to.
  struct Remark {
    std::string detail;
    Outcome outcome = Outcome::Passed;
    std::vector<std::string> untested = {};
  };

  static Remark skipped(std::string why) { return {std::move(why), Outcome::Skipped}; }
  const CheckSettings& settings() const { return assignment_.settings; }
  void send(const WireWriter& message) const { parent_.send(message.bytes()).get(); }

  std::optional<Outcome> outcome_of(std::string_view name) const {
    const auto found = assignment_.finished.find(name);
    return found == assignment_.finished.end() ? std::nullopt : std::optional(found->second);
  }

  void conclude(const std::string& name, const Remark& remark) {
    assignment_.finished.emplace(name, remark.outcome);
    WireWriter out;
    out.put(Note::Result).text(name).put(remark.outcome).text(remark.detail);
    out.put(remark.untested.size());
    for (const std::string& line : remark.untested) out.text(line);
    send(out);
  }

  // Does the check even if it is settled.
  bool perform(const std::string& name, const std::function<Remark()>& check) {
    send(WireWriter().put(Note::Begin).text(name));
    const auto remark = guarded([&]() -> Result<Remark> { return check(); });
    conclude(name, remark ? *remark : Remark{remark.error().message, Outcome::Failed});
    return remark.ok();
  }

  void attempt(const std::string& name, const std::function<Remark()>& check) {
    if (!outcome_of(name)) perform(name, check);
  }

  void announce(const Sample* sample, bool can_shrink = false) const {
    WireWriter origin;
    if (sample != nullptr && sample->is_generated && can_shrink) {
      const std::vector<Choice>& choices = sample->origin.choices;
      origin.put(sample->origin.dtype).put(sample->origin.data_seed);
      origin.list(choices.data(), choices.size()).put(!sample->siblings.empty());
    }
    WireWriter out;
    out.put(Note::Case).text(sample == nullptr ? "" : sample->summary()).text(origin.bytes());
    const auto files = sample == nullptr ? std::map<std::string, std::string>() : sample->files();
    out.put(files.size());
    for (const auto& [name, bytes] : files) out.text(name).text(bytes);
    send(out);
  }

  // A wildcard comes after its operators, whose outcomes it sums up.
  std::vector<Motif> motifs() const {
    std::vector<Motif> all;
    for (size_t i = 0; i < matcher_->patterns.patterns().size(); ++i) {
      if (const Pattern& pattern = pattern_of({i}); pattern.is_wildcard()) {
        for (OperatorName& name : operators_fitting(pattern.terms[0].operators[0])) {
          all.push_back({i, std::move(name)});
        }
      }
      all.push_back({i});
    }
    return all;
  }

  const Pattern& pattern_of(const Motif& motif) const {
    return matcher_->patterns.patterns()[motif.pattern];
  }

  std::string name_of(const Motif& motif) const {
    if (!motif.only) return "pattern " + printable(pattern_of(motif).spec.name);
    const OperatorName& name = *motif.only;
    return formatted("operator {}{}{}", name.domain, name.domain.empty() ? "" : "::", name.op);
  }

  // Those that passed, and whose cases can be drawn again.
  std::vector<Motif> sound_motifs() const {
    std::vector<Motif> passed = motifs();
    std::erase_if(passed, [&](const Motif& motif) {
      return (pattern_of(motif).is_wildcard() && !motif.only) ||
             outcome_of(name_of(motif)) != Outcome::Passed;
    });
    return passed;
  }

  bool open() {
    return perform("open", [&]() -> Remark {
      const Library library = Library::load(manifest_->library).get();
      subject_ = {manifest_, plugin_table_of(library).get(),
                  catalog_of(host_)->config().options(*manifest_, {}, {}, log_of(host_)),
                  std::make_shared<Services>(drop_log)};
      subject_.services->threads.set_total(host_.threads());
      rig_.emplace(subject_);
      matcher_ = rig_->matcher();
      std::set<std::string> names;
      for (const Pattern& pattern : matcher_->patterns.patterns()) {
        if (names.insert(pattern.spec.name).second) continue;
        raise(ErrorCode::Failed, "two patterns are named {}", in_quotes(pattern.spec.name));
      }
      if (names.empty()) raise(ErrorCode::Failed, "it registers no pattern");
      return {counted(names.size(), "pattern")};
    });
  }

  void check_supplied_cases() {
    for (const std::string& given : settings().case_folders) {
      for (const std::filesystem::path& folder : find_cases(given).get()) {
        const std::string name = "case " + printable(folder.native());
        // One that passed runs again, for the samples that it yields.
        if (outcome_of(name) != Outcome::Failed) perform(name, [&] { return check_case(folder); });
      }
    }
  }

  Remark check_case(const std::filesystem::path& folder) {
    const CaseResult result = verify_case(host_, folder, {}).get();
    if (!result.reason.empty()) raise(ErrorCode::Failed, "{}", result.reason);
    std::vector<Sample> regions = samples_of_case(host_, folder);
    if (regions.empty()) raise(ErrorCode::Failed, "{} takes none of its nodes", manifest_->id);
    for (Sample& sample : regions) {
      const Examination examination = this->examination();
      const Findings findings = examine(examination, sample).findings;
      if (findings.trespass && examination.on_trespass) examination.on_trespass(*findings.trespass);
      if (findings.wrong_answer) raise(ErrorCode::Failed, "{}", *findings.wrong_answer);
      for (const Match& match : sample.matches) ++supplied_matches_[match.pattern_index];
      supplied_.push_back(std::move(sample));
    }
    return {counted(regions.size(), "region")};
  }

  Examination examination() {
    Examination made = {host_, *rig_, [this](const Sample* sample) { announce(sample, true); }, {}};
    if (!outcome_of("bounds")) {
      made.on_trespass = [this](const std::string& what) {
        conclude("bounds", {what, Outcome::Failed});
      };
    }
    return made;
  }

  // The parent has the crash, and reports it.
  Remark shrink_crash(MotifCheck& check) const {
    WireReader in(assignment_.crashed_case);
    const Origin origin = {in.get<DType>(), in.get<uint32_t>(), in.list<Choice>()};
    check.retry_smaller(origin, in.flag());
    send(WireWriter().put(Note::Smallest));
    return {"", Outcome::Failed};
  }

  Remark sum_up_wildcard(size_t index) const {
    const auto passed = std::ranges::count(sound_motifs(), index, &Motif::pattern);
    if (passed > 0) return {counted(passed, "operator")};
    if (supplied_matches_.contains(index)) return {"in the supplied cases only"};
    return skipped("no operator that the host knows passed; give cases with --cases");
  }

  Remark check_motif(const Motif& motif) {
    constexpr size_t kWildcardShare = 6;
    const size_t index = motif.pattern;
    if (pattern_of(motif).is_wildcard() && !motif.only) return sum_up_wildcard(index);
    const std::string foreign = motif.only ? "" : join(foreign_operators(pattern_of(motif)));
    const size_t wanted = 1 + ((settings().samples - 1) / (motif.only ? kWildcardShare : 1));
    Examination examination = this->examination();
    CaseMaker maker(host_, *matcher_, motif, settings().seed);
    // With few patterns there is time to meet each pair in other company too.
    constexpr size_t kFewPatterns = 20;
    const bool has_time = !motif.only && matcher_->patterns.patterns().size() <= kFewPatterns;
    MotifCheck check(examination, maker, has_time ? 3 : 1);
    if (assignment_.crashed_check == name_of(motif)) return shrink_crash(check);
    const size_t covering =
        settings().covering / (motif.only ? kWildcardShare * kWildcardShare : 1);
    MotifReport made = check.run(wanted, covering, motif.only.has_value());
    const size_t unsteady = made.unsteady;
    announce(nullptr);
    if (made.passed == 0) {
      if (motif.only)
        return skipped(unsteady > 0 ? "its cases are ill-conditioned" : maker.obstacle());
      if (supplied_matches_.contains(index)) return {"in the supplied cases only"};
      if (!foreign.empty()) {
        return skipped(
            formatted("the host has no reference for {}; give cases with --cases", foreign));
      }
      if (unsteady > 0)
        raise(ErrorCode::Failed, "it departs on each of {}", counted(unsteady, "case"));
      raise(ErrorCode::Failed,
            "it accepts no generated case ({}); give cases with --cases if it needs special ones",
            maker.obstacle());
    }
    std::string detail = formatted("{}, with {}", counted(made.passed, "case"), made.covered);
    if (unsteady > 0) detail += formatted("; {} more set aside as ill-conditioned", unsteady);
    for (const DType dtype : made.untried) detail += formatted("; none in {}", dtype_name(dtype));
    if (!foreign.empty()) detail += "; none with " + foreign;
    return {detail, Outcome::Passed, std::move(made.untested)};
  }

  // A few of each kind, from the patterns that passed, so that one fault fails one check.
  std::vector<Sample> sound_samples() {
    const size_t wanted = std::min<size_t>(16, settings().samples);
    const std::vector<Motif> passed = sound_motifs();
    std::vector<Sample> samples = std::move(supplied_);
    const size_t patterns = std::min(passed.size(), wanted);
    for (size_t i = 0; i < patterns; ++i) {
      const size_t each = wanted / patterns;
      CaseMaker maker(host_, *matcher_, passed[i * passed.size() / patterns], settings().seed);
      maker.draw_some(each, [&](Sample sample) {
        const auto is_unsteady = [&](const DataSet& set) {
          return is_ill_conditioned(host_, sample, set);
        };
        if (std::ranges::none_of(sample.sets, is_unsteady)) samples.push_back(std::move(sample));
      });
    }
    return samples;
  }

  void check_contract() {
    std::vector<Sample> samples;
    if (outcome_of("close") != Outcome::Failed) {
      perform("close", [&]() -> Remark {
        if (outcome_of("bounds") != Outcome::Failed) samples = sound_samples();
        matcher_.reset();
        rig_.reset();
        return {""};
      });
    }
    if (outcome_of("close") == Outcome::Failed) return;
    const Workbench bench = {subject_, samples, [&](const Sample* sample) { announce(sample); }};
    const auto with_samples = [&](const std::string& name, const std::function<Remark()>& check) {
      attempt(name, [&] { return samples.empty() ? skipped("no case runs right") : check(); });
    };
    with_samples("bounds", [] { return Remark{"no write outside its outputs and its scratch"}; });
    attempt("lifecycle", [&] { return Remark{check_lifecycle(bench)}; });
    for (const OptionSpec& option : manifest_->options) {
      attempt("option " + printable(option.key), [&] {
        const std::string tried = check_option(bench, option);
        return tried.empty() ? skipped("the manifest names no value to try") : Remark{tried};
      });
    }
    with_samples("concurrency", [&] { return Remark{check_concurrency(bench)}; });
    if (subject_.api.allocate != nullptr)
      attempt("device memory", [&] { return Remark{check_device_memory(bench)}; });
    with_samples("blob", [&] { return check_round_trip(bench); });
  }

  Remark check_round_trip(const Workbench& bench) const {
    if (!assignment_.handover.empty()) return {check_stored(bench, assignment_.handover)};
    const std::string stored = store_samples(bench);
    if (stored.empty()) return skipped("it neither compiles nor stores constants");
    send(WireWriter().put(Note::Handover).text(stored));
    std::_Exit(0);
  }

  const Channel& parent_;
  Assignment assignment_;
  ManifestPtr manifest_;
  Host host_;
  Subject subject_ = {};
  std::optional<Rig> rig_;
  std::optional<BackendMatcher> matcher_;
  std::vector<Sample> supplied_;
  // By pattern index.
  std::map<size_t, size_t> supplied_matches_;
};

}  // namespace

void serve_plugin_check() {
  const Status served = guarded([]() -> Status {
    const Channel parent = become_supervised().get();
    forbid_core_dumps();
    Message message;
    parent.receive(message, kMaxCheckMessage).get();
    Examiner examiner(parent, Assignment::decode(message.bytes));
    examiner.run();
    return parent.send(WireWriter().put(Note::Done).bytes());
  });
  if (!served) std::fprintf(stderr, "%s\n", served.error().message.c_str());
  std::_Exit(served ? 0 : 1);  // a plugin's static destructors get no chance to hang
}

}  // namespace tenon::check
