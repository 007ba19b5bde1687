#include "catalog/scan.hpp"

#include <strings.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "platform/file_facts.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

/// In capitals too, as a file that came through Windows or a FAT volume may have it.
bool has_json_extension(const std::filesystem::path& path) {
  return strcasecmp(path.extension().c_str(), ".json") == 0;
}

class Scanner {
 public:
  Scanner(const HostSettings& settings, const Logger& log) : settings_(settings), log_(log) {}

  /// `source` says who named the folder, and is empty if it need not exist.
  void add_folder(const std::filesystem::path& given, std::string_view source) {
    if (given.empty()) return;
    ++rank_;
    std::error_code failure;
    read_folder(std::filesystem::absolute(given, failure), source, true);
  }

  std::vector<ScannedPlugin> sorted() && {
    std::ranges::sort(found_, comes_before);
    std::vector<ScannedPlugin> scanned;
    scanned.reserve(found_.size());
    for (Found& found : found_) scanned.push_back(std::move(found.scanned));
    return scanned;
  }

 private:
  struct Found {
    ScannedPlugin scanned;
    int rank;
  };

  static bool comes_before(const Found& first, const Found& second) {
    const Manifest& a = *first.scanned.manifest;
    const Manifest& b = *second.scanned.manifest;
    if (a.id != b.id) return a.id < b.id;
    if (first.rank != second.rank) return first.rank < second.rank;
    // One too broken to give its version may be the newest. It goes first, so that it is reported.
    if (a.version.empty() != b.version.empty()) return a.version.empty();
    if (const int newer = compare_versions(a.version, b.version)) return newer > 0;
    if (a.priority != b.priority) return a.priority > b.priority;
    return a.path.native() < b.path.native();
  }

  void read_folder(const std::filesystem::path& folder, std::string_view source, bool descend) {
    const FileStamp stamp = stamp_of(folder);
    const bool first_visit = visited_.emplace(stamp.device, stamp.inode).second;
    if (!first_visit && !descend) return;
    std::error_code failure;
    for (std::filesystem::directory_iterator entry(folder, failure), end; entry != end;
         entry.increment(failure)) {
      const std::filesystem::path& path = entry->path();
      // Hidden names are skipped, so that an installer can unpack under one and then rename.
      if (path.native()[path.native().rfind('/') + 1] == '.') continue;
      std::error_code ignored;
      if (entry->is_directory(ignored)) {
        if (descend) read_folder(path, {}, false);
      } else if (first_visit && has_json_extension(path) && !is_config_file(path)) {
        add_manifest(path);
      }
    }
    if (failure && (!source.empty() || failure != std::errc::no_such_file_or_directory)) {
      log_.warning_once(
          formatted("cannot read the plugin folder {}{}: {}", in_quotes(folder.native()),
                    source.empty() ? "" : formatted(" (from {})", source), failure.message()));
    }
  }

  bool is_config_file(const std::filesystem::path& path) const {
    return !settings_.file.empty() && path.filename() == settings_.file.filename() &&
           stamp_of(path) == stamp_of(settings_.file);
  }

  void add_manifest(const std::filesystem::path& path) {
    ManifestFile file = read_manifest(path);
    ScannedPlugin scanned = {std::make_shared<const Manifest>(std::move(file.manifest)), {}};
    if (file.error) scanned.fault = std::move(file.error->message);
    found_.push_back({std::move(scanned), rank_});
  }

  const HostSettings& settings_;
  const Logger& log_;
  int rank_ = 0;
  std::set<std::pair<uint64_t, uint64_t>> visited_;
  std::vector<Found> found_;
};

}  // namespace

std::string label_of(const Manifest& manifest) {
  if (manifest.id.empty()) return printable(manifest.path.native());
  return printable(manifest.version.empty() ? manifest.id : manifest.id + ' ' + manifest.version);
}

std::vector<ScannedPlugin> scan_plugin_folders(const HostOptions& options,
                                               const HostSettings& settings, const Logger& log) {
  Scanner scanner(settings, log);
  for (const auto& folder : options.plugin_dirs) scanner.add_folder(folder, "--plugin-dir");
  const auto add_listed = [&](const char* variable) {
    // An empty entry is skipped, where PATH would take it for the working directory.
    const std::string list = environment_variable(variable);
    for (size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
      end = std::min(list.find(':', begin), list.size());
      scanner.add_folder(list.substr(begin, end - begin), variable);
    }
  };
  add_listed("TENON_PLUGIN_PATH");
  for (const auto& folder : settings.plugin_dirs) scanner.add_folder(folder, "\"plugin_dirs\"");
  for (const auto& folder : options.extra_plugin_dirs) scanner.add_folder(folder, {});
  add_listed("TENON_EXTRA_PLUGIN_PATH");
  scanner.add_folder(installation_folder() / "plugins", {});
  return std::move(scanner).sorted();
}

}  // namespace tenon
