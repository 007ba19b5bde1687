#include "base/text.hpp"
#include "onnx/tensor_file.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

Tensor row_of(const std::vector<float>& values) {
  return Tensor::copy({1, std::ssize(values)}, values).get();
}

/// Serves x + addend from a file. Each test runs with the backend in this process and in a worker.
class Canary : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    site.install({});
    write_model(1);
    configure();
    host = site.open();
    module = Module::load(*host, file).get();
    ASSERT_THAT(answer(), ElementsAre(2, 3));
  }

  void write_model(float addend, const std::string& input = "x") const {
    ModelBuilder model;
    model.output(
        model.node("Add", {model.input(input, {-1, -1}), model.constant<float>({1}, {addend})}));
    site.dir.write("m.onnx", model.bytes());
  }

  void configure(const std::string& model = {}, const std::string& backend = {}) const {
    site.configure(
        formatted(R"("backends": {{"acme": {{"isolation": "{}", {}}}}}, "models": {{"m": {{{}}}}})",
                  GetParam(), backend, model));
  }

  void record(int set, const std::vector<float>& input, const std::vector<float>& output) const {
    const std::string folder = formatted("cases/test_data_set_{}/", set);
    site.dir.write(folder + "input_0.pb", to_tensor_proto(row_of(input), "x"));
    site.dir.write(folder + "output_0.pb", to_tensor_proto(row_of(output), ""));
    configure(R"("canary": "cases")");
  }

  Result<ReloadReport> reload() const {
    host->rescan().get();
    return module->reload({});
  }

  std::vector<float> answer() const {
    return elements_of(module->run(std::vector{row_of({1, 2})})->at(0));
  }

  void expect_old_version() const {
    EXPECT_THAT(answer(), ElementsAre(2, 3));
    EXPECT_EQ(device_serving(*module), "trial build 1");
  }

  TrialSite site;
  const std::filesystem::path file = site.dir / "m.onnx";
  std::optional<Host> host;
  std::optional<Module> module;
};

TEST_P(Canary, AReloadPicksUpAChangedFileAndSaysWhatChanged) {
  EXPECT_THAT(reload()->changes, IsEmpty());
  const MethodMeta& old_meta = module->meta();
  const Program& old_program = module->program();
  const Method old_method = module->method().get();
  write_model(10, "renamed");
  site.install({.build = "trial_second", .version = "2.0.0"});
  configure({}, R"("options": {"bias": 100})");
  const ReloadReport report = reload().get();
  EXPECT_TRUE(report.model_changed);
  EXPECT_THAT(report.changes,
              ElementsAre(HasSubstr("m.onnx"), HasSubstr(R"(-> "renamed")"), "acme 1.0.0 -> 2.0.0",
                          HasSubstr(R"(acme option "bias")")));
  EXPECT_THAT(answer(), ElementsAre(111, 112));
  EXPECT_EQ(module->meta().inputs()[0].name, "renamed");
  EXPECT_EQ(module->current_program().method_meta()->inputs()[0].name, "renamed");
  EXPECT_EQ(old_meta.inputs()[0].name, "x");
  EXPECT_EQ(old_program.method_meta()->inputs()[0].name, "x");
  EXPECT_THAT(elements_of(old_method.run(std::vector{row_of({1})})->at(0)), ElementsAre(2));
}

TEST_P(Canary, ADamagedFileIsRefusedAndAMissingOneIsNoted) {
  site.dir.write("m.onnx", read_file(file).substr(0, 20));
  EXPECT_THAT(failure_of(reload()), HasSubstr("m.onnx"));
  std::filesystem::remove(file);
  EXPECT_THAT(reload()->notes, ElementsAre(HasSubstr("the loaded model stays")));
  EXPECT_THAT(failure_of(module->reload({site.dir / "other.onnx"})), HasSubstr("other.onnx"));
  expect_old_version();
}

TEST_P(Canary, APluginThatCrashesOrFailsIsRefusedWithTheReason) {
  for (const auto& [fault, reason] : {std::pair("segv@execute", "SIGSEGV"),
                                      {"segv@init", "SIGSEGV"},
                                      {"exit@check", "exited"},
                                      {"lose@execute", "lost its device"},
                                      {"fail@execute", "the trial says no"},
                                      {"wrong@execute", "is wrong"}}) {
    site.install({.fault = fault, .build = "trial_second"});
    EXPECT_THAT(failure_of(reload()), AllOf(HasSubstr("acme"), HasSubstr(reason))) << fault;
    expect_old_version();
  }
  EXPECT_EQ(module->counters().fallbacks, 0U);
}

TEST_P(Canary, AnEmptyLastRequestHidesNoCrash) {
  ASSERT_OK(module->run(std::vector{random_tensor({0, 2})}));
  site.install({.fault = "segv@execute", .build = "trial_second"});
  EXPECT_THAT(failure_of(reload()), HasSubstr("SIGSEGV"));
}

TEST_P(Canary, ANetworkThatHasNotRunIsTriedOnAnImageThatItTakes) {
  ModelBuilder model;
  const ValueId pooled = model.node("MaxPool", {model.input("x", {-1, 1, -1, -1})},
                                    {ints_attribute("kernel_shape", {5, 5})});
  model.output(model.node("Add", {pooled, model.constant<float>({1}, {1})}));
  module = Module::load(*host, model.program()).get();
  site.install({.fault = "segv@execute", .build = "trial_second"});
  EXPECT_THAT(failure_of(reload()), HasSubstr("SIGSEGV"));
}

