// Whole networks: their memory, their submissions, and what happens at limits and faults.
#include <thread>

#include "harness.hpp"
#include "runtime/inspection.hpp"

namespace tenon::test {
namespace {

TEST_F(Vulkan, ANetworkIsOneSubmissionWithNoAllocationOrRecording) {
  for (const Net& net : {small_cnn(), small_encoder()}) {
    const Module module = load(net).get();
    StandIn& calls = stand_in();
    calls.submissions = calls.allocations = calls.recordings = 0;
    for (int i = 0; i < 2; ++i) {
      EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], reference(net)[0]));
    }
    EXPECT_EQ(calls.submissions, 2);
    EXPECT_EQ(calls.allocations, 0);
    EXPECT_EQ(calls.recordings, 0);
  }
}

TEST_F(Vulkan, NetworksRunOnDiscreteMemoryAtVulkansLeastLimits) {
  stand_in().looks_discrete = true;
  stand_in().least_limits = true;
  expect_same_answer(small_cnn());
  expect_same_answer(small_encoder());
  // For each: its weights, its parameters, one upload and one download.
  EXPECT_EQ(stand_in().copies, 8);
}

TEST_F(Vulkan, NetworksRunInHalfPrecision) {
  set("precision=fp16");
  expect_same_answer(small_cnn(), 1e-2);
  expect_same_answer(small_encoder(), 1e-2);
}

TEST_F(Vulkan, WeightsAreUploadedOnceForAllShapes) {
  use_lavapipe();
  constexpr uint64_t kWeightBytes = 256 * 256 * sizeof(float);
  Net net;
  net.output(net.node("Gemm", {net.input("x", {-1, 256}), net.weights({256, 256})},
                      {int_attribute("transB", 1)}));
  const Module module = load(net).get();
  for (const int64_t rows : {5, 6, 7}) {
    net.inputs = {random_tensor({rows, 256})};
    EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], reference(net)[0]));
  }
  EXPECT_GE(stand_in().allocated_bytes, kWeightBytes);
  EXPECT_LT(stand_in().allocated_bytes, 2 * kWeightBytes);
  EXPECT_EQ(stand_in().pipelines, 1);
}

TEST_F(Vulkan, NewShapesAreNotPlacedAgain) {
  Net net;
  const ValueId x = net.input("x", {-1, -1, 16});
  const ValueId attended =
      net.node("Attention", {net.linear(x, 16, 16), x, x},
               {int_attribute("q_num_heads", 2), int_attribute("kv_num_heads", 2)});
  net.output(net.node("LayerNormalization", {attended, net.weights({16})}));
  const Module module = load(net).get();
  const auto traced_run = [&](const Shape& shape) {
    net.inputs = {random_tensor(shape)};
    const Tensor expected = reference(net)[0];
    host().start_trace();
    EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], expected));
    return host().stop_trace();
  };
  EXPECT_THAT(traced_run({2, 9, 16}), HasSubstr("\"plan\""));
  for (const Shape& shape : {Shape{3, 11, 16}, Shape{2, 40, 16}, Shape{2, 9, 16}}) {
    EXPECT_THAT(traced_run(shape), ::testing::Not(HasSubstr("\"plan\"")));
  }
}

TEST_F(Vulkan, AShapePastTheDevicesLimitsRunsElsewhereAndLaterOnesComeBack) {
  use_lavapipe();
  stand_in().max_storage_range = 4096;
  expects_silence = false;
  options.fallback = true;
  Net net;
  net.output(net.node("Neg", {net.input("x", {-1})}));
  const Module module = load(net).get();
  for (const int64_t size : {64, 2000, 0, 128}) {
    net.inputs = {random_tensor({size})};
    EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], reference(net)[0]));
  }
  EXPECT_EQ(stand_in().submissions, 2);
  EXPECT_THAT(log.text, HasSubstr("past the device's maxStorageBufferRange (4096 bytes); running"));
}

TEST_F(Vulkan, AttentionHoldsNoScoreMatrix) {
  use_lavapipe();
  constexpr int64_t kTokens = 1024;
  Net net;
  const ValueId x = net.random({1, 1, kTokens, 8});
  net.output(net.node("Attention", {x, x, net.random({1, 1, kTokens, 8})}));
  expect_same_answer(net);
  EXPECT_LT(stand_in().allocated_bytes, kTokens * kTokens * sizeof(float) / 8);
}

TEST_F(Vulkan, IntermediatesShareMemory) {
  use_lavapipe();
  constexpr uint64_t kTensorBytes = 1 << 16;
  expect_same_answer(chain(12, kTensorBytes / sizeof(float)));
  EXPECT_EQ(stand_in().dispatches, 12);
  // The input, the output, and two that take turns; staged memory has the first two twice.
  EXPECT_LT(stand_in().allocated_bytes, 7 * kTensorBytes);
}

TEST_F(Vulkan, IntermediatesSpanAllocationsWhereOneIsTooSmall) {
  stand_in().max_allocation = 40000;
  Net net;
  const ValueId row = net.random({64});
  const ValueId grid = net.node("Mul", {row, net.random({128, 1})});
  net.output(net.node("ReduceSum", {net.node("Mul", {grid, net.node("Sub", {grid, row})})}));
  expect_same_answer(net);
  EXPECT_LE(stand_in().largest_allocation, 40000);
}

