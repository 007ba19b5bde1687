// How two versions of a program or a method differ.
#pragma once

#include "runtime/method_state.hpp"

namespace tenon {

/// Whether they were read from the same bytes, external data included.
bool same_bytes(const ProgramState& before, const ProgramState& after);
/// Whether `file` failed to load only because it, or external data of this very program, is gone.
bool was_only_removed(const ProgramState& program, const std::filesystem::path& file,
                      const Error& failure);

/// A line for each option with another value. With `only_set`, a new default does not count.
std::vector<std::string> changed_options(const OpenBackend& before, const OpenBackend& after,
                                         bool only_set);
/// A line for each difference in the inputs, outputs, backends and their settings.
std::vector<std::string> changes_between(MethodState& before, MethodState& after);

/// Throws if a backend that was serving is still installed and enabled, but cannot load or
/// initialise: moving its work to the fallback is for the operator to ask for.
void require_same_service(MethodState& before, MethodState& after);

}  // namespace tenon
