// What loading a compiled method asks beyond loading an ONNX one.
#pragma once

#include "catalog/method_backends.hpp"
#include "runtime/program_state.hpp"
#include "services/services.hpp"

namespace tenon {

/// Throws if one of the method's weights fails its checksum.
void verify_weights(const ProgramMethod& method, Services& services);

/// Lays a backend's stored compile options over its defaults. Throws if the config or the caller
/// set one otherwise.
void adopt_compile_options(OptionSet& options, const Manifest& manifest, const SavedWork& saved);

/// Why the stored work cannot run on these backends without compiling; empty if it can.
Refusal judge_saved_work(const MethodBackends& backends, const SavedWork& saved);

}  // namespace tenon
