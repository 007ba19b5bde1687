// Whether a plugin would get other code in this process than it got in its probe.
#pragma once

#include "bridge/backend.hpp"
#include "catalog/admission.hpp"

namespace tenon {

/// For a plugin that passed. The loader silently prefers a library of the same name that is loaded
/// already, and a symbol of the same name that the application exports. The reason names either.
Refusal find_library_clash(const ConfiguredPlugin& plugin);

}  // namespace tenon
