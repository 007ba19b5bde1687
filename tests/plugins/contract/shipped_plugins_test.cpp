#include "support/command_json.hpp"

namespace tenon::test {
namespace {

void expect_to_pass_plugin_check(const std::string& id, std::vector<std::string> arguments) {
  const TempDir failures;
  const auto manifest = build_dir() / "lib/tenon/plugins" / (id + ".json");
  arguments.insert(arguments.begin(), {"plugin", "check", manifest, "--save-dir", failures.path()});
  const boost::json::object result = tenon_json(arguments);
  EXPECT_EQ(result.at("failed"), 0);
  for (const boost::json::value& check : result.at("checks").as_array()) {
    // Random operators and those of strings have no generated cases.
    const bool is_drawn =
        check.at("detail").as_string().find("has no reference") == std::string::npos;
    if (check.at("name") != "blob" && is_drawn) {
      EXPECT_EQ(check.at("outcome"), "passed") << check;
    }
  }
}

TEST(ShippedPlugins, PortableKeepsTheContract) {
  expect_to_pass_plugin_check("portable", {"--samples", "8", "--covering", "4"});
}

#ifdef WITH_ONEDNN
TEST(ShippedPlugins, OnednnKeepsTheContract) {
  expect_to_pass_plugin_check("onednn", {"--covering", "24"});
}
#endif

#ifdef WITH_VULKAN
// Few samples, since a software device is slow to compile each.
TEST(ShippedPlugins, VulkanKeepsTheContract) {
  expect_to_pass_plugin_check(
      "vulkan", {"--samples", "3", "--covering", "0", "--set", "vulkan.allow_software=true"});
}
#endif

}  // namespace
}  // namespace tenon::test
