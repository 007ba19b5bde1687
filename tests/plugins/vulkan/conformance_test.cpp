// The cases in the folders that the CMake variables TENON_ONNX_TESTS and TENON_FIELD_CASES name.
#include <cstdlib>

#include "harness.hpp"
#include "tools/verify.hpp"

namespace tenon::test {
namespace {

class VulkanCases : public Vulkan {
 protected:
  /// Declining a case must not become a way to pass, so `least` must run on the device.
  void expect_none_wrong(const std::string& variable, const std::string& root, int least) {
    if (root.empty()) {
      const char* ci = std::getenv("CI");
      ASSERT_FALSE(ci != nullptr && std::string_view(ci) == "true") << variable << " is not set";
      GTEST_SKIP() << variable << " is not set";
    }
    expects_silence = false;  // the importer has warnings for some cases
    // Opening the device again for each case would take most of the time.
    const Module keeps_device_open = load(chain(1, 4)).get();

    int on_device = 0;
    const std::vector<std::filesystem::path> folders = find_cases(root).get();
    for (const std::filesystem::path& folder : folders) {
      const CaseResult result = verify_case(host(), folder, {}).get();
      EXPECT_NE(verdict_name(result.verdict), "wrong") << folder << ": " << result.reason;
      if (!result.backends.empty()) ++on_device;
    }
    EXPECT_THAT(log.text, ::testing::Not(HasSubstr("validation layer")));
    EXPECT_GE(on_device, least);
  }
};

TEST_F(VulkanCases, EveryOnnxCaseThatItTakesPasses) {
  expect_none_wrong("TENON_ONNX_TESTS", ONNX_NODE_TESTS, 1050);
}

TEST_F(VulkanCases, EveryFieldCaseThatItTakesPasses) {
  expect_none_wrong("TENON_FIELD_CASES", FIELD_CASES, 20);
}

}  // namespace
}  // namespace tenon::test
