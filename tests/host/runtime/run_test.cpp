#include <latch>
#include <thread>

#include "echo_host.hpp"
#include "runtime/inspection.hpp"

namespace tenon::test {
namespace {

using Running = EchoHost;

Program sum_of_two() {
  ModelBuilder model;
  const ValueId a = model.input("a", {-1, 2});
  const ValueId b = model.input("b", {-1, 2});
  model.graph().value(a).dim_names = model.graph().value(b).dim_names = {"batch", ""};
  return model.output(model.node("Add", {a, b})).program();
}

TEST_F(Running, SplitsAModelBetweenBackends) {
  ModelBuilder model;
  const ValueId x = model.input("x", {2});
  const ValueId positive = model.node("Relu", {x});
  const ValueId negative = model.node("Relu", {model.node("Neg", {x})});
  model.output(model.node("Sub", {positive, negative}));
  EXPECT_THAT(answer(Module::load(open(), model.program(), echo_options({{"gain", 10}})).get()),
              ElementsAre(-10, 20));
}

TEST_F(Running, NamesWhatWasExpectedOfABadInput) {
  const Module module = Module::load(open(), sum_of_two()).get();
  const Tensor good = random_tensor({3, 2});
  const auto failure = [&](const NamedTensors& inputs) { return failure_of(module.run(inputs)); };
  EXPECT_EQ(failure({{"a", good}}), R"(input "b" is missing; expected float32 [batch, 2])");
  EXPECT_EQ(failure({{"a", good}, {"b", random_tensor({3, 5})}}),
            R"(input "b" has shape [3, 5]; expected float32 [batch, 2])");
  EXPECT_EQ(failure({{"a", good}, {"b", Tensor::copy<int64_t>({1, 2}, {1, 2}).get()}}),
            R"(input "b" has type int64; expected float32 [batch, 2])");
  EXPECT_THAT(failure({{"a", good}, {"b", random_tensor({4, 2})}}),
              ::testing::StartsWith(
                  R"(input "b" has batch = 4; expected 3, as in input "a" (node "Add_0")"));
  EXPECT_THAT(failure({{"a", good}, {"bb", good}}), HasSubstr(R"(there is no input "bb")"));
  EXPECT_THAT(failure_of(module.run(std::vector{good})), HasSubstr("got 1 input; expected \"a\""));
  EXPECT_EQ(failure({{"a", good}, {"b", good}}), "no error");
}

TEST_F(Running, ABadRequestDoesNotBlockAReload) {
  const Module module = Module::load(open(), sum_of_two()).get();
  EXPECT_FALSE(module.run(std::vector{random_tensor({3, 2}), random_tensor({4, 2})}));
  EXPECT_OK(module.reload());
}

TEST_F(Running, WritesIntoTheCallersBuffers) {
  const Module module = Module::load(open(), relu()).get();
  std::array<float, 2> memory = {9, 9};
  std::vector outputs = {Tensor::view(DType::Float32, {2}, memory.data()).get()};
  ASSERT_OK(module.run(floats({-1, 2}), outputs));
  EXPECT_THAT(memory, ElementsAre(0, 2));
  EXPECT_THAT(failure_of(module.run(outputs, outputs)), HasSubstr("overlaps an input"));
  outputs = floats({7, 7, 7});
  EXPECT_THAT(failure_of(module.run(floats({-1, 2}), outputs)),
              HasSubstr("is float32 [3]; expected float32 [2]"));
  EXPECT_THAT(elements_of(outputs[0]), ElementsAre(7, 7, 7));
  outputs = {Tensor()};
  ASSERT_OK(module.run(floats({-1, 2}), outputs));
  EXPECT_THAT(elements_of(outputs[0]), ElementsAre(0, 2));
}

TEST_F(Running, OutputsOwnTheirMemoryEvenWhenTheyRepeatAnInputOrAConstant) {
  ModelBuilder model;
  const ValueId x = model.input("x", {2});
  const ValueId y = model.node("Relu", {x});
  model.output(model.node("Identity", {x})).output(y).output(model.node("Identity", {y}));
  model.output(model.node("Neg", {model.constant<float>({2}, {1, 1})}));
  const Module module = Module::load(open(), model.program()).get();
  const std::vector<Tensor> inputs = floats({-1, 2});
  for (int round = 0; round < 2; ++round) {
    std::vector<Tensor> outputs = module.run(inputs).get();
    std::vector<float> firsts;
    firsts.reserve(outputs.size());
    for (Tensor& output : outputs) firsts.push_back(std::exchange(output.elements<float>()[0], 99));
    EXPECT_THAT(firsts, ElementsAre(-1, 0, 0, -1));
  }
}

TEST_F(Running, OutputsCanBeFedBackAndOutliveTheModule) {
  std::vector<Tensor> tensors = floats({-1, 2});
  {
    const Module module = Module::load(open(), relu(), echo_options({{"gain", 2}})).get();
    for (int i = 0; i < 3; ++i) tensors = module.run(tensors).get();
  }
  EXPECT_THAT(elements_of(tensors[0]), ElementsAre(0, 16));
  EXPECT_EQ(logged("echo: close"), 1U);
}

TEST_F(Running, AShapeIsPlannedOnce) {
  const Module module = Module::load(open(), relu({-1})).get();
  EXPECT_EQ(logged("echo: init"), 0U);
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(answer(module, {-1}), ElementsAre(0));
    EXPECT_THAT(answer(module, {1, -2, 3}), ElementsAre(1, 0, 3));
    EXPECT_THAT(answer(module, {}), ElementsAre());
  }
  EXPECT_EQ(logged("echo: init"), 3U);
}

TEST_F(Running, AStaticBackendIsAskedAtEachShapeBesideOneThatIsNot) {
  ModelBuilder model;
  const ValueId x = model.input("x", {-1});
  const Program mixed = model.output(model.node("Abs", {model.node("Relu", {x})})).program();
  const Host host = open();
  const Module module = Module::load(host, mixed).get();
  host.start_trace();
  for (size_t size = 1; size <= 5; ++size) {
    EXPECT_EQ(answer(module, std::vector<float>(size, 3)), std::vector<float>(size, 3));
  }
  const std::string trace = host.stop_trace();
  EXPECT_EQ(logged("echo: init"), 5U);
  EXPECT_EQ(count_of(R"("name":"init","cat":"portable")", trace), 1U);
}

// Relu is echo's, and Abs is portable's.
Program relu_and_abs() {
  ModelBuilder model;
  const ValueId x = model.input("x", {-1});
  return model.output(model.node("Relu", {x})).output(model.node("Abs", {x})).program();
}

TEST_F(Running, OnlyTheOutputsThatAreAskedForAreComputed) {
  const Module module = Module::load(open(), relu_and_abs()).get();
  const std::vector<Tensor> outputs = module.run(floats({-1, 2}), {.outputs = {1, 1}}).get();
  EXPECT_EQ(outputs.at(0).dtype(), DType::Undefined);
  EXPECT_THAT(elements_of(outputs.at(1)), ElementsAre(1, 2));
  EXPECT_EQ(logged("echo: init"), 0U);

  std::vector buffers = {floats({7, 7})[0], floats({7, 7})[0]};
  ASSERT_OK(module.run(floats({-1, 2}), buffers, {.outputs = {0}}));
  EXPECT_THAT(elements_of(buffers[0]), ElementsAre(0, 2));
  EXPECT_THAT(elements_of(buffers[1]), ElementsAre(7, 7));
  EXPECT_EQ(failure_of(module.run(floats({1}), {.outputs = {2}})),
            "there is no output 2: the method has 2 outputs");
}

TEST_F(Running, AThreadThatIsPlanningDelaysNoOther) {
  std::latch in_init(1);
  std::latch other_is_done(1);
  const auto hold_init = [&](LogLevel, std::string_view message) {
    if (!message.starts_with("echo: init")) return;
    in_init.count_down();
    other_is_done.wait();
  };
  const Host host =
      Host::open({.plugin_dirs = {fixture_dir("echo")}, .use = {"echo"}, .log = hold_init}).get();
  const Module module = Module::load(host, relu_and_abs()).get();
  const std::jthread slow([&] { EXPECT_THAT(answer(module), ElementsAre(0, 2)); });
  in_init.wait();
  for (size_t size = 1; size <= 3; ++size) {
    const auto outputs = module.run(floats(std::vector<float>(size, -1)), {.outputs = {1}});
    EXPECT_EQ(elements_of(outputs->at(1)), std::vector<float>(size, 1));
  }
  const RunOptions soon{.deadline =
                            std::chrono::steady_clock::now() + std::chrono::milliseconds(5)};
  EXPECT_EQ(failure_of(module.run(floats({3, 4}), soon)), "the run passed its deadline");
  other_is_done.count_down();
}

TEST_F(Running, ARunThatIsStoppedBeforeItBeginsCallsNoBackend) {
  const Module module = Module::load(open(), relu({-1})).get();
  const std::stop_source source;
  source.request_stop();
  EXPECT_EQ(failure_of(module.run(floats({1}), {.stop = source.get_token()})),
            "the run was cancelled");
  EXPECT_EQ(logged("echo: init"), 0U);
}

TEST_F(Running, FoldingAddsOnlySoMuchInAll) {
  ModelBuilder model;
  ValueId doubled = model.constant<float>({1}, {1});
  for (int i = 0; i < 28; ++i) {
    doubled = model.node("Concat", {doubled, doubled}, {int_attribute("axis", 0)});
  }
  const Method method =
      load_unplanned(model.output(doubled).program(), open(), kDefaultMethod, {}).get();
  size_t constant_bytes = 0;
  const auto add_up = [&](const Graph& given, const Partition&) {
    for (const Value& value : given.values) {
      if (value.constant) constant_bytes += value.constant->bytes.size();
    }
  };
  ASSERT_OK(observe(method, {}, {add_up}, true));
  EXPECT_GT(constant_bytes, 0U);
  EXPECT_LE(constant_bytes, size_t{64} << 20U);
}

TEST_F(Running, ADynamicShapeBackendKeepsItsDelegate) {
  const Module module =
      Module::load(open(), relu({-1}), echo_options({{"sharing", "dynamic"}})).get();
  EXPECT_THAT(answer(module, {-1}), ElementsAre(0));
  EXPECT_THAT(answer(module, {1, -2, 3}), ElementsAre(1, 0, 3));
  EXPECT_THAT(answer(module, {4}), ElementsAre(4));
  EXPECT_EQ(logged("echo: init"), 1U);
}

TEST_F(Running, IdenticalRegionsShareADelegate) {
  ModelBuilder model;
  ValueId x = model.input("x", {2});
  for (int i = 0; i < 3; ++i) x = model.node("Abs", {model.node("Relu", {x})});
  EXPECT_THAT(
      answer(Module::load(open(), model.output(x).program(), echo_options({{"gain", 2}})).get()),
      ElementsAre(0, 16));
  EXPECT_EQ(logged("echo: init"), 1U);
}

TEST_F(Running, ThePlanLimitCountsWhatDelegatesKeep) {
  const Module module = Module::load(open(R"({"plan_limit_mb": 10})"), relu({-1}),
                                     echo_options({{"keep_bytes", 3 << 20}}))
                            .get();
  for (size_t size = 1; size <= 20; ++size) {
    answer(module, {1});  // used all along, and so never dropped
    answer(module, std::vector<float>(size));
  }
  EXPECT_EQ(logged("echo: init"), 20U);
  EXPECT_EQ(logged("echo: destroy"), 17U);
}

TEST_F(Running, ShapesMayDependOnData) {
  ModelBuilder model;
  const ValueId x = model.input("x", {4});
  const ValueId where = model.node("NonZero", {x});
  const ValueId picked =
      model.node("Gather", {x, model.node("Squeeze", {where, model.constant<int64_t>({1}, {0})})});
  model.output(model.node("Relu", {picked})).output(model.node("Shape", {picked}));
  const Module module = Module::load(open(), model.program()).get();
  EXPECT_THAT(answer(module, {0, -1, 0, 3}), ElementsAre(0, 3));
  EXPECT_THAT(answer(module, {5, 6, 7, 0}), ElementsAre(5, 6, 7));
  EXPECT_THAT(elements_of<int64_t>(module.run(floats({0, 0, 0, 0}))->at(1)), ElementsAre(0));
}

TEST_F(Running, AnInputMayDecideAShape) {
  ModelBuilder model;
  const ValueId x = model.input("x", {6});
  const ValueId target = model.node("Abs", {model.input("target", {2}, DType::Int64)});
  const Module module =
      Module::load(open(), model.output(model.node("Reshape", {x, target})).program()).get();
  const auto run = [&](const Shape& shape) {
    return module.run(std::vector{random_tensor({6}), Tensor::copy({2}, shape).get()});
  };
  EXPECT_EQ(run({2, -3})->at(0).shape(), (Shape{2, 3}));
  EXPECT_EQ(run({6, 1})->at(0).shape(), (Shape{6, 1}));
  EXPECT_THAT(failure_of(run({4, 4})), HasSubstr("(Reshape)"));
}

TEST_F(Running, AnAbsurdSizeIsRefusedWithoutAllocating) {
  ModelBuilder model;
  const ValueId huge = model.constant<int64_t>({3}, {1 << 22, 1 << 22, 2});
  const Module module =
      Module::load(open(),
                   model.output(model.node("Expand", {model.input("x", {2}), huge})).program())
          .get();
  EXPECT_THAT(failure_of(module.run(floats({1, 2}))), HasSubstr("MiB are needed at once"));
}

TEST_F(Running, TwoHostsAreIndependent) {
  const Host first = open(R"({"threads": 3, "backends": {"echo": {"options": {"gain": 2}}}})");
  const Host second = open(R"({"threads": 1})");
  EXPECT_THAT(answer(Module::load(first, relu()).get()), ElementsAre(0, 4));
  EXPECT_THAT(answer(Module::load(second, relu()).get()), ElementsAre(0, 2));
  EXPECT_EQ(first.threads(), 3);
  EXPECT_EQ(second.threads(), 1);
}

}  // namespace
}  // namespace tenon::test
