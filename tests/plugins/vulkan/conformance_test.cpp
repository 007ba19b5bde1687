// ONNX's own operator cases, from the folder that the CMake variable TENON_ONNX_TESTS names.
#include <cstdlib>

#include "harness.hpp"
#include "tools/verify.hpp"

namespace tenon::test {
namespace {

TEST_F(Vulkan, EveryOnnxCaseThatItTakesPasses) {
  if (std::string_view(ONNX_NODE_TESTS).empty()) {
    const char* ci = std::getenv("CI");
    ASSERT_FALSE(ci != nullptr && std::string_view(ci) == "true") << "TENON_ONNX_TESTS is not set";
    GTEST_SKIP() << "TENON_ONNX_TESTS is not set";
  }
  expects_silence = false;  // the importer has warnings for some cases
  // Opening the device again for each case would take most of the time.
  Net held;
  held.output(held.node("Neg", {held.random({4})}));
  const Module keeps_device_open = load(held).get();

  int on_device = 0;
  const std::vector<std::filesystem::path> folders = find_cases(ONNX_NODE_TESTS).get();
  for (const std::filesystem::path& folder : folders) {
    const CaseResult result = verify_case(host(), folder, {}).get();
    EXPECT_NE(verdict_name(result.verdict), "wrong") << folder << ": " << result.reason;
    if (!result.backends.empty()) ++on_device;
  }
  EXPECT_THAT(log.text, ::testing::Not(HasSubstr("validation layer")));
  // Declining a case must not become a way to pass.
  EXPECT_GE(on_device, 400);
}

}  // namespace
}  // namespace tenon::test
