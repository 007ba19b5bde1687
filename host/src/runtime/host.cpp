#include <tenon/host.hpp>

#include "base/error.hpp"
#include "platform/machine.hpp"
#include "runtime/state.hpp"

namespace tenon {
namespace {

/// So that a rescan reads the same files after the application has changed directory.
HostOptions with_absolute_paths(HostOptions options) {
  const auto fix = [](std::filesystem::path& path) {
    if (!path.empty()) path = std::filesystem::absolute(path);
  };
  fix(options.config_file);
  for (auto& folder : options.plugin_dirs) fix(folder);
  for (auto& folder : options.extra_plugin_dirs) fix(folder);
  return options;
}

void scan_into(HostState& state, const HostOptions& options) {
  const ForkWatch::Call call(state.services->forks);
  std::shared_ptr<Catalog> catalog = Catalog::open(options, state.services).get();
  const int threads = catalog->config().settings().threads;
  state.services->threads.set_total(threads > 0 ? threads : usable_cpus());
  state.set_catalog(std::move(catalog));
}

/// For the calls that have no way to return an error: it goes to the log.
template <class Query>
auto answer_or_nothing(const HostState& state, const Query& query) -> decltype(query()) {
  try {
    const ForkWatch::Call call(state.services->forks);
    return query();
  } catch (const std::exception&) {
    // After a bad fork even the log's lock may be held.
    const Logger plain;
    (state.services->forks.intact() ? state.services->log : plain)
        .log(LogLevel::Error, current_error().message);
    return decltype(query())();
  }
}

}  // namespace

std::string_view version() { return TENON_VERSION; }

std::string_view status_name(BackendStatus status) {
  constexpr std::string_view kNames[] = {
      "available",   "shadowed",     "disabled",    "bad_manifest", "unmet_requirement",
      "bad_library", "abi_mismatch", "unavailable", "crashed",      "timed_out"};
  const auto index = static_cast<size_t>(status);
  return index < std::size(kNames) ? kNames[index] : "unknown";
}

Result<Host> Host::open(const HostOptions& options) {
  return guarded([&]() -> Result<Host> {
    auto state = std::make_shared<HostState>();
    state->options = with_absolute_paths(options);
    state->services = std::make_shared<Services>(options.log);
    scan_into(*state, options);
    return Host(std::move(state));
  });
}

std::vector<BackendInfo> Host::backends() const {
  return answer_or_nothing(*state_, [&] { return state_->catalog()->list(true); });
}

bool Host::is_available(std::string_view id) const {
  return answer_or_nothing(*state_, [&] {
    const Result<BackendRef> backend = parse_backend_ref(id);
    return backend && !state_->catalog()->why_unavailable(*backend);
  });
}

std::vector<std::string> Host::available_backends() const {
  return answer_or_nothing(*state_, [&] {
    std::vector<std::string> ids;
    for (BackendInfo& info : state_->catalog()->list(false)) {
      if (info.status == BackendStatus::Available) ids.push_back(std::move(info.id));
    }
    return ids;
  });
}

Status Host::rescan() const {
  return guarded([&] {
    scan_into(*state_, state_->options);
    return Status();
  });
}

Deployment deployment_of(const Host& host) {
  return Access::state(host)->catalog()->config().deployment();
}

int Host::threads() const { return state_->services->threads.total(); }

void Host::start_trace() const {
  answer_or_nothing(*state_, [&] { state_->services->tracer.start(); });
}

std::string Host::stop_trace() const {
  return answer_or_nothing(*state_, [&] { return trace_json(state_->services->tracer.stop()); });
}

}  // namespace tenon
