// The config file, with the caller's overrides laid over it.
#pragma once

#include <span>
#include <tenon/deployment.hpp>
#include <tenon/host.hpp>

#include "base/logger.hpp"
#include "config/option_set.hpp"

namespace tenon {

/// The only backend that the host names.
inline constexpr std::string_view kFallbackId = "portable";

/// "acme" or "acme@2.1".
struct BackendRef {
  std::string id;
  std::string pin = {};

  std::string text() const { return pin.empty() ? id : id + '@' + pin; }
};

Result<BackendRef> parse_backend_ref(std::string_view text);

/// Which sections apply. With no model, only the top level does.
struct Scope {
  std::string model = {};
  std::string method = {};
};

struct PlaceRule {
  /// A glob over the model's own node names.
  std::string nodes;
  BackendRef backend;
  /// "deploy.json:12:7", for messages.
  std::string source;

  bool matches(std::string_view node_name) const;
};

struct BackendOrder {
  std::vector<BackendRef> backends;
  /// True for `use`, false for `prefer`.
  bool exclusive = false;
  bool fallback = true;
  /// The first rule that matches a node decides.
  std::vector<PlaceRule> place;
};

/// One backend's section, options aside.
struct BackendSettings {
  bool enabled = true;
  bool isolated = false;
  /// For one call into an isolated backend; 0 for no limit.
  int64_t timeout_ms = 0;
  bool never_compile = false;
  /// Lower-case hex, or empty.
  std::string trust_sha256;
  /// As in the manifest, unless the config says otherwise.
  bool probe_opens = true;
  /// How long an isolated backend that keeps failing is first set aside.
  int64_t retry_ms = 30'000;
};

/// What holds for the whole host. Paths are absolute.
struct HostSettings {
  /// Empty if there is no file.
  std::filesystem::path file;
  /// The config's own.
  std::vector<std::filesystem::path> plugin_dirs;
  /// 0 if neither the caller nor the file says.
  int threads = 0;
  /// Empty for no cache.
  std::filesystem::path cache_dir;
  int64_t cache_limit_mb = 2048;
  int64_t plan_limit_mb = 256;
  int64_t probe_timeout_ms = 5000;
  bool allow_writable_plugins = false;
};

struct ConfigData;

/// Immutable, and cheap to copy.
class Config {
 public:
  /// As with no file and no overrides.
  Config();

  /// Reads `options.config_file`, if it is not empty. Fails only if that is not JSON at all: other
  /// faults wait for check(), so that all are reported at once.
  static Result<Config> read(const HostOptions& options);
  /// The same from memory, as if `bytes` were in `options.config_file`.
  static Result<Config> parse(std::string_view bytes, const HostOptions& options);
  /// Every fault of the file and the overrides, as one InvalidConfig error. Warnings go to `log`.
  /// Only settings() may be used before this has passed.
  Status check(std::span<const ManifestPtr> installed, const Logger& log) const;
  /// Warns of what `use`, `prefer` and `place` name in any section but is not installed. A load
  /// reports these for its own sections, so check() does not.
  void warn_of_missing_backends(std::span<const ManifestPtr> installed, const Logger& log) const;

  const HostSettings& settings() const;
  const Deployment& deployment() const;
  /// The defaults if the model has no section.
  ModelSettings model(const std::string& name) const;
  /// One for each section: the top level, each model and each of its methods.
  std::vector<Scope> scopes() const;
  BackendOrder order(const Scope& scope) const;
  BackendSettings backend(const Manifest& manifest, const Scope& scope) const;
  /// Where the value of a section's key, or of a backend's, came from: a place, a flag or
  /// "default".
  std::string source_of(std::string_view key, const Scope& scope) const;
  std::string source_of(std::string_view key, const Scope& scope, const Manifest& manifest) const;
  /// Gives the notice for a model that matches no section of a non-empty `models`.
  void note_scope(const Scope& scope, const Logger& log) const;

  /// Checks a caller's map by the rules of the file. Faults are InvalidArgument.
  static Status check_options(const LoadBackendOptionsMap& caller,
                              std::span<const ManifestPtr> installed, const Logger& log);
  /// Merges by precedence. What only another version accepts is left out, with a warning.
  OptionSet options(const Manifest& manifest, const Scope& scope,
                    const LoadBackendOptionsMap& caller, const Logger& log) const;

 private:
  explicit Config(std::shared_ptr<const ConfigData> data) : data_(std::move(data)) {}

  std::shared_ptr<const ConfigData> data_;
};

}  // namespace tenon
