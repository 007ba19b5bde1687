// What the host asks of a probe, and what the probe answers.
#pragma once

#include <tenon/plugin_abi.h>

#include <tenon/host.hpp>

#include "bridge/remote/wire.hpp"
#include "platform/library.hpp"

namespace tenon {

struct ProbeRequest {
  std::string library;
  std::string backend_id;
  std::string folder;
  /// The open stage's.
  OptionSet options;
  /// The host's C++ runtime, which a plugin that runs in the host must be able to use; else empty.
  std::string runtime;
  /// The config pins this file, so its marker may be 0 or missing.
  bool trusted = false;
  bool compile_only = false;
  /// Also open the backend, ask for its description and patterns, and close it.
  bool opens = false;

  void write(WireWriter& out) const;
  static ProbeRequest read(WireReader& in);
};

/// A library that loading the plugin brought in.
struct Dependency {
  std::string path;
  FileStamp stamp;
  /// Found through the plugin's own folder or run path. Only then is `image` set.
  bool bundled = false;
  Digest image;
};

struct Verdict {
  BackendStatus status = BackendStatus::Available;
  std::string reason = {};
  std::string device = {};
  /// Set if it passed although `open` failed, as it does while the device is busy.
  std::string note = {};
  std::vector<Dependency> dependencies = {};
  /// Of the library's bytes.
  std::string build_id = {};
  /// What `describe` said, if the probe opened the backend.
  bool only_when_named = false;

  bool passed() const { return status == BackendStatus::Available; }
  void write(WireWriter& out) const;
  static Verdict read(WireReader& in);
};

/// A probe reports each step before it takes it, with its verdict so far, so that the host can say
/// in which step it died.
enum class ProbeStep { Load, Marker, Entry, IsAvailable, Open, Close, Done };

/// Finds tenon_plugin_entry and reads the table that it returns.
Result<TenonPluginApi> plugin_table_of(const Library& library);

/// What to add to a failure that isolation would cure.
std::string isolation_hint(std::string_view backend_id);

}  // namespace tenon
