// A plugin's manifest.
#pragma once

#include <filesystem>
#include <tenon/options.hpp>
#include <tenon/result.hpp>

namespace tenon {

/// Negative, zero or positive, as `a` is older than, the same as or newer than `b`.
int compare_versions(std::string_view a, std::string_view b);
/// "2" and "2.1" match "2.1.0". An empty pin matches every version.
bool version_matches(std::string_view version, std::string_view pin);

/// Letters, digits, "_" and "-": an id names files, and ends at the "." of `--set` or a pin's "@".
bool is_backend_id(std::string_view text);
/// Numbers with dots between, then optionally "-rc.1" or "+build".
bool is_version(std::string_view text);

struct Requirements {
  std::vector<std::string> arch;
  std::vector<std::string> cpu_features;
  /// Absolute.
  std::vector<std::filesystem::path> files;
  /// Keys that this release does not know, and so cannot show to be met.
  std::vector<std::string> unknown;
};

struct Manifest {
  /// Both absolute.
  std::filesystem::path path;
  std::filesystem::path library;
  std::string id;
  std::string version;
  std::string description;
  int64_t abi = 0;
  int64_t priority = 70;
  /// Lower-case hex, or empty.
  std::string sha256;
  bool offline_compile = false;
  /// Unless it is named, it is opened only for a model with an operator that no other knows.
  bool standby = false;
  /// False if the device opens slowly or only once, so that a probe must stop before `open`.
  bool probe_opens = true;
  Requirements requirements;
  /// Sorted by key.
  std::vector<OptionSpec> options;
  /// One for each unknown key.
  std::vector<std::string> notes;

  const OptionSpec* find_option(std::string_view key) const;
};

using ManifestPtr = std::shared_ptr<const Manifest>;

struct ManifestFile {
  /// With an error, only `path` and what could be read of `id` and `version` are meaningful.
  Manifest manifest;
  /// Every fault, a line each, with file, line and column.
  std::optional<Error> error;
};

/// Never blocks on a FIFO, and reads no more than the size limit.
ManifestFile read_manifest(const std::filesystem::path& path);
/// The same from memory, as if `bytes` were at `path`.
ManifestFile parse_manifest(std::string_view bytes, const std::filesystem::path& path);

}  // namespace tenon
