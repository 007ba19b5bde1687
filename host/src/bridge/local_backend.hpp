// Calls into a plugin that is loaded in this process.
#pragma once

#include "bridge/backend.hpp"

namespace tenon {

using PluginEntry = const TenonPluginApi* (*)(const TenonHostApi*);

/// Calls tenon_plugin_entry and copies its table at this host's size: a longer one is cut, and what
/// a shorter one lacks is null. Fails if a required function is missing.
Result<TenonPluginApi> read_plugin_table(PluginEntry entry);

Refusal call_is_available(const TenonPluginApi& api, const OpenRequest& request);

/// Calls open, describe and patterns.
Result<std::shared_ptr<Backend>> open_local_backend(const TenonPluginApi& api,
                                                    const OpenRequest& request);

}  // namespace tenon