TEST_F(Vulkan, ADispatchPastTheGroupLimitIsSplit) {
  stand_in().max_groups = 3;
  Net net;
  const ValueId x = net.conv(net.random({1, 4, 30, 30}), {8, 4, 3, 3});
  net.output(net.node("Softmax", {x}, {int_attribute("axis", 1)}));
  expect_same_answer(net);
  EXPECT_EQ(stand_in().largest_dispatch, 3);
}

TEST_F(Vulkan, ATensorPastTheBindingLimitIsDeclined) {
  stand_in().max_storage_range = 4096;
  expect_same_answer(chain(1, 1024));
  EXPECT_THAT(failure_of(run(chain(1, 1028))),
              HasSubstr("is 4112 bytes, past the device's maxStorageBufferRange (4096 bytes)"));
}

TEST_F(Vulkan, TensorsPastTheMemoryLimitAreDeclined) {
  set("memory_limit_mb=1");
  EXPECT_THAT(failure_of(run(chain(1, 1 << 19))),
              HasSubstr("is 2 MiB, past memory_limit_mb (1 MiB)"));
  EXPECT_THAT(failure_of(run(chain(1, 3 << 16))),
              HasSubstr("together, past memory_limit_mb (1 MiB)"));
}

TEST_F(Vulkan, TheMemoryLimitCountsAllModulesAndIsGivenBack) {
  set("memory_limit_mb=1");
  expects_silence = false;
  const Net net = chain(1, 3 << 15);
  {
    const Module first = load(net).get();
    EXPECT_THAT(failure_of(load(net)), HasSubstr("in use is past memory_limit_mb (1 MiB)"));
  }
  expect_same_answer(net);
}

TEST_F(Vulkan, ASumThatLavapipeWouldCutShortIsRightOrDeclined) {
  Net net;
  net.output(net.node("MatMul", {net.random({1, 300000}), net.random({300000, 4})}));
  const Result<std::vector<Tensor>> outputs = run(net);
  if (outputs) {
    EXPECT_TRUE(same_answer(outputs.get()[0], reference(net)[0]));
  } else {
    EXPECT_THAT(failure_of(outputs), HasSubstr("lets a kernel loop over"));
  }
}

TEST_F(Vulkan, ARemovedBarrierIsReported) {
  stand_in().drops_barriers = true;
  expects_silence = false;
  EXPECT_THAT(failure_of(run(chain(2, 64))), HasSubstr("SYNC-HAZARD-READ-AFTER-WRITE"));
}

TEST_F(Vulkan, ALostDeviceIsAnError) {
  expects_silence = false;
  const Net net = chain(1, 64);
  const Module module = load(net).get();
  stand_in().loses_device = true;
  EXPECT_THAT(failure_of(module.run(net.inputs)) + log.text, HasSubstr("the device was lost"));
  EXPECT_FALSE(module.run(net.inputs));
}

TEST_F(Vulkan, AWaitPastItsDeadlineIsAnError) {
  expects_silence = false;
  set("deadline_ms=1");
  use_lavapipe();  // which needs about a hundred times as long
  const Net net = chain(4, 1 << 21);
  EXPECT_THAT(failure_of(run(net)) + log.text, HasSubstr("did not finish within deadline_ms (1)"));
}

TEST_F(Vulkan, AHungDeviceGivesWayToTheFallbackAndIsLeftAlone) {
  expects_silence = false;
  options.use = {};
  options.prefer = {"vulkan"};
  options.fallback = true;
  const Net net = chain(1, 64);
  const Module module = load(net).get();
  ASSERT_OK(module.run(net.inputs));
  stand_in().hangs = true;
  const Result<std::vector<Tensor>> outputs = module.run(net.inputs);
  ASSERT_OK(outputs);
  EXPECT_TRUE(same_answer(outputs.get()[0], reference(net)[0]));
  EXPECT_THAT(log.text, HasSubstr("did not finish within deadline_ms"));
  EXPECT_THAT(log.text, ::testing::Not(HasSubstr("validation")));
}

TEST_F(Vulkan, ConcurrentModulesShareTheQueue) {
  stand_in().looks_discrete = true;  // so that loads submit too
  host();
  const Net nets[] = {chain(3, 4096), chain(5, 1024)};
  const Module shared = load(nets[0]).get();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const Net& net = nets[i % 2];
      const Module module = i % 2 == 0 ? shared : load(net).get();
      const Tensor expected = reference(net)[0];
      for (int turn = 0; turn < 20; ++turn) {
        EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], expected));
      }
    });
  }
}

TEST_F(Vulkan, ATraceShowsEachLaunch) {
  host().start_trace();
  Net net;
  net.output(net.node("Neg", {net.random({8})}, {}, "negation"));
  expect_same_answer(net);
  EXPECT_THAT(host().stop_trace(), HasSubstr("\"Neg negation\""));
}

#ifdef WITH_ONEDNN
TEST_F(Vulkan, APlaceRuleSplitsAModelOverThreeBackends) {
  const TempDir dir;
  options.config_file = dir.write("config.json", R"({"models": {"model": {"place": [
      {"nodes": "block", "backend": "onednn"}, {"nodes": "head", "backend": "portable"}]}}})");
  options.use = {"vulkan", "onednn"};
  options.fallback = true;
  const Net net = small_cnn();
  const Module module = load(net).get();
  stand_in().submissions = 0;
  EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], reference(net)[0]));
  EXPECT_THAT(backends_in_use(module.method().get()), ::testing::SizeIs(3));
  EXPECT_EQ(stand_in().submissions, 2);
}
#endif

}  // namespace
}  // namespace tenon::test
