// What `tenon backends` says is missing.
#include <boost/json.hpp>

#include "stand_in.hpp"
#include "support/files.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

std::string text_of(const boost::json::value& value) { return value.as_string().c_str(); }

/// "<status>: <reason>" for vulkan. Whatever that is, portable must still be available.
std::string vulkan_status(const Words& variables, const Words& options = {}) {
  Words command = {"env"};
  command.insert(command.end(), variables.begin(), variables.end());
  command.insert(command.end(), {build_dir() / "bin" / "tenon", "backends", "--json"});
  for (const std::string& option : options) command.insert(command.end(), {"--set", option});
  const Finished listed = run_program(command);
  EXPECT_EQ(listed.status, 0) << listed.err;

  std::string found;
  const boost::json::value report = boost::json::parse(listed.out);
  for (const boost::json::value& backend : report.at("backends").as_array()) {
    const std::string status = text_of(backend.at("status"));
    if (backend.at("id") == "portable") {
      EXPECT_EQ(status, "available");
    } else if (backend.at("id") == "vulkan") {
      found = status == "available" ? status : status + ": " + text_of(backend.at("reason"));
    }
  }
  return found;
}

/// Hides every driver but lavapipe.
std::string only_lavapipe() {
  for (const auto& entry : fs::directory_iterator("/usr/share/vulkan/icd.d")) {
    if (entry.path().filename().string().starts_with("lvp_")) {
      return "VK_ICD_FILENAMES=" + entry.path().string();
    }
  }
  throw std::runtime_error("these tests need lavapipe (mesa-vulkan-drivers)");
}

TEST(VulkanAvailability, SaysThatThereIsNoLoader) {
  const TempDir dir;
  dir.write("libvulkan.so.1", "");
  EXPECT_THAT(vulkan_status({"LD_LIBRARY_PATH=" + dir.path().string()}),
              HasSubstr("unavailable: no Vulkan loader"));
}

TEST(VulkanAvailability, SaysThatThereIsNoDriver) {
  const TempDir dir;
  EXPECT_THAT(vulkan_status({"VK_ICD_FILENAMES=" + (dir / "none.json").string()}),
              HasSubstr("unavailable: no Vulkan driver"));
}

TEST(VulkanAvailability, SaysThatThereIsNoDevice) {
  EXPECT_THAT(vulkan_status({"LD_LIBRARY_PATH=" + fixture_dir("vulkan_stand_in").string(),
                             std::string(kHideDevices) + "=1"}),
              HasSubstr("unavailable: no Vulkan device: a driver is installed"));
}

TEST(VulkanAvailability, ASoftwareDeviceNeedsLeaveEvenWhenNamed) {
  EXPECT_THAT(vulkan_status({only_lavapipe()}),
              HasSubstr("unavailable: only a software Vulkan device: llvmpipe"));
  EXPECT_THAT(vulkan_status({only_lavapipe()}, {"vulkan.device=0"}),
              HasSubstr("set allow_software"));
  EXPECT_EQ(vulkan_status({only_lavapipe()}, {"vulkan.allow_software=true"}), "available");
}

TEST(VulkanAvailability, ADeviceIsChosenByIndexOrPartOfItsName) {
  const auto choosing = [](const std::string& device) {
    return vulkan_status({only_lavapipe()},
                         {"vulkan.allow_software=true", "vulkan.device=" + device});
  };
  EXPECT_EQ(choosing("0"), "available");
  EXPECT_EQ(choosing("LLVMp"), "available");
  EXPECT_THAT(choosing("1"), HasSubstr("no Vulkan device matches \"1\"; there are 0: llvmpipe"));
  EXPECT_THAT(choosing("radeon"), HasSubstr("no Vulkan device matches \"radeon\""));
}

TEST(VulkanAvailability, SaysThatTheValidationLayerIsMissing) {
  const TempDir dir;
  EXPECT_THAT(vulkan_status({"VK_LAYER_PATH=" + dir.path().string()},
                            {"vulkan.allow_software=true", "vulkan.validation=true"}),
              HasSubstr("VK_LAYER_KHRONOS_validation is not installed"));
}

}  // namespace
}  // namespace tenon::test
