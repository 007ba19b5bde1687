// The config's keys for serving and for reloads.
#pragma once

#include <span>
#include <tenon/deployment.hpp>

#include "config/json_fields.hpp"

namespace tenon {

struct ServerLimit {
  std::string_view key;
  int64_t ServerSettings::* member;
  int64_t least;
  int64_t most;
};

/// The keys of `server` that are numbers.
std::span<const ServerLimit> server_limits();

/// From the top level's `server`.
ServerSettings read_server_settings(JsonFields& top_level, FaultList& faults);
/// `base` is the folder of the file.
ModelSettings read_model_settings(JsonFields& model, const std::filesystem::path& base,
                                  FaultList& faults);

}  // namespace tenon
