// ONNX's own operator cases and the field cases, from the folders that the CMake variables
// TENON_ONNX_TESTS and TENON_FIELD_CASES name.
#include <gtest/gtest.h>

#include <algorithm>
#include <boost/json.hpp>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <tenon/host.hpp>

#include "support/files.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

std::set<std::string> listed_cases(const char* file) {
  std::ifstream list(source_dir() / "tests/plugins/portable/conformance" / file);
  std::set<std::string> names;
  for (std::string line; std::getline(list, line);) {
    if (!line.empty() && line[0] != '#') names.insert(line);
  }
  EXPECT_FALSE(names.empty()) << file;
  return names;
}

class Cases : public ::testing::TestWithParam<const char*> {
 protected:
  Cases(const char* variable, fs::path folder) : variable_(variable), cases_(std::move(folder)) {}

  // In CI, a test that cannot run has failed.
  void SetUp() override {
    const std::string obstacle = find_obstacle();
    if (obstacle.empty()) return;
    const char* ci = std::getenv("CI");
    ASSERT_FALSE(ci != nullptr && std::string_view(ci) == "true") << obstacle;
    GTEST_SKIP() << obstacle;
  }

  std::string find_obstacle() const {
    if (cases_.empty()) return variable_ + " is not set";
    const Host host = Host::open({.set = settings()}).get();
    std::istringstream order(GetParam());
    for (std::string id; std::getline(order, id, ',');) {
      if (id != "portable" && !host.is_available(id)) return id + " is not available";
    }
    return "";
  }

  // CI has no GPU.
  static std::vector<std::string> settings() {
    if (!std::string_view(GetParam()).starts_with("vulkan")) return {};
    return {"vulkan.allow_software=true"};
  }

  static Finished verify(const fs::path& folder, std::vector<std::string> flags) {
    for (const std::string& setting : settings()) flags.insert(flags.end(), {"--set", setting});
    flags.insert(flags.begin(), {"verify", folder, "--use", GetParam()});
    return run_tenon(std::move(flags));
  }

  const std::string variable_;
  const fs::path cases_;
};

class OnnxCases : public Cases {
 protected:
  OnnxCases() : Cases("TENON_ONNX_TESTS", TENON_ONNX_TESTS) {}
};

class FieldCases : public Cases {
 protected:
  FieldCases() : Cases("TENON_FIELD_CASES", TENON_FIELD_CASES) {}
};

TEST_P(FieldCases, AllPass) {
  const Finished finished = verify(cases_, {"--strict"});
  EXPECT_EQ(finished.status, 0) << finished.out << finished.err;
}

TEST_P(OnnxCases, NoneIsWrongAndThoseThatPassedStillPass) {
  const Finished finished = verify(cases_, {"--json"});
  ASSERT_LE(finished.status, 1) << finished.err;
  ASSERT_FALSE(finished.out.empty()) << finished.err;
  std::set<std::string> passing = listed_cases("passing.txt");
  const std::set<std::string> inexact = listed_cases("inexact.txt");
  const boost::json::value report = boost::json::parse(finished.out);
  for (const boost::json::value& result : report.at("cases").as_array()) {
    const std::string name = result.at("name").as_string().c_str();
    const boost::json::string& verdict = result.at("verdict").as_string();
    const bool must_pass = passing.erase(name) != 0;
    if (inexact.contains(name)) {
      const TempDir copy;
      const fs::path folder = copy.write("data.json", R"({"atol": 3e-7})").parent_path();
      fs::copy(result.at("path").as_string().c_str(), folder, fs::copy_options::recursive);
      const Finished again = verify(folder, {"--strict"});
      EXPECT_EQ(again.status, 0) << again.out;
    } else if (verdict == "wrong" || (verdict != "passed" && must_pass)) {
      ADD_FAILURE() << name << " is " << verdict << ": " << result.at("reason");
    }
  }
  EXPECT_TRUE(passing.empty()) << "the folder lacks " << passing.size() << " cases, such as "
                               << *passing.begin();
}

std::string order_name(const ::testing::TestParamInfo<const char*>& order) {
  std::string name = order.param;
  std::ranges::replace(name, ',', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Order, OnnxCases,
                         ::testing::Values("portable", "onednn,portable", "vulkan,portable",
                                           "vulkan,onednn,portable"),
                         order_name);
INSTANTIATE_TEST_SUITE_P(Order, FieldCases,
                         ::testing::Values("portable", "onednn,portable", "vulkan,portable"),
                         order_name);

}  // namespace
}  // namespace tenon::test
