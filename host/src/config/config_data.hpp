// What a config file and the caller's overrides say, before any manifest is known.
#pragma once

#include "config/config.hpp"
#include "config/json_document.hpp"

namespace tenon {

struct WrittenOption {
  std::string key;
  OptionValue value;
  /// From `--set`: a string that each manifest reads by the type that it declares.
  bool untyped = false;
  std::string source = {};
  /// Only if it is from the file.
  std::optional<TextPosition> key_at = {};
  TextPosition value_at = {};
};

/// Where each key of a section was written.
using KeySources = std::map<std::string, std::string, std::less<>>;

struct BackendSection {
  BackendRef backend;
  std::string source;
  std::vector<WrittenOption> options = {};
  std::optional<bool> enabled = {};
  std::optional<bool> isolated = {};
  std::optional<int64_t> timeout_ms = {};
  std::optional<bool> never_compile = {};
  std::optional<std::string> trust_sha256 = {};
  std::optional<bool> probe_opens = {};
  std::optional<int64_t> retry_ms = {};
  KeySources sources = {};
};

struct WrittenOrder {
  std::vector<BackendRef> backends;
  bool exclusive = false;
  std::string source;
};

/// One level of precedence: the top of the file, a model, a method, or the caller.
struct ConfigSection {
  std::string name;
  std::optional<WrittenOrder> order;
  std::optional<bool> fallback;
  std::vector<PlaceRule> place;
  std::vector<BackendSection> backends;
  KeySources sources;
  /// The file's models, or a model's methods.
  std::vector<ConfigSection> children;
};

struct ConfigData {
  HostSettings settings;
  Deployment deployment;
  ConfigSection file;
  ConfigSection overrides;
  FaultList faults;
};

}  // namespace tenon
