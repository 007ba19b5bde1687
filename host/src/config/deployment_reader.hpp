// The config's keys for serving and for reloads.
#pragma once

#include <tenon/deployment.hpp>

#include "config/json_fields.hpp"

namespace tenon {

/// From the top level's `server`.
ServerSettings read_server_settings(JsonFields& top_level, FaultList& faults);
/// `base` is the folder of the file.
ModelSettings read_model_settings(JsonFields& model, const std::filesystem::path& base,
                                  FaultList& faults);

}  // namespace tenon
