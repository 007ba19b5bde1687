// The two jobs of tenon-worker. Each takes its orders from the channel.
#pragma once

#include "platform/channel.hpp"

namespace tenon {

/// The host is trusted; this only stops a stray write from being taken for a length.
inline constexpr size_t kMaxOrderBytes = size_t{1} << 32U;

/// Loads one plugin and asks whether it works here.
void run_probe(const Channel& host);

}  // namespace tenon
