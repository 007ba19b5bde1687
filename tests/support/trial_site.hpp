// A machine's plugin folder and config, made of copies of the trial fixture (fixtures/trial).
#pragma once

#include <functional>
#include <mutex>
#include <tenon/module.hpp>

#include "support/files.hpp"

namespace tenon::test {

struct TrialPlugin {
  std::string id = "acme";
  /// "<kind>@<call>"; see trial.h.
  std::string fault = {};
  /// Which build to copy, and the copy's name, which can ask for a fault too.
  std::string build = "trial";
  std::string library = "libacme.so";
  std::string version = "1.0.0";
  /// Under the site. The default is "plugins/<id>-<version>".
  std::string folder = {};
  /// More members of the manifest, each followed by a comma.
  std::string more = {};
};

/// Its plugins' faults happen while it is armed, as it is at first.
class TrialSite {
 public:
  TrialSite();

  /// Each file is renamed into place. Returns the library's path.
  std::filesystem::path install(const TrialPlugin& plugin) const;
  /// Puts a file of the fixture's folder beside a library.
  void bundle(const std::filesystem::path& library, const std::string& file) const;
  /// `members` are JSON, with no braces around them. Only `portable` and the site's plugins serve.
  void configure(const std::string& members = {}) const;
  void arm(bool armed) const;

  HostOptions host_options();
  /// Throws on failure, as do the next two.
  Host open();
  /// The row of a fresh host's listing.
  BackendInfo info(std::string_view id, std::string_view version = {});
  /// The model of add_relu_model().
  static Module load(const Host& host);

  /// The numbers, mostly pids, that the plugins noted for an event.
  std::vector<int> journal(std::string_view event) const;
  /// The notices and warnings of its hosts.
  std::string log() const;

  const TempDir dir;

 private:
  mutable std::mutex mutex_;
  std::string log_;
};

/// Relu(x + w), for x of shape [batch, kTrialWidth].
inline constexpr int64_t kTrialWidth = 512;
Program add_relu_model();
/// Empty if the module gives the right answer for a seeded input; else what is wrong.
std::string fault_of_run(const Module& module, int64_t batch = 2, unsigned seed = 1);
/// Whether a run is right and a trial backend took part in it.
bool trial_serves(const Host& host, const Module& module);
/// "trial build 2", of the backend that the module would use under this id; empty if there is none.
std::string device_serving(const Module& module, std::string_view id = "acme");

/// The processes of this one's probes and isolated backends, less their wardens.
std::vector<int> worker_processes();
/// False for a zombie too.
bool is_running(int pid);
bool is_mapped(const std::filesystem::path& library);
size_t count_entries(const std::filesystem::path& folder);
/// Waits for up to a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace tenon::test
