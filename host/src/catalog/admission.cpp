#include "catalog/admission.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.hpp"
#include "catalog/probe.hpp"
#include "catalog/screening.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

/// Whether a variable can change which libraries a plugin gets, or which devices a driver shows.
/// Service managers set others that differ at each launch, and would defeat the cache.
bool affects_drivers(std::string_view variable) {
  static constexpr std::string_view kPrefixes[] = {
      "LD_",  "GLIBC_", "VK_",  "VULKAN_", "MESA_",   "DRI_",  "LIBGL_",     "GALLIUM_",
      "__NV", "__GL",   "NV",   "CUDA_",   "HIP_",    "ROC",   "HSA_",       "AMD_",
      "OCL_", "OPENCL", "ZE_",  "ONEAPI_", "ONEDNN_", "DNNL_", "XDG_CONFIG", "XDG_DATA",
      "QNN_", "ADSP_",  "NPU_", "TPU_",    "HOME="};
  const std::string_view name = variable.substr(0, variable.find('='));
  return name.find("DEVICE") != std::string_view::npos ||
         name.find("DRIVER") != std::string_view::npos ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return variable.starts_with(prefix); });
}

/// "ACME" for "acme-npu".
std::string variable_prefix(std::string_view id) {
  std::string prefix(id.substr(0, id.find_first_of("-_.")));
  for (char& letter : prefix) letter = static_cast<char>(std::toupper(letter));
  return prefix;
}

/// The environment variables that go into a verdict's key.
class DriverEnvironment {
 public:
  DriverEnvironment() {
    for (std::string& variable : environment_variables()) {
      if (affects_drivers(variable)) {
        common_ += digest_of(variable.data(), variable.size()).low;
      } else {
        others_.push_back(std::move(variable));
      }
    }
  }

  /// A sum, since the order of the variables means nothing.
  uint64_t hash_for(std::string_view backend_id) const {
    const std::string prefix = variable_prefix(backend_id);
    uint64_t sum = common_;
    for (const std::string& variable : others_) {
      if (variable[0] != prefix[0] || !variable.starts_with(prefix)) continue;
      sum += digest_of(variable.data(), variable.size()).low;
    }
    return sum;
  }

 private:
  uint64_t common_ = 0;
  std::vector<std::string> others_;
};

/// Calls `work(i)` for each i below `count`, on a thread each, up to a limit.
void run_in_parallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kMaxThreads = 32;
  std::atomic<size_t> next = 0;
  const auto take_work = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min(count, kMaxThreads)) helpers.emplace_back(take_work);
  } catch (const std::system_error&) {
    take_work();  // no more threads can be made, so fewer do the work
  }
  take_work();
}

}  // namespace

OptionSet ConfiguredPlugin::open_options() const {
  OptionSet open = options;
  std::erase_if(open, [](const auto& option) { return option.stage != OptionStage::Open; });
  return open;
}

Admission::Admission(const HostSettings& settings)
    : settings_(settings),
      boot_(boot_and_user()),
      cache_((settings.cache_dir.empty() ? user_cache_folder() : settings.cache_dir) / "verdicts") {
  for (const std::string& path : loaded_libraries()) {
    if (path.find("/libstdc++.so") != std::string::npos && runtime_.empty()) runtime_ = path;
  }
}

void Admission::judge(std::span<ConfiguredPlugin* const> plugins, Depth depth) {
  StatCache files;
  const DriverEnvironment environment;
  std::vector<std::pair<ConfiguredPlugin*, Digest>> unknown;
  for (ConfiguredPlugin* plugin : plugins) {
    plugin->verdict = screen(*plugin, settings_, files);
    if (!plugin->verdict.passed()) continue;
    plugin->stamp = files.stamp(plugin->manifest().library);
    const Digest key = key_of(*plugin, files, environment.hash_for(plugin->manifest().id));
    std::optional<Verdict> known;
    if (depth == Depth::Cached) known = cache_.find(key, files);
    if (known) plugin->verdict = std::move(*known);
    if (!known) unknown.emplace_back(plugin, key);
  }
  run_in_parallel(unknown.size(), [&](size_t i) {
    const auto& [plugin, key] = unknown[i];
    try {
      plugin->verdict = examine(*plugin, depth);
      cache_.keep(key, plugin->verdict);
    } catch (const std::exception&) {
      plugin->verdict = {BackendStatus::Unavailable,
                         "it could not be probed: " + current_error().message};
    }
  });
}

Digest Admission::key_of(const ConfiguredPlugin& plugin, StatCache& files,
                         uint64_t environment) const {
  const Manifest& manifest = plugin.manifest();
  WireWriter key;
  key.text(TENON_VERSION).text(boot_).text(manifest.id).text(manifest.path.native());
  key.text(manifest.library.native()).put(plugin.stamp).options(plugin.open_options());
  key.text(manifest.sha256).text(plugin.settings.trust_sha256).put(plugin.compile_only);
  key.put(plugin.settings.isolated).text(runtime_).put(settings_.probe_timeout_ms);
  key.put(plugin.settings.probe_opens).put(process_restrictions());
  // A new driver changes the loader's cache; a new device, or another container, changes /dev.
  static const std::string worker = worker_program();
  key.put(files.stamp(worker)).put(files.stamp("/etc/ld.so.cache")).put(files.stamp("/dev"));
  key.put(environment);
  return digest_of(key.bytes().data(), key.bytes().size());
}

Verdict Admission::examine(const ConfiguredPlugin& plugin, Depth depth) const {
  const Manifest& manifest = plugin.manifest();
  const Result<LibraryFile> file = screen_library(manifest, plugin.settings);
  if (!file) return {BackendStatus::BadLibrary, file.error().message};
  // An isolated backend is opened in its worker, where a crash or a hang is survived anyway.
  const bool opens =
      plugin.settings.probe_opens && (depth == Depth::Fresh || !plugin.settings.isolated);
  Verdict verdict = probe({.library = manifest.library,
                           .backend_id = manifest.id,
                           .folder = manifest.path.parent_path(),
                           .options = plugin.open_options(),
                           .runtime = plugin.settings.isolated ? "" : runtime_,
                           .trusted = file->trusted,
                           .compile_only = plugin.compile_only,
                           .opens = opens},
                          settings_.probe_timeout_ms);
  verdict.build_id = file->build_id;
  if (verdict.status == BackendStatus::AbiMismatch && !file->pin_note.empty()) {
    verdict.reason += "; " + file->pin_note;
  }
  return verdict;
}

}  // namespace tenon
