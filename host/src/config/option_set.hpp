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

/// The same for one declaration. The error's text goes on from a subject: "must be at least 1...".
Result<OptionValue> conform_value(const OptionSpec& spec, OptionValue value);
/// Reads text from a command line as `type`. What is not of that type stays a string.
OptionValue value_from_text(OptionType type, std::string_view text);

/// As JSON spells it.
std::string option_text(const OptionValue& value);
/// As a manifest spells them.
std::string_view stage_name(OptionStage stage);
std::string_view type_name(OptionType type);
/// For messages: "an int".
std::string_view type_phrase(OptionType type);

}  // namespace tenon
