#include "runner.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cstdlib>

#include "../model_job.hpp"
#include "base/answers.hpp"
#include "base/error.hpp"
#include "onnx/tensor_file.hpp"
#include "platform/file_facts.hpp"
#include "platform/shared_memory.hpp"
#include "runtime/inspection.hpp"
#include "tools/inputs.hpp"

namespace tenon::cli::tune {
namespace {

constexpr size_t kLongestMessage = size_t{1} << 32U;
// All else that a flag says is in the config.
constexpr std::string_view kPassedFlags[] = {"MODEL",   "--name",  "--method",
                                             "--shape", "--input", "--replan"};

// A value near a rounding step falls either way, and later layers spread the change.
double tolerance_for(const Graph& graph) {
  constexpr double kQuantised = 1e-1;
  constexpr double kHalfPrecision = 1e-2;
  const auto rounds = [](const Node& node) {
    return node.op.find("QuantizeLinear") != std::string::npos ||
           node.op.starts_with("DynamicQuantize") || node.op.starts_with("QLinear") ||
           node.get_int("accuracy_level") > 1;
  };
  const auto is_half = [](const Value& value) {
    return !value.constant && (value.dtype == DType::Float16 || value.dtype == DType::BFloat16);
  };
  if (std::ranges::any_of(graph.nodes, rounds)) return kQuantised;
  return std::ranges::any_of(graph.values, is_half) ? kHalfPrecision : 0;
}

// The child's side.
class Subject {
 public:
  Subject(WireReader& in, const FileDescriptor& config) {
    Arguments arguments;
    for (const std::string_view flag : kPassedFlags) {
      auto& values = arguments.values[std::string(flag)];
      for (size_t left = in.count(); left > 0; --left) values.push_back(in.text());
    }
    const bool on_fallback = in.flag();
    answer_ = {in.text(), in.get<double>(), in.flag(), in.flag()};
    const Host host =
        Host::open({.config_file = path_of(config), .log = [](LogLevel, std::string_view) {}})
            .get();
    const Program program = Program::load(arguments.one("MODEL")).get();
    const std::string name = arguments.one("--method", program.default_method());
    std::optional<BackendOrder> order;
    if (on_fallback) order = {{{std::string(kFallbackId)}}, true, true, {}};
    method_ = load_unplanned(program, host, name, settings_for(arguments, host), order).get();
    const InputRequest request = {
        arguments.all("--input"), arguments.all("--shape"), true, {}, answer_.wide_integers};
    inputs_ = gather_inputs(method_->meta(), request, log_of(host)).get();
  }

  void first_run(WireWriter& out) {
    const bool makes_answer = answer_.outputs.empty();
    if (makes_answer) {
      make_answer();
    } else {
      read_answer();
      check(method_->run(inputs_).get());
    }
    out.text(makes_answer ? answer_.outputs : "").put(answer_.tolerance).put(answer_.is_random);
    const std::vector<BackendVersion> used = backends_in_use(*method_);
    out.put(used.size());
    for (const BackendVersion& backend : used) out.text(backend.id);
  }

  void burst(WireWriter& out) const {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(40);
    std::vector<double> times;
    std::vector<Tensor> outputs;
    do {
      outputs.clear();
      const Clock::time_point start = Clock::now();
      outputs = method_->run(inputs_).get();
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    } while (Clock::now() < end);
    check(outputs);
    std::ranges::sort(times);
    out.put(times[(times.size() - 1) / 2]);
  }

 private:
  void make_answer() {
    double needed = 0;
    const RunObserver observer = {[&](const Graph& graph, const Partition&) {
      needed = std::max(needed, tolerance_for(graph));
    }};
    expected_ = observe(*method_, inputs_, observer, false).get();
    if (answer_.tolerance == 0) answer_.tolerance = needed;
    method_->run(inputs_).get();  // a generator with a seed starts alike in each plan
    answer_.is_random = difference(method_->run(inputs_).get()).has_value();
    WireWriter out;
    for (size_t i = 0; i < expected_.size(); ++i) {
      const TensorInfo& info = method_->meta().outputs()[i];
      out.put(info.dtype == DType::Undefined ? expected_[i].dtype() : info.dtype);
      out.text(to_value_proto(expected_[i], "", method_->meta().content_of(info.name).optional));
    }
    answer_.outputs = out.put(true).bytes();
  }

