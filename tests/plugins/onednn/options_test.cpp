#include <bit>
#include <fstream>

#include "harness.hpp"
#include "onnx/tensor_file.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

TEST(Options, WinogradCanBeTurnedOff) {
  Network net;
  net.output(net.conv(net.random({1, 32, 20, 20}), {32, 32, 3, 3}, 1, 1));
  EXPECT_THAT(checked_on(host_with("onednn"), net).steps, ElementsAre("winograd_4x4"));
  EXPECT_THAT(checked_on(host_with("onednn", {"winograd=false"}), net).steps,
              ElementsAre("convolution"));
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

TEST(Options, ConvolutionsChoosesWhoseKernelsRunThem) {
  Network net;
  net.output(net.conv(net.conv(net.random({1, 32, 20, 20}), {32, 32, 3, 3}, 1, 1), {8, 32, 1, 1}));
  EXPECT_THAT(checked_on(host_with("onednn", {"convolutions=own"}), net).steps,
              ElementsAre("winograd_4x4", "product"));
  EXPECT_EQ(
      checked_on(host_with("onednn", {"convolutions=onednn"}), net).steps,
      kUsesOnednnsConvolutions ? Steps(2, "dnnl_convolution") : (Steps{"winograd_4x4", "product"}));
}

TEST(Options, AnEarlierReleasesProgramIsRepackedEvenWhenCompilingIsForbidden) {
  const TempDir dir;
  std::ofstream(dir / "deploy.json")
      << R"({"use": ["onednn"], "fallback": false, "backends": {"onednn": {"compile": "never"}}})";
  const auto models = source_dir() / "tests/release/0.1.0/models";
  const Host host = Host::open({.config_file = dir / "deploy.json"}).get();
  const Module module = Module::load(host, models / "convnet.tenon").get();
  EXPECT_TRUE(
      same_answer(module.run({{"x", read_tensor_file(models / "image.x.npy").get()}}).get()[0],
                  read_tensor_file(models / "image.y.npy").get()));
}

TEST(Support, WhatItWouldGetWrongIsDeclinedWithAReason) {
  Network net;
  net.output(net.node("ConvTranspose", {net.random({1, 2, 5, 5}), net.random({2, 3, 3, 3})}));
  net.output(net.node("Relu", {net.random({0, 3})}));
  const std::string failure = failure_of(Module::load(host_with("onednn"), net.program()));
  EXPECT_THAT(failure, HasSubstr("the weights are computed at run time"));
  EXPECT_THAT(failure, HasSubstr("a tensor is empty"));
}

}  // namespace
}  // namespace tenon::test
