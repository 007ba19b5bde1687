#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "harness.hpp"

namespace tenon::test {
namespace {

TEST(Elementwise, ActivationsAreAccurateAtEveryScale) {
  for (const float scale : {1e-6F, 0.3F, 5.0F, 200.0F, 1e30F}) {
    SCOPED_TRACE(scale);
    Tensor values = random_tensor({1003});
    for (float& value : values.elements<float>()) value *= scale;
    values.elements<float>()[0] = NAN;
    values.elements<float>()[1] = INFINITY;
    Network net;
    const ValueId x = net.given(values);
    for (const char* op : {"Relu", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid", "Swish",
                           "Tanh", "Gelu", "Sqrt"}) {
      net.output(net.node(op, {x}));
    }
    net.output(
        net.node("Gelu", {x},
                 {{.name = "approximate", .type = AttributeType::String, .strings = {"tanh"}}}));
    checked(net);
  }
}

TEST(Elementwise, MasksAreComputedInsideAChain) {
  Tensor values = random_tensor({5, 37});
  values.elements<float>()[40] = NAN;
  Network net;
  const ValueId x = net.given(values);
  const ValueId known = net.node("Not", {net.node("IsNaN", {x})});
  const ValueId small = net.node("Less", {x, net.random({37})});
  net.output(net.node("And", {known, net.node("Not", {small})}));
  net.output(
      net.node("Where", {net.node("Or", {small, net.node("IsNaN", {x})}), net.random({1}), x}));
  checked(net);
}

TEST(Elementwise, ALargeImageIsPooledInPieces) {
  Network net;
  const ValueId x = net.conv(net.random({1, 3, 61, 59}), {21, 3, 1, 1});
  net.output(net.node("GlobalAveragePool", {x})).output(net.node("GlobalMaxPool", {x}));
  checked(net);
}

TEST(Elementwise, SqueezeAndExciteKeepsTheChannelsLast) {
  Network net;
  const ValueId x = net.conv(net.random({2, 8, 9, 11}), {40, 8, 1, 1});
  const ValueId gate =
      net.node("Sigmoid", {net.conv(net.node("GlobalAveragePool", {x}), {40, 40, 1, 1})});
  net.output(net.node("ReduceMean", {net.node("Mul", {gate, x}), net.list({-1, -2})}));
  const Outcome outcome = checked(net);
  EXPECT_THAT(outcome.steps, ElementsAre("product", "reduce", "product", "arithmetic", "reduce"));
  EXPECT_EQ(outcome.copies, 1);
}

/// Applies random operators to a value, keeping track of its shape.
class RandomWalk {
 public:
  explicit RandomWalk(unsigned seed) : random_(seed), shape_(1 + below(4)) {
    for (int64_t& dim : shape_) dim = std::array{1, 2, 3, 4, 6, 17, 40}[below(7)];
    value_ = net.random(shape_);
  }

  void step() {
    const auto axis = static_cast<int64_t>(below(shape_.size()));
    static constexpr std::array kMoves = {
        &RandomWalk::transpose, &RandomWalk::transpose, &RandomWalk::reshape, &RandomWalk::slice,
        &RandomWalk::combine,   &RandomWalk::concat,    &RandomWalk::reduce,  &RandomWalk::expand,
        &RandomWalk::activate,  &RandomWalk::softmax,   &RandomWalk::multiply};
    value_ = (this->*kMoves[below(kMoves.size())])(axis);
  }
  void keep() { net.output(value_); }

  Network net;

 private:
  size_t below(size_t limit) { return random_() % limit; }

  ValueId transpose(int64_t /*axis*/) {
    Ints order(shape_.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    const Shape old = shape_;
    for (size_t i = 0; i < order.size(); ++i) shape_[i] = old[order[i]];
    return net.node("Transpose", {value_}, {ints("perm", order)});
  }
  ValueId reshape(int64_t axis) {
    if (shape_[axis] % 2 == 0 && shape_.size() < 6 && below(2) == 0) {
      shape_[axis] /= 2;
      shape_.insert(shape_.begin() + axis, 2);
    } else if (axis > 0) {
      shape_[axis - 1] *= shape_[axis];
      shape_.erase(shape_.begin() + axis);
    }
    return net.node("Reshape", {value_, net.list(shape_)});
  }
  ValueId slice(int64_t axis) {
    const auto first = static_cast<int64_t>(below(shape_[axis])) / 2;
    const auto stride = static_cast<int64_t>(1 + below(2));
    shape_[axis] = (shape_[axis] - first + stride - 1) / stride;
    return net.node("Slice", {value_, net.list({first}), net.list({INT64_MAX}), net.list({axis}),
                              net.list({stride})});
  }
  ValueId combine(int64_t axis) {
    Shape other(shape_.begin() + (axis * static_cast<int64_t>(below(2))), shape_.end());
    for (int64_t& dim : other) dim = below(3) == 0 ? 1 : dim;
    std::vector<ValueId> operands = {value_, net.random(other)};
    std::shuffle(operands.begin(), operands.end(), random_);
    return net.node(std::array{"Add", "Sub", "Mul"}[below(3)], operands);
  }
  ValueId concat(int64_t axis) {
    Shape other = shape_;
    other[axis] = 1;
    ++shape_[axis];
    return net.node("Concat", {net.random(other), value_}, {integer("axis", axis)});
  }
  ValueId reduce(int64_t axis) {
    const Ints axes = axis > 0 && below(2) == 0 ? Ints{0, axis} : Ints{axis};
    for (const int64_t each : axes) shape_[each] = 1;
    return net.node(below(2) == 0 ? "ReduceSum" : "ReduceMean", {value_, net.list(axes)});
  }
  ValueId expand(int64_t /*axis*/) {
    std::replace(shape_.begin(), shape_.end(), 1, 3);
    return net.node("Expand", {value_, net.list(shape_)});
  }
  ValueId activate(int64_t /*axis*/) { return net.node("Tanh", {value_}); }
  ValueId softmax(int64_t axis) { return net.node("Softmax", {value_}, {integer("axis", axis)}); }
  ValueId multiply(int64_t /*axis*/) {
    const Shape right = {std::exchange(shape_.back(), 5), 5};
    return net.node("MatMul", {value_, below(2) == 0 ? net.weights(right) : net.random(right)});
  }

  std::mt19937 random_;
  Shape shape_;
  ValueId value_;
};

TEST(Elementwise, AnOmittedBoundOfClipIsTheLargestFiniteNumber) {
  Network net;
  const ValueId x = net.given(Tensor::copy<float>({3}, {INFINITY, -INFINITY, 1}).get());
  const ValueId zero = net.constant<float>({}, {0});
  net.output(net.node("Clip", {x, zero})).output(net.node("Clip", {x, kNone, zero}));
  checked(net);
}

TEST(Elementwise, ATransposeTakesRowsThatAreNotAlignedToAVector) {
  Network net;
  net.output(net.node("Transpose", {net.node("Tanh", {net.random({9, 7})})}));
  checked(net);
}

TEST(Elementwise, RandomChainsOfViewsMatchPortable) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomWalk walk(seed);
    for (int i = 0; i < 7; ++i) {
      walk.step();
      if (i == 6 || i == static_cast<int>(seed % 10)) walk.keep();
    }
    checked(walk.net);
  }
}

}  // namespace
}  // namespace tenon::test
