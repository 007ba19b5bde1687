// Reading a config against made-up manifests, with no plugin folder.
#pragma once

#include "config/config.hpp"
#include "support/results.hpp"

namespace tenon::test {

inline constexpr std::string_view kAcmeOptions = R"(
  "device": {"type": "int", "default": 0, "min": 0, "max": 7, "stage": "open"},
  "gain": {"type": "float", "default": 1, "min": 0.5, "stage": "run"},
  "label": {"type": "string"},
  "unit": {"type": "string", "default": "all", "enum": ["all", "dsp"], "stage": "compile"},
  "winograd": {"type": "bool", "default": true},
)";

/// `members` follow the required ones, starting on line 2.
inline std::string manifest_text(std::string_view members, const std::string& version = "2.1.0") {
  return R"({"manifest_version": 1, "id": "acme", "library": "libacme.so", "abi": 1, "version": ")" +
         version + "\",\n" + std::string(members) + "}";
}

inline ManifestPtr acme(const std::string& version = "2.1.0", const std::string& more = "") {
  ManifestFile file = parse_manifest(
      manifest_text("\"options\": {" + std::string(kAcmeOptions) + more + "}", version), "a.json");
  if (file.error) throw Exception(*file.error);
  return std::make_shared<Manifest>(std::move(file.manifest));
}

/// A file named deploy.json, read and checked.
struct Reading {
  explicit Reading(std::string_view text, HostOptions overrides = {},
                   std::vector<ManifestPtr> manifests = {acme()})
      : installed(std::move(manifests)) {
    overrides.config_file = "deploy.json";
    const Result<Config> read = Config::parse(text, overrides);
    if (read) config = read.get();
    status = read ? config.check(installed, logger) : Status(read.error());
  }

  std::string failure() const { return failure_of(status); }

  /// "value from source", or "unset".
  std::string option(std::string_view key, const Scope& scope = {}, size_t manifest = 0,
                     const LoadBackendOptionsMap& caller = {}) const {
    if (!status) return failure();
    for (const EffectiveOption& set : config.options(*installed[manifest], scope, caller, logger)) {
      if (set.key == key) return option_text(set.value) + " from " + set.source;
    }
    return "unset";
  }

  std::vector<ManifestPtr> installed;
  CapturedLog log;
  Logger logger{log.callback()};
  Config config;
  Status status;
};

/// A config that gives acme these options, starting on line 2.
inline std::string acme_options(std::string_view members) {
  return "{\"backends\": {\"acme\": {\"options\": {\n" + std::string(members) + "}}}}";
}

}  // namespace tenon::test
