#include <omp.h>

#include <bit>
#include <filesystem>
#include <thread>

#include "harness.hpp"

namespace tenon::test {
namespace {

/// Has both the plugin's own kernels and oneDNN's.
Network mixed_network() {
  Network net;
  ValueId x = net.node("Relu", {net.conv(net.random({2, 16, 40, 40}), {32, 16, 3, 3}, 1, 1)});
  x = net.conv(x, {32, 16, 3, 3}, 2, 1, 2);
  net.output(net.node("MaxPool", {x}, {ints("kernel_shape", {2, 2})}));
  return net;
}

ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// OpenMP starts a team for each calling thread, so a new caller shows how many its work took.
template <class Work>
ptrdiff_t threads_used_by(const Work& work) {
  ptrdiff_t helpers = 0;
  const ptrdiff_t at_first = threads_in_process();
  std::thread([&] {
    work();
    helpers = threads_in_process() - at_first - 1;
  }).join();
  while (threads_in_process() > at_first) std::this_thread::yield();
  return helpers + 1;
}

TEST(Options, ThreadsLimitsTheThreadsOfARun) {
  const Network net = mixed_network();
  const Module module = Module::load(host_with("onednn", {}, 4), net.program()).get();
  const Tensor expected = reference_for(net)[0];
  const auto run = [&] { EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], expected)); };
  EXPECT_EQ(threads_used_by(run), 4);
  for (const int64_t limit : {1, 2, 9}) {
    ASSERT_OK(module.set_option("onednn", "threads", limit));
    EXPECT_EQ(threads_used_by(run), std::min<int64_t>(limit, 4));
  }
}

TEST(Options, WinogradCanBeTurnedOff) {
  Network net;
  net.output(net.conv(net.random({1, 32, 20, 20}), {32, 32, 3, 3}, 1, 1));
  EXPECT_THAT(checked_on(host_with("onednn"), net).steps, ElementsAre("winograd_4x4"));
  EXPECT_THAT(checked_on(host_with("onednn", {"winograd=false"}), net).steps,
              ElementsAre("dnnl_convolution"));
}

TEST(Options, FpmathIsStrictUnlessBf16RoundsTheWeights) {
  constexpr int64_t kColumns = 43;
  const Tensor weights = random_tensor({1, kColumns});
  Network net;
  const ValueId one = net.given(Tensor::copy<float>({1, 1}, {1}).get());
  net.output(net.node("MatMul", {one, net.constant(weights)}));
  EXPECT_EQ(elements_of(run_on(host_with("onednn"), net).outputs[0]), elements_of(weights));

  const Tensor rounded = run_on(host_with("onednn", {"fpmath=bf16"}), net).outputs[0];
  EXPECT_FALSE(same_answer(rounded, weights));
  EXPECT_TRUE(same_answer(rounded, weights, 1.0 / 256));
  for (const float value : elements_of(rounded)) {
    EXPECT_EQ(std::bit_cast<uint32_t>(value) & 0xFFFFU, 0);
  }
}

TEST(Options, Bf16StaysWithinItsStatedTolerance) {
  Network net;
  const ValueId image = net.conv(net.random({1, 24, 12, 12}), {40, 24, 1, 1});
  const ValueId filtered = net.conv(net.conv(image, {40, 1, 3, 3}, 1, 1, 40), {50, 40, 1, 1});
  net.output(net.linear(net.node("Reshape", {filtered, net.list({16, 450})}), 450, 300));
  const Tensor actual = run_on(host_with("onednn", {"fpmath=bf16"}), net).outputs[0];
  EXPECT_TRUE(same_answer(actual, reference_for(net)[0], 2e-2));
}

TEST(Options, IsaCapsTheKernels) {
  // Winograd needs whole vectors of channels, and the baseline's hold one or four.
  Network wide;
  wide.output(wide.conv(wide.random({1, 20, 20, 20}), {20, 20, 3, 3}, 1, 1));
  EXPECT_THAT(checked_on(host_with("onednn", {"isa=baseline"}), wide).steps,
              ElementsAre("winograd_4x4"));
}

TEST(Threads, ConcurrentRunsShareOneModule) {
  const Network net = mixed_network();
  const Module module = Module::load(host_with("onednn", {}, 3), net.program()).get();
  const Tensor expected = reference_for(net)[0];
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 10; ++i) {
        EXPECT_TRUE(same_answer(module.run(net.inputs).get()[0], expected));
      }
    });
  }
}

TEST(Threads, TheCallersOpenMpSettingIsRestored) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(7);
  run_on(host_with("onednn"), mixed_network());
  EXPECT_EQ(omp_get_max_threads(), 7);
  omp_set_num_threads(before);
}

TEST(Support, WhatItWouldGetWrongIsDeclinedWithAReason) {
  Network net;
  net.output(net.node("Conv", {net.random({1, 2, 5, 5}), net.random({3, 2, 3, 3})}));
  net.output(net.node("Relu", {net.random({0, 3})}));
  const std::string failure = failure_of(Module::load(host_with("onednn"), net.program()));
  EXPECT_THAT(failure, HasSubstr("the weights are computed at run time"));
  EXPECT_THAT(failure, HasSubstr("a tensor is empty"));
}

}  // namespace
}  // namespace tenon::test
