#include <thread>

#include "harness.hpp"

namespace tenon::test {
namespace {

/// Expects portable's answer at each shape, from one loading of the model.
void check_at(const Network& net, const std::vector<Shape>& shapes) {
  const Module module = Module::load(host_with("onednn"), net.program()).get();
  const Module reference = Module::load(host_with("portable"), net.program()).get();
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(::testing::PrintToString(shape));
    const std::vector<Tensor> inputs = {random_tensor(shape)};
    EXPECT_TRUE(same_answer(module.run(inputs).get()[0], reference.run(inputs).get()[0]));
  }
}

TEST(Shapes, AConvolutionChangesItsMethodWithTheImage) {
  Network net;
  net.output(net.conv(net.input("x", {-1, 16, -1, -1}), {32, 16, 3, 3}, 1, 1));
  check_at(net, {{1, 16, 1, 1}, {1, 16, 7, 7}, {2, 16, 30, 21}, {1, 16, 2, 3}, {1, 16, 7, 7}});
}

TEST(Shapes, AConstantThatComesFromTheShapeIsNeverPacked) {
  Network net;
  const ValueId x = net.input("x", {-1, 3});
  const ValueId dims = net.node("Cast", {net.node("Shape", {x})}, {integer("to", 1)});
  const ValueId weights = net.node("Mul", {dims, net.weights({3, 2})});
  net.output(net.node("Add", {net.node("MatMul", {x, weights}), dims}));
  const Module module = Module::load(Host::open({.use = {"onednn"}}).get(), net.program()).get();
  const Module reference = Module::load(host_with("portable"), net.program()).get();
  for (const int64_t rows : {2, 9, 2, 5}) {
    const std::vector<Tensor> inputs = {random_tensor({rows, 3})};
    EXPECT_TRUE(same_answer(module.run(inputs).get()[0], reference.run(inputs).get()[0]));
  }
}

TEST(Shapes, AGrowingCacheLowersOnlyTheNodesThatSeeIt) {
  Network net;
  ValueId x = net.input("x", {1, 1, 32});
  const ValueId past = net.input("past", {1, -1, 32});
  for (int layer = 0; layer < 3; ++layer) {
    const ValueId keys = net.node("Concat", {past, net.linear(x, 32, 32)}, {integer("axis", 1)});
    const ValueId mixed = net.node("Attention", {x, keys, keys},
                                   {integer("q_num_heads", 2), integer("kv_num_heads", 2)});
    net.output(keys).output(net.node("Reshape", {mixed, net.list({32})}));
    for (int i = 0; i < 3; ++i)
      x = net.node("Add", {x, net.node("Tanh", {net.linear(mixed, 32, 32)})});
  }
  net.output(x);
  const Host host = host_with("onednn");
  const Module module = Module::load(host, net.program()).get();
  const Module reference = Module::load(host_with("portable"), net.program()).get();
  for (const int64_t length : {3, 4, 5, 700, 2, 41}) {
    const std::vector<Tensor> inputs = {random_tensor({1, 1, 32}), random_tensor({1, length, 32})};
    host.start_trace();
    const std::vector<Tensor> outputs = module.run(inputs).get();
    EXPECT_THAT(host.stop_trace(),
                ::testing::AllOf(::testing::HasSubstr("\"lower\""),
                                 ::testing::Not(::testing::HasSubstr("lower all"))));
    const std::vector<Tensor> expected = reference.run(inputs).get();
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(same_answer(outputs[i], expected[i]));
  }
}

TEST(Shapes, APartThatChangesItsMethodLeavesTheRestRight) {
  Network net;
  const ValueId image = net.input("image", {1, 16, -1, -1});
  const ValueId edge =
      net.node("Slice", {image, net.list({-2, -2}), net.list({99, 99}), net.list({2, 3})});
  ValueId y = net.node(
      "Add", {net.node("GlobalAveragePool", {net.conv(image, {16, 16, 3, 3}, 1, 1)}), edge});
  for (int i = 0; i < 9; ++i) y = net.conv(y, {16, 16, 1, 1});
  net.output(y);
  check_at(net, {{1, 16, 3, 3}, {1, 16, 30, 21}, {1, 16, 31, 21}, {1, 16, 2, 5}, {1, 16, 90, 70}});
}

TEST(Shapes, ThreadsMeetNewShapesTogether) {
  Network net;
  net.output(net.linear(net.node("Tanh", {net.input("x", {-1, 512})}), 512, 512));
  const Module module = Module::load(host_with("onednn"), net.program()).get();
  const Module reference = Module::load(host_with("portable"), net.program()).get();
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int64_t rows = 1; rows < 24; ++rows) {
        const std::vector<Tensor> inputs = {random_tensor({rows, 512})};
        EXPECT_TRUE(same_answer(module.run(inputs).get()[0], reference.run(inputs).get()[0]));
      }
    });
  }
}

}  // namespace
}  // namespace tenon::test