TEST_P(Canary, ANewModelNeedNotTakeTheOldOnesSizes) {
  ModelBuilder model;
  model.output(
      model.node("Add", {model.input("x", {-1, -1}), model.constant<float>({3}, {1, 1, 1})}));
  site.dir.write("m.onnx", model.bytes());
  record(0, {1, 2, 3}, {2, 3, 4});
  EXPECT_OK(reload());
}

TEST_P(Canary, APluginThatHangsIsRefused) {
  configure(R"("canary_timeout_ms": 700)");
  site.install({.fault = "hang@execute", .build = "trial_second"});
  EXPECT_THAT(failure_of(reload()), HasSubstr("no answer within 700 ms"));
  expect_old_version();
}

TEST_P(Canary, AFixForAWrongPluginIsAccepted) {
  site.install({.fault = "wrong@execute", .build = "trial_second"});
  ASSERT_OK(host->rescan());
  module = Module::load(*host, file).get();
  ASSERT_THAT(answer(), ElementsAre(3, 4));
  site.install({});
  ASSERT_OK(reload());
  expect_old_version();
}

TEST_P(Canary, EveryRecordedCaseMustPass) {
  record(0, {-1}, {1e-6F});
  EXPECT_THAT(failure_of(reload()), HasSubstr("test_data_set_0"));
  record(0, {-1, 5}, {1e-6F, 6});
  record(1, {7}, {8});
  EXPECT_EQ(reload()->canary_cases, 2U);
  write_model(2);
  EXPECT_THAT(failure_of(reload()), AllOf(HasSubstr("canary"), HasSubstr("is wrong")));
  EXPECT_THAT(failure_of(Module::load(*host, file, {}, {.canary = true})), HasSubstr("is wrong"));
  expect_old_version();
  site.dir.write("cases/data.json", R"({"atol": 1.5})");
  EXPECT_OK(reload());
  configure(R"("canary": "plugins")");
  EXPECT_THAT(failure_of(reload()), HasSubstr("no test_data_set_N"));
}

TEST_P(Canary, AModelThatRefusesMadeUpInputsStillReloads) {
  ModelBuilder model;
  model.output(
      model.node("Reshape", {model.input("x", {2, 3}), model.input("to", {1}, DType::Int64)}));
  module = Module::load(*host, model.program()).get();
  EXPECT_THAT(reload()->notes, ElementsAre(HasSubstr("made-up inputs")));
}

TEST_P(Canary, CountersGoOnAcrossReloadsAndLeaveTrialsOut) {
  const uint64_t hits = module->counters().plan_hits;
  answer();
  EXPECT_FALSE(module->run(NamedTensors()));
  EXPECT_FALSE(
      module->run(std::vector{row_of({1})}, {.deadline = std::chrono::steady_clock::now()}));
  site.install({.build = "trial_second", .version = "2.0.0"});
  ASSERT_OK(reload());
  answer();
  const Counters counters = module->counters();
  EXPECT_EQ(std::tuple(counters.runs, counters.failures, counters.stopped), std::tuple(5, 1, 1));
  EXPECT_EQ(std::tuple(counters.plan_hits - hits, counters.plan_misses), std::tuple(2, 2));
  std::vector<std::string> rows;
  for (const BackendCounters& each : counters.backends) {
    if (each.time.count() > 0)
      rows.push_back(formatted("{} {}: {}", each.id, each.version, each.calls));
  }
  EXPECT_THAT(rows, ElementsAre("acme 1.0.0: 2", "acme 2.0.0: 1"));
  EXPECT_EQ(module->method()->counters().runs, 1U);
}

INSTANTIATE_TEST_SUITE_P(Isolation, Canary, ::testing::Values("none", "process"),
                         [](const auto& test) { return test.param; });

TEST(Monitoring, ABackendThatIsSetAsideIsNoLongerListed) {
  TrialSite site;
  site.install({.fault = "segv@execute"});
  site.configure(R"("backends": {"acme": {"isolation": "process", "retry_ms": 600000}})");
  site.arm(false);
  const Module module = TrialSite::load(site.open());
  ASSERT_EQ(fault_of_run(module), "");
  EXPECT_THAT(module.backend_states().at(0).nodes, ElementsAre("Add_0", "Relu_1"));
  site.arm(true);
  ASSERT_TRUE(eventually([&] {
    EXPECT_EQ(fault_of_run(module), "");
    return module.backend_states()[0].reason.find("set aside") != std::string::npos;
  }));
  EXPECT_THAT(module.backends(), ElementsAre(Field(&BackendVersion::id, "portable")));
  EXPECT_THAT(module.backend_states()[0].nodes, IsEmpty());
  EXPECT_THAT(module.backend_states()[1].nodes, ElementsAre("Add_0", "Relu_1"));
  const Counters counters = module.counters();
  EXPECT_EQ(counters.worker_restarts, 4U);
  EXPECT_EQ(counters.failures, 0U);
  EXPECT_EQ(counters.fallbacks, counters.runs - 1);
  EXPECT_EQ(counters.backends.at(0).fallbacks, counters.fallbacks);
}

}  // namespace
}  // namespace tenon::test
