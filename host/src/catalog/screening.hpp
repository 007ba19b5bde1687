// The first step of admission, in which no plugin code runs.
#pragma once

#include "catalog/admission.hpp"

namespace tenon {

/// The checks that are cheap enough for every launch: the manifest, `enabled`, `abi`, `requires`,
/// and who can replace the files.
Verdict screen(const ConfiguredPlugin& plugin, const HostSettings& settings, StatCache& files);

struct LibraryFile {
  std::string build_id;
  /// Whether the config's `trust_sha256` is this file's.
  bool trusted = false;
  /// Says so if it is another file's.
  std::string pin_note = {};
};

/// The checks that read the library: its format, architecture and checksum.
Result<LibraryFile> screen_library(const Manifest& manifest, const BackendSettings& settings);

}  // namespace tenon
