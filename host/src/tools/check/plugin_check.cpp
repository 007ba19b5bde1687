// The parent's side: the checks that run no plugin code, and watching over the child.
#include "tools/check/plugin_check.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "catalog/admission.hpp"
#include "platform/elf.hpp"
#include "platform/process.hpp"
#include "runtime/inspection.hpp"
#include "tools/check/protocol.hpp"
#include "tools/verify.hpp"

namespace tenon::check {
namespace {

std::string as_file_name(std::string text) {
  for (char& c : text) {
    const bool is_plain =
        (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (!is_plain && c != '_') c = '-';
  }
  return text.substr(0, 120);
}

class Supervisor {
 public:
  Supervisor(const CheckSettings& settings, const CheckListener& listener)
      : settings_(settings), listener_(listener), assignment_{settings} {}

  void run() {
    map_file(settings_.manifest).get();
    for (const std::string& folder : settings_.case_folders) find_cases(folder).get();
    if (!check_manifest() || !check_admission()) return;
    while (follow_child()) {
    }
  }

 private:
  /// Of one check, while its case is shrunk.
  static constexpr size_t kMostCrashes = 40;

  struct Case {
    std::string summary;
    std::string origin;
    std::vector<std::pair<std::string, std::string>> files;
  };

  bool report(CheckResult result) {
    if (!assignment_.finished.emplace(result.name, result.outcome).second) return false;
    listener_.on_result(result);
    return result.outcome != Outcome::Failed;
  }

  bool check_manifest() {
    ManifestFile file = read_manifest(settings_.manifest);
    if (file.error) return report({"manifest", Outcome::Failed, file.error->message});
    manifest_ = std::make_shared<Manifest>(std::move(file.manifest));
    // Unknown keys are harmless to the other checks.
    const bool is_clean = manifest_->notes.empty();
    report({"manifest", is_clean ? Outcome::Passed : Outcome::Failed,
            is_clean ? label_of(*manifest_) : join(manifest_->notes, "; ")});
    return true;
  }

  // As a host would admit it, but with no `trust_sha256` to stand in for the marker.
  bool check_admission() {
    const Host host = Host::open(host_options_for(settings_, *manifest_)).get();
    const std::shared_ptr<Catalog> catalog = catalog_of(host);
    if (const Refusal missing = catalog->why_unavailable({std::string(kFallbackId)})) {
      raise(ErrorCode::BackendUnavailable, "the check needs {} for the right answers: {}",
            kFallbackId, *missing);
    }
    const ScannedPlugin scanned = {manifest_, {}};
    ConfiguredPlugin plugin = {
        .scanned = &scanned,
        .options = catalog->config().options(*manifest_, {}, {}, log_of(host))};
    ConfiguredPlugin* const all[] = {&plugin};
    Admission(catalog->config().settings()).judge(all, Admission::Depth::Fresh);
    const Verdict& verdict = plugin.verdict;
    const auto settle = [&](std::string name, bool failed, const std::string& detail) {
      return report({std::move(name), failed ? Outcome::Failed : Outcome::Passed,
                     failed ? verdict.reason : detail});
    };
    if (verdict.status == BackendStatus::UnmetRequirement) return settle("available", true, "");
    if (!check_linkage(verdict)) return false;
    const bool is_mismatch = verdict.status == BackendStatus::AbiMismatch;
    if (is_mismatch || verdict.passed() || verdict.status == BackendStatus::Unavailable) {
      if (!settle("marker", is_mismatch, formatted("ABI {}", TENON_ABI_VERSION))) return false;
    }
    return settle("available", !verdict.passed(), verdict.device);
  }

  // The marker only says that the build checked this; here the loader is asked.
  bool check_linkage(const Verdict& verdict) {
    std::vector<std::string> names = facts_of_library(manifest_->library).needed;
    for (const Dependency& dependency : verdict.dependencies) {
      names.push_back(std::filesystem::path(dependency.path).filename());
    }
    for (const std::string& name : names) {
      if (!name.starts_with("libtenon.so")) continue;
      return report(
          {"linkage", Outcome::Failed,
           formatted("it needs {}; a plugin links nothing of the host", printable(name))});
    }
    if (verdict.status == BackendStatus::BadLibrary) {
      return report({"linkage", Outcome::Failed, verdict.reason});
    }
    return report({"linkage", Outcome::Passed, "it needs no library of the host's"});
  }

  // Whether another child is needed.
  bool follow_child() {
    const auto child = ChildProcess::spawn(kThisProgram, {std::string(kChildArgument)},
                                           ChildProcess::Output::Captured)
                           .get();
    begin("");
    Status status = child->channel().send(assignment_.encode());
    assignment_.handover.clear();
    Message message;
    while (status) {
      status =
          child->channel().receive(message, kMaxCheckMessage, deadline_after(settings_.timeout_ms));
      if (!status) break;
      WireReader in(message.bytes);
      const Note note = in.choice(Note::Done);
      if (note == Note::Handover) assignment_.handover = in.text();
      if (note == Note::Handover || note == Note::Done) return note == Note::Handover;
      take(note, in);
    }
    constexpr int64_t kGraceMs = 1000;
    const bool is_late = status.error().code == ErrorCode::TimedOut;
    const Ending ending = child->stop(is_late ? 0 : kGraceMs);
    std::string cause =
        "its process " +
        (is_late ? formatted("gave no answer within {} ms", settings_.timeout_ms) : ending.text());
    if (const std::string words = child->last_words(); !words.empty()) {
      cause += ", after writing " + in_quotes(words);
    }
    if (current_.empty()) raise(ErrorCode::Failed, "the check could not go on: {}", cause);
    const bool is_new = !assignment_.finished.contains(current_);
    if (is_new && !is_late && !case_.origin.empty() && ++crashes_ < kMostCrashes) {
      // The next process looks for a smaller case that crashes too.
      assignment_.crashed_check = current_;
      assignment_.crashed_case = case_.origin;
      crash_ = {std::move(cause), std::move(case_)};
    } else if (is_new && assignment_.crashed_check == current_ && case_.origin.empty()) {
      conclude_crash();
    } else {
      conclude({current_, Outcome::Failed, cause});
    }
    return is_new;
  }

  void conclude_crash() {
    case_ = std::move(crash_.second);
    conclude({current_, Outcome::Failed, crash_.first});
  }

  void begin(std::string name) {
    current_ = std::move(name);
    case_ = {};
  }

  void take(Note note, WireReader& in) {
    if (note == Note::Begin) {
      begin(in.text());
      listener_.on_begin(current_);
    } else if (note == Note::Case) {
      case_ = {in.text(), in.text(), {}};
      case_.files.resize(in.count());
      for (auto& file : case_.files) file = {in.text(), in.text()};
      listener_.on_begin(current_);
    } else if (note == Note::Smallest) {
      conclude_crash();
    } else {
      CheckResult result = {in.text(), in.choice(Outcome::Skipped), in.text()};
      result.untested.resize(in.count());
      for (std::string& line : result.untested) line = in.text();
      conclude(std::move(result));
    }
  }

  void conclude(CheckResult result) {
    if (result.outcome == Outcome::Failed && !assignment_.finished.contains(result.name)) {
      crashes_ = 0;
      if (!case_.summary.empty()) result.detail = case_.summary + ": " + result.detail;
      if (const Status saved = attempt([&] { save_case(result); }); !saved) {
        result.detail += "; the case could not be saved: " + saved.error().message;
      }
    }
    report(std::move(result));
  }

  void save_case(CheckResult& result) const {
    if (case_.files.empty()) return;
    const auto folder = settings_.save_folder / as_file_name(manifest_->id + ' ' + result.name);
    std::error_code ignored;  // write_file says what is wrong
    // An earlier case may have had more sets, and more files in them.
    for (size_t set = 0;
         std::filesystem::exists(folder / formatted("test_data_set_{}", set), ignored); ++set) {
      std::filesystem::remove_all(folder / formatted("test_data_set_{}", set), ignored);
    }
    for (const auto& [name, bytes] : case_.files) {
      std::filesystem::create_directories((folder / name).parent_path(), ignored);
      write_file(folder / name, bytes).get();
    }
    result.saved = folder;
  }

  const CheckSettings& settings_;
  const CheckListener& listener_;
  Assignment assignment_;
  ManifestPtr manifest_;
  std::string current_;
  Case case_;
  /// The cause and the case of the latest crash.
  std::pair<std::string, Case> crash_;
  size_t crashes_ = 0;
};

}  // namespace

Status check_plugin(const CheckSettings& settings, const CheckListener& listener) {
  return guarded([&]() -> Status {
    Supervisor(settings, listener).run();
    return {};
  });
}

}  // namespace tenon::check
