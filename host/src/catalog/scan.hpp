// Finding manifests.
#pragma once

#include "config/config.hpp"

namespace tenon {

struct ScannedPlugin {
  ManifestPtr manifest;
  /// Why the manifest is bad; its id and version may then be empty.
  std::optional<std::string> fault;
};

/// "acme 2.1.0", or the path of a manifest that has no id.
std::string label_of(const Manifest& manifest);

/// Every manifest in the plugin folders, in order of id and then best first: the earlier folder,
/// the higher version, the higher priority.
std::vector<ScannedPlugin> scan_plugin_folders(const HostOptions& options,
                                               const HostSettings& settings, const Logger& log);

}  // namespace tenon