  void read_answer() {
    WireReader in(answer_.outputs);
    for (const TensorInfo& info : method_->meta().outputs()) {
      const auto dtype = in.get<DType>();
      const std::string_view bytes = in.view();
      expected_.push_back(parse_value_proto(copy_bytes(bytes.data(), bytes.size()), dtype,
                                            method_->meta().content_of(info.name))
                              .get());
    }
  }

  std::optional<std::string> difference(const std::vector<Tensor>& outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (answer_.is_random && outputs[i].shape() == expected_[i].shape()) continue;
      if (auto how =
              departure(outputs[i], expected_[i], Tolerance::same_answer(answer_.tolerance))) {
        return formatted("output {}: {}", in_quotes(method_->meta().outputs()[i].name), *how);
      }
    }
    return std::nullopt;
  }

  void check(const std::vector<Tensor>& outputs) const {
    if (auto how = difference(outputs)) throw Discarded{Verdict::WrongAnswer, std::move(*how)};
  }

  Answer answer_;
  std::optional<Method> method_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> expected_;
};

void answer_orders(const Channel& parent) {
  std::optional<Subject> subject;
  for (Message order; parent.receive(order, kLongestMessage);) {
    WireWriter out;
    try {
      WireReader in(order.bytes);
      out.put(Verdict::Measured);
      subject ? subject->burst(out) : subject.emplace(in, order.files.at(0)).first_run(out);
    } catch (const Discarded& discarded) {
      out.clear().put(discarded.verdict).text(discarded.reason);
    } catch (const std::exception&) {
      const Error error = current_error();
      const bool is_lost = error.code == ErrorCode::BackendLost;
      out.clear().put(is_lost ? Verdict::Crashed : Verdict::Failed).text(error.message);
    }
    parent.send(out.bytes()).get();
  }
  std::_Exit(0);  // a plugin's destructors get no chance to hang
}

}  // namespace

void serve_runner() {
  static_cast<void>(attempt([] {
    const Channel parent = become_supervised().get();
    forbid_core_dumps();
    answer_orders(parent);
  }));
  std::_Exit(1);
}

Runner::Runner(const Arguments& arguments, const boost::json::object& config, Answer& answer,
               bool on_fallback, Deadline deadline)
    : child_(ChildProcess::spawn(kThisProgram, {std::string(kRunnerArgument)},
                                 ChildProcess::Output::Captured)
                 .get()) {
  WireWriter order;
  for (const std::string_view flag : kPassedFlags) {
    order.put(arguments.all(flag).size());
    for (const std::string& value : arguments.all(flag)) order.text(value);
  }
  order.put(on_fallback).text(answer.outputs).put(answer.tolerance).put(answer.is_random);
  order.put(answer.wide_integers);
  const std::string text = boost::json::serialize(config);
  const FileDescriptor file = sealed_copy(std::as_bytes(std::span(text)));
  const int descriptor = file.get();
  WireReader in = ask(order, {&descriptor, 1}, deadline);
  Answer made = {in.text(), in.get<double>(), in.flag(), answer.wide_integers};
  if (answer.outputs.empty()) answer = std::move(made);
  for (size_t left = in.count(); left > 0; --left) backends_.push_back(in.text());
}

double Runner::burst(Deadline deadline) { return ask({}, {}, deadline).get<double>(); }

WireReader Runner::ask(const WireWriter& order, std::span<const int> files, Deadline deadline) {
  const std::chrono::duration<double> allowed = deadline - std::chrono::steady_clock::now();
  Status status = child_->channel().send(order.bytes(), files, deadline);
  if (status) status = child_->channel().receive(reply_, kLongestMessage, deadline);
  if (!status && status.error().code == ErrorCode::TimedOut) {
    throw Discarded{Verdict::TimedOut,
                    formatted("no answer within {:.1f} s", std::max(allowed.count(), 0.0))};
  }
  if (!status) {
    constexpr int64_t kGraceMs = 1000;
    throw Discarded{Verdict::Crashed, "its process " + child_->stop(kGraceMs).text()};
  }
  WireReader in(reply_.bytes);
  if (const Verdict verdict = in.choice(Verdict::Failed); verdict != Verdict::Measured) {
    const std::string_view reason = in.view();
    throw Discarded{verdict, printable(reason.substr(0, reason.find('\n')))};
  }
  return in;
}

}  // namespace tenon::cli::tune
