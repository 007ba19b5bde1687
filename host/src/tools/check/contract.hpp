// The checks of the contract that need only some samples that are known to run right.
// Each returns what it checked, and throws what went wrong.
#pragma once

#include "tools/check/rig.hpp"

namespace tenon::check {

struct Workbench {
  const Subject& subject;
  std::span<const Sample> samples;
  /// Told of each sample before it is tried, and of null when what follows is about none.
  std::function<void(const Sample*)> announce;
};

std::string check_lifecycle(const Workbench& bench);
std::string check_option(const Workbench& bench, const OptionSpec& option);
std::string check_concurrency(const Workbench& bench);
/// Copies, and runs on tensors that lie on the device.
std::string check_device_memory(const Workbench& bench);

/// What a compiled program would hold of the samples; empty if that is nothing.
std::string store_samples(const Workbench& bench);
/// In another process than the one that stored them.
std::string check_stored(const Workbench& bench, std::string_view stored);

}  // namespace tenon::check
