#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.hpp"
#include "bridge/local_backend.hpp"
#include "bridge/remote/probe_protocol.hpp"
#include "platform/elf.hpp"
#include "platform/process.hpp"
#include "services/services.hpp"
#include "worker.hpp"

namespace tenon {
namespace {

class Probe {
 public:
  Probe(const Channel& host, ProbeRequest request)
      : host_(host),
        request_(std::move(request)),
        name_(printable(std::filesystem::path(request_.library).filename().native())) {}

  void run() {
    examine();
    announce(ProbeStep::Done);
  }

 private:
  /// Nothing can catch an exception that leaves a static constructor, and the plugin's own C++
  /// runtime does not see it when it aborts. This program's does.
  static void report_uncaught_exception(int /*signal*/) {
    if (std::current_exception() == nullptr) return;
    std::string what = "its type is unknown";
    try {
      throw;
    } catch (const std::exception& exception) {
      what = in_quotes(exception.what());
    } catch (...) {  // NOLINT(bugprone-empty-catch): `what` says so already
    }
    loading_->refuse(
        BackendStatus::Crashed,
        formatted("its probe ended when a static constructor threw an exception: {}", what));
    loading_->announce(ProbeStep::Done);
    std::_Exit(0);
  }

  Result<Library> load() {
    loading_ = this;
    const auto before = std::signal(SIGABRT, report_uncaught_exception);
    Result<Library> library = Library::load(request_.library);
    std::signal(SIGABRT, before);
    return library;
  }

  void announce(ProbeStep next) const {
    WireWriter out;
    verdict_.write(out.put(next));
    host_.send(out.bytes()).get();
  }

  void refuse(BackendStatus status, std::string reason) {
    verdict_.status = status;
    verdict_.reason = std::move(reason);
  }

  void examine() {
    if (!request_.runtime.empty()) static_cast<void>(Library::load(request_.runtime));
    const std::vector<std::string> before = loaded_libraries();
    announce(ProbeStep::Load);
    const Result<Library> library = load();
    if (!library) {
      const bool curable =
          library.error().code == ErrorCode::Unsupported && !request_.runtime.empty();
      return refuse(BackendStatus::BadLibrary,
                    library.error().message + (curable ? isolation_hint(request_.backend_id) : ""));
    }
    note_dependencies(before);

    announce(ProbeStep::Marker);
    if (Refusal refusal = judge_marker(*library)) {
      return refuse(BackendStatus::AbiMismatch, std::move(*refusal));
    }
    announce(ProbeStep::Entry);
    const Result<TenonPluginApi> api = plugin_table_of(*library);
    if (!api) return refuse(BackendStatus::AbiMismatch, api.error().message);
    ask_backend(*api);
  }

  void note_dependencies(const std::vector<std::string>& before) {
    std::vector<std::string> own_folders = facts_of_library(request_.library).run_paths;
    own_folders.push_back(std::filesystem::path(request_.library).parent_path());
    for (const std::string& path : loaded_libraries()) {
      if (path == request_.library || std::ranges::find(before, path) != before.end()) continue;
      const bool bundled = std::ranges::any_of(own_folders, [&](const std::string& folder) {
        return path.starts_with(folder.ends_with('/') ? folder : folder + '/');
      });
      verdict_.dependencies.push_back(
          {path, stamp_of(path), bundled, bundled ? image_id(path) : Digest{}});
    }
  }

  Refusal judge_marker(const Library& library) const {
    const auto marker = reinterpret_cast<int32_t (*)()>(library.find("tenon_plugin_abi_version"));
    const int32_t abi = marker == nullptr ? 0 : marker();
    if (abi == TENON_ABI_VERSION || (abi == 0 && request_.trusted)) return std::nullopt;
    if (abi != 0) {
      return formatted("{} has the ABI marker {}, and this Tenon speaks ABI {}", name_, abi,
                       TENON_ABI_VERSION);
    }
    return formatted(
        "{} has {}, so nothing shows that it imports no host library; build it with "
        "tenon_add_plugin(), or pin this file with \"trust_sha256\"",
        name_, marker == nullptr ? "no ABI marker (tenon_plugin_abi_version)" : "the ABI marker 0");
  }

  void ask_backend(const TenonPluginApi& api) {
    const OpenRequest open = {request_.backend_id, request_.folder,
                              std::make_shared<OptionView>(request_.options),
                              std::make_shared<Services>(), request_.compile_only};
    if (!request_.compile_only) {
      announce(ProbeStep::IsAvailable);
      if (Refusal refusal = call_is_available(api, open)) {
        return refuse(BackendStatus::Unavailable, std::move(*refusal));
      }
    }
    if (!request_.opens) return;
    announce(ProbeStep::Open);
    // The device may be busy with the very application that asks, so this is no refusal.
    const auto backend = open_local_backend(api, open);
    if (backend) verdict_.device = backend.get()->traits().description;
    if (backend) verdict_.only_when_named = backend.get()->traits().only_when_named;
    if (!backend) verdict_.note = "it could not be opened just now: " + backend.error().message;
    announce(ProbeStep::Close);
  }

  static inline Probe* loading_ = nullptr;

  const Channel& host_;
  ProbeRequest request_;
  std::string name_;
  Verdict verdict_;
};

}  // namespace

void run_probe(const Channel& host) {
  forbid_core_dumps();
  Message order;
  host.receive(order, kMaxOrderBytes).get();
  WireReader in(order.bytes);
  Probe(host, ProbeRequest::read(in)).run();
}

}  // namespace tenon
