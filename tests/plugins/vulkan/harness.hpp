// Runs small models on the Vulkan backend, under validation, and compares them with portable.
#pragma once

#include <tenon/module.hpp>

#include "stand_in.hpp"
#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

using Ints = std::vector<int64_t>;

/// A model with its inputs.
class Net : public ModelBuilder {
 public:
  ValueId given(const Tensor& tensor) {
    inputs.push_back(tensor);
    return input("input_" + std::to_string(inputs.size()), tensor.shape(), tensor.dtype());
  }
  ValueId random(const Shape& shape) { return given(random_tensor(shape, inputs.size() + 1)); }
  ValueId ints(const Ints& list) { return constant(Shape{std::ssize(list)}, list); }
  template <class T>
  ValueId given(const Shape& shape, const std::vector<T>& elements) {
    return given(Tensor::copy(shape, elements).get());
  }
  ValueId scalar(float value) { return constant<float>({}, {value}); }
  ValueId cast(ValueId x, DType to) {
    return node("Cast", {x}, {int_attribute("to", static_cast<int64_t>(to))});
  }
  /// With random weights of this shape, and a bias.
  ValueId conv(ValueId x, const Shape& shape, std::vector<Attribute> attributes = {},
               std::string name = {}) {
    return node("Conv", {x, weights(shape), weights({shape[0]})}, std::move(attributes),
                std::move(name));
  }
  ValueId linear(ValueId x, int64_t from, int64_t to) {
    return node("Add", {node("MatMul", {x, weights({from, to})}), weights({to})});
  }

  std::vector<Tensor> inputs;
};

inline Attribute padded(int64_t by) { return ints_attribute("pads", {by, by, by, by}); }
inline Attribute strided(int64_t by) { return ints_attribute("strides", {by, by}); }
inline Attribute on_axis(int64_t axis) { return int_attribute("axis", axis); }

/// `length` different steps over a tensor of `elements`.
inline Net chain(int length, int64_t elements) {
  Net net;
  ValueId x = net.random({elements});
  for (int i = 0; i < length; ++i) x = net.node("Mul", {x, net.scalar(1.5F + i)});
  net.output(x);
  return net;
}

/// The layers of ResNet and MobileNetV2, small: a stem, a residual block, an inverted one, a head.
inline Net small_cnn() {
  Net net;
  ValueId x = net.conv(net.random({2, 3, 24, 20}), {8, 3, 7, 7}, {padded(3), strided(2)}, "stem");
  x = net.node("MaxPool", {net.node("Relu", {x})},
               {ints_attribute("kernel_shape", {3, 3}), padded(1), strided(2)}, "pool");
  const ValueId branch = net.conv(x, {8, 8, 3, 3}, {padded(1)}, "block");
  x = net.node("Relu", {net.node("Add", {branch, x})});
  x = net.conv(x, {8, 1, 3, 3}, {padded(1), int_attribute("group", 8)});
  x = net.node("Clip", {x, net.scalar(0), net.scalar(60)});
  x = net.node("Flatten", {net.node("GlobalAveragePool", {x})});
  net.output(net.node("Gemm", {x, net.weights({10, 8}), net.weights({10})},
                      {int_attribute("transB", 1)}, "head"));
  return net;
}

/// One layer of BERT, small.
inline Net small_encoder() {
  Net net;
  ValueId x = net.random({2, 7, 16});
  std::vector<float> mask(14, 0);
  mask[12] = mask[13] = std::numeric_limits<float>::lowest();
  const auto norm = [&](ValueId a, ValueId b) {
    return net.node("LayerNormalization",
                    {net.node("Add", {a, b}), net.weights({16}), net.weights({16})});
  };
  const ValueId attended =
      net.node("Attention",
               {net.linear(x, 16, 16), net.linear(x, 16, 16), net.linear(x, 16, 16),
                net.given(Tensor::copy({2, 1, 1, 7}, mask).get())},
               {int_attribute("q_num_heads", 2), int_attribute("kv_num_heads", 2)});
  x = norm(net.linear(attended, 16, 16), x);
  net.output(norm(net.linear(net.node("Gelu", {net.linear(x, 16, 32)}), 32, 16), x));
  return net;
}

class Vulkan : public ::testing::Test {
 protected:
  Vulkan() { reset_stand_in(); }
  /// Closes the device first, which is when validation reports leaks.
  void TearDown() override {
    close();
    if (expects_silence) {
      EXPECT_EQ(log.text, "");
    }
  }

  /// Opened at first use, with `options` as they are then.
  const Host& host() {
    if (!host_) {
      options.log = log.callback();
      host_ = Host::open(options).get();
    }
    return *host_;
  }
  /// The next use opens a new host, and so a new device.
  void close() { host_.reset(); }
  void set(const std::string& option) { options.set.push_back("vulkan." + option); }
  /// Tests take a GPU if there is one, but for those that fake or count what depends on the driver.
  void use_lavapipe() { set("device=llvmpipe"); }
  Result<Module> load(const Net& net) { return Module::load(host(), net.program()); }
  Result<std::vector<Tensor>> run(const Net& net) {
    const Result<Module> module = load(net);
    if (!module) return module.error();
    return module->run(net.inputs);
  }

  static Module on_portable(const Net& net) {
    return Module::load(Host::open({.use = {"portable"}}).get(), net.program()).get();
  }
  static std::vector<Tensor> reference(const Net& net) {
    return on_portable(net).run(net.inputs).get();
  }

  void expect_same_answer(const Net& net, double tolerance = 1e-4) {
    const Result<std::vector<Tensor>> outputs = run(net);
    ASSERT_OK(outputs);
    const std::vector<Tensor> expected = reference(net);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_answer(outputs.get()[i], expected[i], tolerance)) << "output " << i;
    }
  }

  /// With no fallback, a right answer is one that the device computed.
  HostOptions options = {.use = {"vulkan"},
                         .fallback = false,
                         .set = {"vulkan.allow_software=true", "vulkan.validation=true",
                                 "vulkan.deadline_ms=500000", "vulkan.pipeline_cache=off"}};
  CapturedLog log;
  bool expects_silence = true;

 private:
  std::optional<Host> host_;
};

}  // namespace tenon::test
