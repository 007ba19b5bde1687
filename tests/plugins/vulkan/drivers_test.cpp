// What hardware drivers do and lavapipe does not, played by the stand-in.
#include <sys/wait.h>
#include <unistd.h>

#include "harness.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

class VulkanDriver : public Vulkan {
 protected:
  VulkanDriver() { use_lavapipe(); }
};

/// One product of 8 million multiply-adds.
Net long_product() {
  Net net;
  net.output(net.node("MatMul", {net.random({2048, 64}), net.weights({64, 64})}));
  return net;
}

TEST_F(VulkanDriver, LongWorkIsSplitOverSubmissionsEvenWithinOneKernel) {
  set("submission_size=1");
  expect_same_answer(long_product());
  EXPECT_GE(stand_in().submissions, 8);
}

TEST_F(VulkanDriver, ACancelledRunStopsBetweenSubmissionsAndTheNextIsWhole) {
  set("submission_size=1");
  const Net net = long_product();
  const Module module = load(net).get();
  std::stop_source source;
  stand_in().submissions = 0;
  stand_in().on_submission = [&] { source.request_stop(); };
  const Result<std::vector<Tensor>> stopped = module.run(net.inputs, {.stop = source.get_token()});
  stand_in().on_submission = {};
  ASSERT_FALSE(stopped);
  EXPECT_EQ(stopped.error().code, ErrorCode::Cancelled);
  EXPECT_EQ(stand_in().submissions, 1);
  EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], reference(net)[0]));
}

TEST_F(VulkanDriver, KilledWorkWhoseFenceIsSignalledIsNotTakenForAnAnswer) {
  expects_silence = false;
  set("submission_size=1");
  const Net net = long_product();
  for (const int killed : {1, 4}) {
    const Module module = load(net).get();
    ASSERT_OK(module.run(net.inputs));  // which leaves a right answer and its marks behind
    stand_in().killed_submission = stand_in().submissions + killed;
    EXPECT_THAT(failure_of(module.run(net.inputs)), HasSubstr("done that did not finish"));
  }
}

TEST_F(VulkanDriver, AQueueWithoutGraphicsIsPreferred) {
  stand_in().has_compute_family = true;
  expect_same_answer(chain(1, 64));
  EXPECT_EQ(stand_in().queue_family, 1);
}

TEST_F(VulkanDriver, TheHostTouchesOnlyCachedMemoryAndKeepsItCoherent) {
  for (const bool is_local : {false, true}) {
    reset_stand_in();
    stand_in().has_incoherent_memory = true;
    stand_in().cached_memory_is_local = is_local;
    expect_same_answer(chain(2, 1001));
    EXPECT_EQ(stand_in().uncached_mappings, 0);
    EXPECT_EQ(stand_in().copies == 0, is_local);
    close();
  }
}

TEST_F(VulkanDriver, EveryKernelAsksForNansAndInfinitiesToBePreserved) {
  ASSERT_OK(load(small_cnn()));
  EXPECT_GE(stand_in().shaders, 4);
  EXPECT_EQ(stand_in().shaders_with_float_controls, stand_in().shaders);
}

TEST_F(VulkanDriver, ADeviceWithoutFloatControlsServesWithAWarning) {
  stand_in().lacks_float_controls = true;
  expects_silence = false;
  expect_same_answer(chain(1, 64));
  EXPECT_EQ(stand_in().shaders_with_float_controls, 0);
  EXPECT_THAT(log.text, HasSubstr("cannot be asked to preserve NaNs and infinities"));
}

TEST_F(VulkanDriver, ManyRegionsShareFewAllocations) {
  stand_in().max_allocation_count = 16;
  std::vector<Module> modules;
  modules.reserve(40);
  for (int i = 0; i < 40; ++i) modules.push_back(load(chain(3, 64 + (4 * i))).get());
  EXPECT_LE(stand_in().allocations, 16);
}

TEST_F(VulkanDriver, TheAllocationCountIsALimit) {
  stand_in().max_allocation_count = 1;
  expects_silence = false;
  EXPECT_THAT(failure_of(run(chain(3, 64))), HasSubstr("maxMemoryAllocationCount (1)"));
  EXPECT_EQ(stand_in().allocations, 1);
}

/// Whether `work` returns true in a forked child, and within a minute.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST_F(VulkanDriver, AForkedChildIsRefusedTheInheritedDeviceAndCanCloseIt) {
  const Net net = chain(1, 64);
  std::optional<Module> module = load(net).get();
  ASSERT_OK(module->run(net.inputs));
  EXPECT_TRUE(holds_in_child([&] {
    const std::string failure = failure_of(module->run(net.inputs));
    module.reset();
    close();
    return failure.find("opened before this process was forked") != std::string::npos;
  }));
  EXPECT_TRUE(same_answer(module->run(net.inputs).get()[0], reference(net)[0]));
}

TEST_F(VulkanDriver, AForkedChildFallsBackWhereItMay) {
  options.use = {};
  options.prefer = {"vulkan"};
  options.fallback = true;
  const Net net = chain(1, 64);
  const Module module = load(net).get();
  const Tensor expected = module.run(net.inputs).get()[0];
  EXPECT_EQ(stand_in().dispatches, 1);
  EXPECT_TRUE(holds_in_child([&] {
    const Result<std::vector<Tensor>> outputs = module.run(net.inputs);
    return outputs && same_answer(outputs.get()[0], expected);
  }));
}

class VulkanCache : public VulkanDriver {
 protected:
  VulkanCache() { set("pipeline_cache=" + (dir / "kernels").string()); }

  /// In a start of its own.
  int compilations_for(const Net& net) {
    stand_in().compilations = 0;
    expect_same_answer(net);
    close();
    return stand_in().compilations;
  }
  fs::path file() const { return fs::directory_iterator(dir / "kernels")->path(); }

  TempDir dir;
};

TEST_F(VulkanCache, ASecondStartCompilesNothing) {
  EXPECT_GE(compilations_for(small_cnn()), 4);
  EXPECT_EQ(compilations_for(chain(1, 64)), 1);
  EXPECT_EQ(compilations_for(small_cnn()), 0);
  EXPECT_EQ(compilations_for(chain(1, 64)), 0);
  EXPECT_THAT(file().filename().string(),  // vendor, device, driver version, the driver's UUID
              ::testing::MatchesRegex("[0-9a-f]{4,}-[0-9a-f]{4,}-[0-9a-f]{8}-[-0-9a-f]{36}"));
}

TEST_F(VulkanCache, AFileThatIsDamagedOrThatOthersCanWriteIsReplaced) {
  const Net net = chain(1, 64);
  ASSERT_EQ(compilations_for(net), 1);
  dir.write(file(), "x" + read_file(file()));
  EXPECT_EQ(compilations_for(net), 1);
  fs::permissions(file(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(compilations_for(net), 1);
  EXPECT_EQ(compilations_for(net), 0);
}

TEST_F(VulkanCache, AFolderThatCannotBeMadeCostsOnlyANotice) {
  expects_silence = false;
  dir.write("kernels", "");
  EXPECT_EQ(compilations_for(chain(1, 64)), 1);
  EXPECT_THAT(log.text, HasSubstr("compiled kernels cannot be kept in"));
}

}  // namespace
}  // namespace tenon::test
