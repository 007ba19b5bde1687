// The plugin check tries one match at a time; this tries a whole region.
#include <tenon/tenon.hpp>

#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

TEST(ConvExample, RunsABranchingRegionFromItsBlobAlone) {
  ModelBuilder model;
  const auto conv = [&](ValueId x, const Shape& weights, int64_t groups = 1) {
    return model.node("Conv", {x, model.weights(weights), model.weights({weights[0]})},
                      {ints_attribute("pads", {1, 0, 2, 1}), int_attribute("group", groups)});
  };
  const ValueId stem = model.node("Relu", {conv(model.input("x", {2, 3, 9, 7}), {10, 3, 3, 2})});
  const ValueId shown = conv(conv(conv(stem, {6, 5, 2, 2}, 2), {9, 6, 1, 1}), {4, 9, 3, 3});
  model.output(conv(shown, {3, 4, 1, 2})).output(shown).output(conv(stem, {10, 1, 3, 3}, 10));
  model.output(conv(model.input("y", {1, 2, 4, 4}), {2, 2, 1, 1}));

  const TempDir dir;
  HostOptions options = {.plugin_dirs = {fixture_dir("conv")}, .use = {"conv"}, .fallback = false};
  compile(Host::open(options).get(), {{model.program()}}, dir / "model.tenon").get();
  options.config_file = dir.write("device.json", R"({"backends": {"conv": {"compile": "never"}}})");
  const std::vector inputs = {random_tensor({2, 3, 9, 7}), random_tensor({1, 2, 4, 4}, 2)};
  const auto outputs =
      Module::load(Host::open(options).get(), dir / "model.tenon")->run(inputs).get();
  const auto expected =
      Module::load(Host::open({.use = {"portable"}}).get(), model.program())->run(inputs).get();
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(same_answer(outputs[i], expected[i])) << i;
}

}  // namespace
}  // namespace tenon::test
