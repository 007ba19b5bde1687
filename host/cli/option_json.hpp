// An option's value in a JSON report.
#pragma once

#include <boost/json/value.hpp>
#include <tenon/options.hpp>

#include "base/text.hpp"

namespace tenon::cli {

inline boost::json::value json_of_option_value(const OptionValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* whole = std::get_if<int64_t>(&value)) return *whole;
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return boost::json::string(valid_utf8(std::get<std::string>(value)));
}

}  // namespace tenon::cli
