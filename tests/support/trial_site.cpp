#include "support/trial_site.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "base/text.hpp"
#include "platform/machine.hpp"
#include "runtime/inspection.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

const Tensor& trial_weights() {
  static const Tensor weights = random_tensor({kTrialWidth}, 99);
  return weights;
}

void copy_into_place(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::filesystem::path staged = to.parent_path() / ".staged";
  std::filesystem::copy_file(from, staged);
  std::filesystem::rename(staged, to);
}

}  // namespace

TrialSite::TrialSite() {
  umask(022);
  std::filesystem::create_directory(dir / "plugins");
  configure();
  arm(true);
}

std::filesystem::path TrialSite::install(const TrialPlugin& plugin) const {
  const std::filesystem::path folder =
      plugin.folder.empty() ? formatted("plugins/{}-{}", plugin.id, plugin.version) : plugin.folder;
  const auto staged = dir.write(
      folder / ".manifest",
      formatted(R"({{{} "manifest_version": 1, "id": "{}", "version": "{}", "library": "{}",
        "abi": 1, "options": {{
          "fault": {{"type": "string", "stage": "open", "default": "{}"}},
          "trigger": {{"type": "string", "stage": "open", "default": "{}"}},
          "journal": {{"type": "string", "stage": "open", "default": "{}"}},
          "only_op": {{"type": "string", "stage": "open"}},
          "dynamic": {{"type": "bool", "stage": "open", "default": false}},
          "greeting": {{"type": "string"}},
          "bias": {{"type": "float", "stage": "run", "default": 0}}}}}})",
                plugin.more, plugin.id, plugin.version, plugin.library, plugin.fault,
                (dir / "armed").native(), (dir / "journal").native()));
  std::filesystem::path library = dir / folder / plugin.library;
  copy_into_place(fixture_dir("trial") / formatted("lib{}.so", plugin.build), library);
  std::filesystem::rename(staged, dir / folder / "plugin.json");
  return library;
}

void TrialSite::bundle(const std::filesystem::path& library, const std::string& file) const {
  const std::filesystem::path source = fixture_dir("trial") / file;
  copy_into_place(source, library.parent_path() / source.filename());
}

void TrialSite::configure(const std::string& members) const {
  // The other shipped backends are switched off: they would only slow these tests.
  std::string others;
  for (const char* id : {"onednn", "vulkan", "openvino", "onnxruntime"}) {
    if (std::filesystem::exists(installation_folder() / "plugins" / formatted("{}.json", id))) {
      others += formatted(R"("{}": {{"enabled": false}}, )", id);
    }
  }
  constexpr std::string_view kBackends = R"("backends": {)";
  std::string text = members.find(kBackends) == std::string::npos
                         ? formatted("{}}}, {}", kBackends, members)
                         : members;
  text.insert(text.find(kBackends) + kBackends.size(), others);
  const bool timed = text.find("probe_timeout_ms") != std::string::npos;
  dir.write("deploy.json",
            formatted(R"({{"plugin_dirs": ["plugins"], "cache_dir": "cache", {}{}}})",
                      timed ? "" : R"("probe_timeout_ms": 60000, )", text));
}

void TrialSite::arm(bool armed) const {
  if (armed) dir.write("armed", "");
  if (!armed) std::filesystem::remove(dir / "armed");
}

HostOptions TrialSite::host_options() {
  return {.config_file = dir / "deploy.json", .log = [this](LogLevel level, std::string_view line) {
            const std::lock_guard lock(mutex_);
            if (level != LogLevel::Debug) log_.append(line).append("\n");
          }};
}

Host TrialSite::open() { return Host::open(host_options()).get(); }

BackendInfo TrialSite::info(std::string_view id, std::string_view version) {
  for (BackendInfo& row : open().backends()) {
    if (row.id == id && (version.empty() || row.version == version)) return std::move(row);
  }
  throw std::runtime_error(formatted("{} {} is not listed", id, version));
}

Module TrialSite::load(const Host& host) { return Module::load(host, add_relu_model()).get(); }

std::vector<int> TrialSite::journal(std::string_view event) const {
  std::vector<int> numbers;
  std::istringstream lines(read_file(dir / "journal"));
  std::string word;
  for (int number = 0; lines >> word >> number;) {
    if (word == event) numbers.push_back(number);
  }
  return numbers;
}

std::string TrialSite::log() const {
  const std::lock_guard lock(mutex_);
  return log_;
}

Program add_relu_model() {
  ModelBuilder model;
  const ValueId sum =
      model.node("Add", {model.input("x", {-1, kTrialWidth}), model.constant(trial_weights())});
  return model.output(model.node("Relu", {sum})).program();
}

std::string fault_of_run(const Module& module, int64_t batch, unsigned seed) {
  const Tensor input = random_tensor({batch, kTrialWidth}, seed);
  const std::vector<float> x = elements_of(input);
  const auto outputs = module.run(std::span(&input, 1));
  if (!outputs) return outputs.error().message;
  if (elements_of(input) != x) return "the input was changed";
  const auto y = outputs.get()[0].elements<float>();
  if (y.size() != x.size()) return "the output has the wrong size";
  const auto w = trial_weights().elements<float>();
  for (size_t i = 0; i < x.size(); ++i) {
    if (y[i] != std::max(x[i] + w[i % w.size()], 0.0F)) return formatted("element {} is wrong", i);
  }
  return {};
}

bool trial_serves(const Host& host, const Module& module) {
  host.start_trace();
  const bool right = fault_of_run(module).empty();
  return host.stop_trace().find("trial work") != std::string::npos && right;
}

std::string device_serving(const Module& module, std::string_view id) {
  const Method method = module.method().get();
  for (const OpenBackend& backend : backends_of(method).list) {
    if (backend.id() == id) return backend.instance->traits().description;
  }
  return {};
}

std::vector<int> worker_processes() {
  std::vector<int> workers;
  for (const int warden : child_processes(getpid())) {
    for (const int worker : child_processes(warden)) workers.push_back(worker);
  }
  return workers;
}

bool is_running(int pid) {
  const std::string facts = read_file(formatted("/proc/{}/stat", pid));
  return !facts.empty() && facts.find(") Z ") == std::string::npos;
}

bool is_mapped(const std::filesystem::path& library) {
  return read_file("/proc/self/maps").find(library.native()) != std::string::npos;
}

size_t count_entries(const std::filesystem::path& folder) {
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator(folder), {}));
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    usleep(5000);
  }
  return true;
}

}  // namespace tenon::test
