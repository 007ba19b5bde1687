// The second step of admission: a child process loads the plugin and asks it.
#pragma once

#include "bridge/remote/probe_protocol.hpp"

namespace tenon {

/// Leaves no process behind. Throws if none could be started.
Verdict probe(const ProbeRequest& request, int64_t timeout_ms);

}  // namespace tenon
