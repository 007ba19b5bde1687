// Backend options: what a manifest declares, and what a caller sets.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/export.hpp>
#include <variant>
#include <vector>

namespace tenon {

/// In the order of OptionType.
using OptionValue = std::variant<bool, int64_t, double, std::string>;

enum class OptionType { Bool, Int, Float, String };

/// What an option can change: the device; placement and blobs; a delegate; a single run.
enum class OptionStage { Open, Compile, Init, Run };

/// One option of a manifest.
struct OptionSpec {
  std::string key;
  OptionType type = OptionType::String;
  OptionStage stage = OptionStage::Init;
  std::optional<OptionValue> default_value;
  std::optional<OptionValue> min;
  std::optional<OptionValue> max;
  /// The manifest's `enum`; empty if any value will do.
  std::vector<OptionValue> choices;
  std::string description;
  /// The values that `tenon tune` tries.
  std::vector<OptionValue> tune = {};
};

/// Options by backend id, which override the config file's. A load copies the map.
class TENON_API LoadBackendOptionsMap {
 public:
  using Options = std::map<std::string, OptionValue, std::less<>>;
  using Backends = std::map<std::string, Options, std::less<>>;

  /// Replaces an earlier value of the key.
  void set(std::string_view backend_id, std::string_view key, OptionValue value);
  /// Null if it is not set. Valid until the map changes.
  const OptionValue* get(std::string_view backend_id, std::string_view key) const;
  /// Empty for an id that has none.
  const Options& options(std::string_view backend_id) const;
  bool contains(std::string_view backend_id) const { return backends_.contains(backend_id); }

  /// Enumerates (backend id, options) in order of id.
  Backends::const_iterator begin() const { return backends_.begin(); }
  Backends::const_iterator end() const { return backends_.end(); }
  size_t size() const { return backends_.size(); }
  bool empty() const { return backends_.empty(); }

 private:
  Backends backends_;
};

}  // namespace tenon
