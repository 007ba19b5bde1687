// The two jobs of tenon-worker. Each takes its orders from the channel.
#pragma once

#include "platform/channel.hpp"

namespace tenon {

/// The host is trusted; this only stops a stray write from being taken for a length.
inline constexpr size_t kMaxOrderBytes = size_t{1} << 32U;
/// A longer message or name from a plugin is cut, since the host refuses an oversized report.
inline constexpr size_t kMaxTextBytes = size_t{1} << 20U;

/// Loads one plugin and asks whether it works here.
void run_probe(const Channel& host);

/// Runs one isolated backend until the host hangs up.
void run_server(const Channel& host);

}  // namespace tenon
