// ONNX's own operator cases, from the folder that the CMake variable TENON_ONNX_TESTS names.
#include <gtest/gtest.h>

#include <boost/json.hpp>
#include <fstream>
#include <set>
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

class OnnxCases : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (cases_.empty())
      GTEST_SKIP() << "skipped ONNX's operator tests: TENON_ONNX_TESTS is not set";
    const Host host = Host::open({.set = settings()}).get();
    std::istringstream order(GetParam());
    for (std::string id; std::getline(order, id, ',');) {
      if (id != "portable" && !host.is_available(id)) GTEST_SKIP() << id << " is not available";
    }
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

  const fs::path cases_ = TENON_ONNX_TESTS;
};

TEST_P(OnnxCases, NoneIsWrongAndThoseThatPassedStillPass) {
  const Finished finished = verify(cases_, {"--json"});
  ASSERT_LE(finished.status, 1) << finished.err;
  ASSERT_FALSE(finished.out.empty()) << finished.err;
  const std::set<std::string> passing = listed_cases("passing.txt");
  const std::set<std::string> inexact = listed_cases("inexact.txt");
  const boost::json::value report = boost::json::parse(finished.out);
  for (const boost::json::value& result : report.at("cases").as_array()) {
    const std::string name = result.at("name").as_string().c_str();
    const boost::json::string& verdict = result.at("verdict").as_string();
    if (inexact.contains(name)) {
      const TempDir copy;
      const fs::path folder = copy.write("data.json", R"({"atol": 3e-7})").parent_path();
      fs::copy(result.at("path").as_string().c_str(), folder, fs::copy_options::recursive);
      const Finished again = verify(folder, {"--strict"});
      EXPECT_EQ(again.status, 0) << again.out;
    } else if (verdict == "wrong" || (verdict != "passed" && passing.contains(name))) {
      ADD_FAILURE() << name << " is " << verdict << ": " << result.at("reason");
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Order, OnnxCases,
                         ::testing::Values("portable", "onednn,portable", "vulkan,portable",
                                           "vulkan,onednn,portable"),
                         [](const auto& order) {
                           std::string name = order.param;
                           std::ranges::replace(name, ',', '_');
                           return name;
                         });

}  // namespace
}  // namespace tenon::test
