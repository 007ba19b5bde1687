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
  /// The check whose case crashed the last process, and that case as its Note gave it.
  std::string crashed_check = {};
  std::string crashed_case = {};

  std::string encode() const;
  static Assignment decode(std::string_view bytes);
};

/// The first field of each message from the child.
enum class Note {
  Begin,     // name
  Case,      // summary, how to draw it again, then (path, bytes) pairs to save if it fails
  Result,    // name, outcome, detail, then what is untested
  Smallest,  // no case smaller than `crashed_case` crashes
  Handover,  // bytes: a new process is to go on with the current check
  Done,
};

/// The host that gives the plugin its options, and the reference its answers.
HostOptions host_options_for(const CheckSettings& settings, const Manifest& manifest);

}  // namespace tenon::check
