// The options that one backend ends up with.
#pragma once

#include <tenon/options.hpp>
#include <tenon/result.hpp>

#include "config/manifest.hpp"

namespace tenon {

struct EffectiveOption {
  std::string key;
  OptionValue value;
  OptionStage stage = OptionStage::Init;
  /// Where the value came from, for people: "default", "deploy.json:12:7".
  std::string source;
};

/// Sorted by key. Holds each option that was set or has a default.
using OptionSet = std::vector<EffectiveOption>;

/// `value` in the type that the manifest declares (4.0 for an int, 4 for a float), or an error that
/// names the backend, the key and what is allowed.
Result<OptionValue> check_option(const Manifest& manifest, std::string_view key, OptionValue value);

/// As JSON spells it.
std::string option_text(const OptionValue& value);
/// As a manifest spells them.
std::string_view stage_name(OptionStage stage);
std::string_view type_name(OptionType type);

}  // namespace tenon
