// Reading what a command prints with --json.
#pragma once

#include <gtest/gtest.h>

#include <boost/json.hpp>

#include "support/files.hpp"

namespace tenon::test {

/// Runs `tenon` with --json, and expects this exit status.
inline boost::json::object tenon_json(std::vector<std::string> arguments, int status = 0) {
  arguments.emplace_back("--json");
  const Finished finished = run_tenon(std::move(arguments));
  EXPECT_EQ(finished.status, status) << finished.err << finished.out;
  return boost::json::parse(finished.out).as_object();
}

/// The first object of a list that has this "name".
inline boost::json::object named(const boost::json::value& list, std::string_view name) {
  for (const boost::json::value& item : list.as_array()) {
    if (item.at("name").as_string() == name) return item.as_object();
  }
  throw std::runtime_error(std::string(name) + " is not in " + boost::json::serialize(list));
}

inline std::string string_at(const boost::json::object& object, std::string_view key) {
  return std::string(object.at(key).as_string());
}

}  // namespace tenon::test
