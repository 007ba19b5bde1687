#include "catalog/probe.hpp"

#include "base/error.hpp"
#include "platform/machine.hpp"
#include "platform/process.hpp"

namespace tenon {
namespace {

std::string_view where_in_probe(ProbeStep step) {
  constexpr std::string_view kPlaces[] = {"while the library was loading (in a static constructor)",
                                          "in tenon_plugin_abi_version",
                                          "in tenon_plugin_entry",
                                          "in is_available",
                                          "in open, describe or patterns",
                                          "in close"};
  return kPlaces[static_cast<size_t>(step)];
}

}  // namespace

Verdict probe(const ProbeRequest& request, int64_t timeout_ms) {
  constexpr size_t kMaxAnswerBytes = size_t{1} << 20U;
  constexpr int64_t kGraceMs = 200;
  const Deadline deadline = deadline_after(timeout_ms);
  const auto child =
      ChildProcess::spawn(worker_program(), {TENON_VERSION, "probe", request.backend_id},
                          ChildProcess::Output::Captured)
          .get();
  WireWriter out;
  request.write(out);
  Status status = child->channel().send(out.bytes(), {}, deadline);
  std::optional<ProbeStep> step;
  Verdict verdict;
  Message answer;
  while (status && step != ProbeStep::Done) {
    status = guarded([&]() -> Status {
      child->channel().receive(answer, kMaxAnswerBytes, deadline).get();
      WireReader in(answer.bytes);
      const ProbeStep next = in.choice(ProbeStep::Done);
      if (step && next <= *step) WireReader::reject();
      verdict = Verdict::read(in);
      step = next;
      return {};
    });
  }
  if (status) return verdict;

  const bool late = status.error().code == ErrorCode::TimedOut;
  const Ending ending = child->stop(late ? 0 : kGraceMs);
  std::string cause = late ? formatted("gave no answer within {} ms", timeout_ms) : ending.text();
  if (step) cause += formatted(" {}", where_in_probe(*step));
  if (const std::string words = child->last_words(); !words.empty()) {
    cause += ", after writing " + in_quotes(words);
  }
  if (!step && !late) {
    raise(ErrorCode::Failed, "{} {}", printable(worker_program().native()), cause);
  }
  if (late && step >= ProbeStep::Open) {
    cause += formatted(
        R"(; if the device opens slowly or only once, raise "probe_timeout_ms" or set "probe": "is_available" for {})",
        in_quotes(request.backend_id));
  }
  verdict.status = late ? BackendStatus::TimedOut : BackendStatus::Crashed;
  verdict.reason = "its probe " + cause;
  return verdict;
}

}  // namespace tenon
