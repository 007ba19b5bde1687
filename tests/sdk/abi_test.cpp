#include <cmath>
#include <tenon/tenon.hpp>

#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

std::map<std::string, std::string> frozen_layout();
std::map<std::string, std::string> current_layout();
std::map<std::string, std::string> edited_layout();

namespace tenon::test {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> changes_from_frozen(const std::map<std::string, std::string>& layout) {
  std::vector<std::string> changed;
  for (const auto& [name, facts] : frozen_layout()) {
    if (layout.at(name) != facts) changed.push_back(name);
  }
  return changed;
}

TEST(Abi, KeepsEveryFieldTypeAndConstantOfVersion1) {
  EXPECT_THAT(changes_from_frozen(current_layout()), ElementsAre());
}

TEST(Abi, TheLayoutCheckCatchesAllButAnAppend) {
  EXPECT_THAT(changes_from_frozen(edited_layout()),
              ElementsAre("TENON_DEVICE_LOST", "TenonOption.int_value", "TenonPattern.tolerance"));
}

TEST(Abi, APluginBuiltFromTheFrozenHeaderLoadsAndRuns) {
  ModelBuilder model;
  model.output(model.node("Mul", {model.constant<float>({}, {3}), model.input("x", {3})}));
  const TempDir dir;
  for (const std::string isolation : {"none", "process"}) {
    CapturedLog log;
    const Host host = Host::open({.config_file = dir.write(
                                      "c.json", R"({"backends": {"frozen": {"isolation": ")" +
                                                    isolation + "\"}}}"),
                                  .plugin_dirs = {fixture_dir("frozen")},
                                  .use = {"frozen"},
                                  .fallback = false,
                                  .set = {"frozen.label=hello"},
                                  .log = log.callback()})
                          .get();
    ASSERT_OK(compile(host, {{model.program()}}, dir / "m.tenon"));
    host.start_trace();
    const auto outputs = Module::load(host, dir / "m.tenon")
                             ->run(std::vector{Tensor::copy<float>({3}, {1, 2, -4}).get()});
    EXPECT_THAT(elements_of(outputs->at(0)), ElementsAre(3, 6, -12));
    EXPECT_THAT(log.text, HasSubstr("frozen: hello"));
    EXPECT_THAT(host.stop_trace(), HasSubstr("thaw"));
  }
}

TEST(Examples, TheTemplateIsUnder80Lines) {
  EXPECT_LT(std::ranges::count(read_file(source_dir() / "plugin_sdk/template/acme.cpp"), '\n'), 80);
}

TEST(Examples, TheCOneAddsAnOperatorOfItsOwnDomain) {
  for (const bool declared : {false, true}) {
    ModelBuilder model;
    ValueId x = model.input("x", {2});
    for (const float limit : {4.0F, 2.0F}) {
      x = model.node("SoftClip", {x}, {float_attribute("limit", limit)});
      model.graph().nodes.back().domain = "com.example";
      model.graph().nodes.back().version = 1;
      if (declared)
        model.graph().value(x) = {model.graph().value(x).name, DType::Float32, Shape{2}};
    }
    const Program program = model.output(model.node("Neg", {x})).program();
    EXPECT_THAT(failure_of(Module::load(Host::open({.use = {"portable"}}).get(), program)),
                HasSubstr("com.example::SoftClip"));
    const Host host =
        Host::open({.plugin_dirs = {fixture_dir("softclip")}, .use = {"softclip"}}).get();
    const auto outputs =
        Module::load(host, program)->run(std::vector{Tensor::copy<float>({2}, {0, 4}).get()});
    EXPECT_TRUE(same_answer(
        outputs->at(0), Tensor::copy<float>({2}, {0, -2 * std::tanh(2 * std::tanh(1.0F))}).get()));
  }
}

TEST(PluginNew, RefusesABadIdAndAFolderInUse) {
  const TempDir dir;
  EXPECT_EQ(run_tenon({"plugin", "new", "../x", "--dir", dir / "x"}).status, 2);
  dir.write("taken/acme.cpp", "mine");
  EXPECT_THAT(run_tenon({"plugin", "new", "acme", "--dir", dir / "taken"}).err,
              HasSubstr("not an empty folder"));
  EXPECT_EQ(read_file(dir / "taken/acme.cpp"), "mine");
}

}  // namespace
}  // namespace tenon::test
