// What the check's two processes say to each other.
#pragma once

#include <map>

#include "bridge/remote/wire.hpp"
#include "tools/check/plugin_check.hpp"

namespace tenon::check {

inline constexpr size_t kMaxCheckMessage = size_t{1} << 30U;

/// The one message to the child.
struct Assignment {
  CheckSettings settings;
  /// What earlier processes have settled.
  std::map<std::string, Outcome, std::less<>> finished = {};
  /// What the last one left for this one.
  std::string handover = {};

  std::string encode() const;
  static Assignment decode(std::string_view bytes);
};

/// The first field of each message from the child.
enum class Note {
  Begin,     // name
  Case,      // summary, then (path, bytes) pairs: what is tried next, to be saved if it fails
  Result,    // name, outcome, detail
  Handover,  // bytes: a new process is to go on with the current check
  Done,
};

/// The host that gives the plugin its options, and the reference its answers.
HostOptions host_options_for(const CheckSettings& settings, const Manifest& manifest);

}  // namespace tenon::check
