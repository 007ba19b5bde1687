// One way to run the model, and the config file that says so.
#pragma once

#include <boost/json/object.hpp>
#include <map>

#include "../command.hpp"
#include "config/config.hpp"

namespace tenon::cli::tune {

/// With nothing set, it is the default: whatever the user's config and flags give.
struct Choice {
  std::vector<std::string> backends = {};
  /// `use`, or else `prefer`.
  bool exclusive = true;
  /// Of the first backend.
  std::map<std::string, OptionValue> options = {};
  /// 0 to leave the budget as it is.
  int threads = 0;

  /// "onednn winograd=false, 2 threads".
  std::string label() const;
};

/// The user's config with the command's flags written into it, so that it needs no flag.
class BaseConfig {
 public:
  /// `scope` is the model's and the method's.
  BaseConfig(const Arguments& arguments, const Host& host, Scope scope);

  /// Its paths are absolute.
  boost::json::object with(const Choice& choice) const;
  /// The same for a file in `folder`: what the user wrote relative to that folder stays so.
  boost::json::object with(const Choice& choice, const std::filesystem::path& folder) const;
  /// Whether --set gave this option, which is then not varied.
  bool is_fixed(const std::string& backend, const std::string& key) const;

 private:
  boost::json::object& section_in(boost::json::object& config) const;
  void add_flags(const Arguments& arguments, const Host& host);

  Scope scope_;
  std::filesystem::path folder_;
  boost::json::object config_;
  std::vector<std::pair<std::string, std::string>> fixed_;
};

}  // namespace tenon::cli::tune
