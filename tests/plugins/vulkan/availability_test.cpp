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

/// vulkan's row of the listing. Whatever that says, portable must still be available.
boost::json::object vulkan_row(const Words& variables, const Words& options) {
  Words command = {"env"};
  command.insert(command.end(), variables.begin(), variables.end());
  command.insert(command.end(), {build_dir() / "bin" / "tenon", "backends", "--json"});
  for (const std::string& option : options) command.insert(command.end(), {"--set", option});
  const Finished listed = run_program(command);
  EXPECT_EQ(listed.status, 0) << listed.err;

  boost::json::object found;
  const boost::json::value report = boost::json::parse(listed.out);
  for (const boost::json::value& backend : report.at("backends").as_array()) {
    if (backend.at("id") == "portable") {
      EXPECT_EQ(backend.at("status"), "available");
    } else if (backend.at("id") == "vulkan") {
      found = backend.as_object();
    }
  }
  return found;
}

/// "<status>: <reason>".
std::string vulkan_status(const Words& variables, const Words& options = {}) {
  const boost::json::object row = vulkan_row(variables, options);
  const std::string status = text_of(row.at("status"));
  return status == "available" ? status : status + ": " + text_of(row.at("reason"));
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

/// lavapipe, behind the stand-in with one of its variables set.
Words disguised(const std::string& variable) {
  return {only_lavapipe(), "LD_LIBRARY_PATH=" + fixture_dir("vulkan_stand_in").string(),
          variable + "=1"};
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
  EXPECT_THAT(vulkan_status(disguised(kHideDevices)),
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

TEST(VulkanAvailability, OneOfTwoAlikeIsChosenByUuidOrPciAddress) {
  const auto choosing = [](const std::string& device) {
    return serialize(vulkan_row(disguised(kShowTwins),
                                {"vulkan.allow_software=true", "vulkan.device=" + device}));
  };
  const std::string uuid = "a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2";
  const std::string second = "fp32, UUID " + uuid + ", PCI 0000:02:00.0";
  EXPECT_THAT(choosing("llvmpipe"), HasSubstr("PCI 0000:01:00.0"));
  // As vulkaninfo, nvidia-smi and lspci write them.
  for (const std::string& name : Words{uuid, "GPU-" + uuid, "00000000:02:00.0", "02:00.0"}) {
    EXPECT_THAT(choosing(name), HasSubstr(second)) << name;
  }
  EXPECT_THAT(choosing("03:00.0"),
              ::testing::AllOf(HasSubstr("no Vulkan device matches"), HasSubstr(uuid)));
}

TEST(VulkanAvailability, AnIntegratedGpuServesOnlyWhereItIsNamed) {
  EXPECT_THAT(serialize(vulkan_row(disguised(kLookIntegrated), {})),
              HasSubstr("it serves only where"));
  const auto backends_with = [](const Words& flags) {
    Words command = disguised(kLookIntegrated);
    command.insert(command.begin(), "env");
    command.insert(command.end(), {build_dir() / "bin" / "tenon", "explain",
                                   source_dir() / "packaging/demo/digits.onnx", "--json", "--set",
                                   "vulkan.pipeline_cache=off"});
    command.insert(command.end(), flags.begin(), flags.end());
    const Finished explained = run_program(command);
    EXPECT_EQ(explained.status, 0) << explained.err;
    return serialize(boost::json::parse(explained.out).at("nodes"));
  };
  const auto has_nodes = HasSubstr(R"("backend":"vulkan")");
  EXPECT_THAT(backends_with({}), ::testing::Not(has_nodes));
  EXPECT_THAT(backends_with({"--prefer", "vulkan"}), has_nodes);
}

TEST(VulkanAvailability, SaysThatTheValidationLayerIsMissing) {
  const TempDir dir;
  EXPECT_THAT(vulkan_status({"VK_LAYER_PATH=" + dir.path().string()},
                            {"vulkan.allow_software=true", "vulkan.validation=true"}),
              HasSubstr("VK_LAYER_KHRONOS_validation is not installed"));
}

}  // namespace
}  // namespace tenon::test
