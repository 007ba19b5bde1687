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
