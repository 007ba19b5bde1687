// The random operators: their distributions, their seeds, and that nothing takes them for
// constants.
#include <algorithm>
#include <cmath>
#include <set>
#include <thread>

#include "portable.hpp"

namespace tenon::test {
namespace {

constexpr int64_t kDraws = 20000;

Floats drawn(const std::string& op, std::vector<Attribute> attributes,
             const std::vector<Tensor>& inputs = {}) {
  attributes.push_back(float_attribute("seed", 3));
  return elements_of(run_node(op, inputs, std::move(attributes)));
}

/// Kolmogorov and Smirnov's statistic. A true sample passes 1.95 once in a thousand seeds.
double distance_from(Floats sample, double (*cumulative)(double)) {
  std::ranges::sort(sample);
  const auto count = static_cast<double>(sample.size());
  double distance = 0;
  for (size_t i = 0; i < sample.size(); ++i) {
    distance =
        std::max(distance, std::abs(cumulative(sample[i]) - (static_cast<double>(i) / count)));
  }
  return distance * std::sqrt(count);
}

template <class T>
double share_of(const std::vector<T>& sample, T value) {
  return static_cast<double>(std::ranges::count(sample, value)) /
         static_cast<double>(sample.size());
}

TEST(Random, NormalAndUniformHaveTheirDistributions) {
  const Attribute shape = ints_attribute("shape", {kDraws});
  const Floats normal =
      drawn("RandomNormal", {shape, float_attribute("mean", 5), float_attribute("scale", 2)});
  ASSERT_EQ(normal.size(), kDraws);
  EXPECT_LT(distance_from(normal, [](double x) { return std::erfc((5 - x) / 2 / M_SQRT2) / 2; }),
            1.95);
  const Floats uniform =
      drawn("RandomUniformLike", {float_attribute("low", -1), float_attribute("high", 3)},
            {random_tensor({kDraws})});
  ASSERT_EQ(uniform.size(), kDraws);
  EXPECT_LT(distance_from(uniform, [](double x) { return (x + 1) / 4; }), 1.95);
}

TEST(Random, AUniformFloat16IsNotRoundedUpToItsLimit) {
  const Tensor sample = run_node(
      "RandomUniform", {},
      {ints_attribute("shape", {kDraws}), int_attribute("dtype", 10), float_attribute("seed", 1)});
  EXPECT_EQ(std::ranges::max(words_of<uint16_t>(sample)), 0x3BFF);
}

TEST(Random, DiscreteDrawsFollowTheirProbabilities) {
  const Floats coins = drawn("Bernoulli", {}, {floats({kDraws}, Floats(kDraws, 0.3F))});
  EXPECT_NEAR(share_of(coins, 1.0F), 0.3, 0.012);
  EXPECT_THAT(drawn("Bernoulli", {}, {floats({2}, {0, 1})}), ElementsAre(0, 1));

  const Tensor logits = floats({1, 4}, {1000, -INFINITY, 1000 + std::log(3.0F), -INFINITY});
  const auto classes = elements_of<int32_t>(run_node(
      "Multinomial", {logits}, {int_attribute("sample_size", kDraws), float_attribute("seed", 3)}));
  EXPECT_NEAR(share_of(classes, 2), 0.75, 0.012);
  EXPECT_EQ(std::set(classes.begin(), classes.end()), (std::set{0, 2}));
  EXPECT_THAT(failure_of(try_node("Multinomial", {floats({1, 1}, {NAN})})),
              HasSubstr("no finite logit"));

  const Floats kept = elements_of(run_node("Dropout",
                                           {floats({kDraws}, Floats(kDraws, 3)), floats({}, {0.25}),
                                            encoded<uint8_t>(DType::Bool, {}, {1})},
                                           {int_attribute("seed", 3)}));
  EXPECT_NEAR(share_of(kept, 4.0F), 0.75, 0.012);
  EXPECT_NEAR(share_of(kept, 0.0F), 0.25, 0.012);
}

TEST(Random, ASeedGivesNumPysNumbers) {
  // numpy.random.RandomState(3).rand(2) and .randn(2)
  const Attribute shape = ints_attribute("shape", {2});
  EXPECT_THAT(drawn("RandomUniform", {shape}), ElementsAre(0.5507979F, 0.7081478F));
  EXPECT_THAT(drawn("RandomNormal", {shape}), ElementsAre(1.7886285F, 0.43650985F));
}

/// Two equal nodes on a constant, and one on an input of any length.
Module noise_module(const Host& host, int64_t seed = -1) {
  ModelBuilder model;
  const ValueId constant = model.weights({4});
  for (const ValueId like : {constant, constant, model.input("x", {-1})}) {
    model.output(model.node("Neg", {model.node("RandomNormalLike", {like})}));
  }
  LoadBackendOptionsMap options;
  options.set("portable", "seed", seed);
  return Module::load(host, model.program(), options).get();
}

/// The first number of each output, in runs of these lengths.
Floats noise_of(const Module& module, const Longs& lengths) {
  Floats firsts;
  for (const int64_t length : lengths) {
    const std::vector<Tensor> outputs = module.run({{"x", random_tensor({length})}}).get();
    for (const Tensor& output : outputs) firsts.push_back(elements_of(output).at(0));
  }
  return firsts;
}

TEST(Random, NodesAreNeitherFoldedNorMergedNorRestartedByANewShape) {
  const Host host = portable_host();
  for (const int64_t seed : {-1, 7}) {
    const Floats noise = noise_of(noise_module(host, seed), {2, 2, 3, 4, 2});
    EXPECT_EQ(std::set(noise.begin(), noise.end()).size(), 15) << seed;
  }
}

TEST(Random, ASeededStreamGoesOnWhenANewShapeChangesItsNeighbours) {
  ModelBuilder model;
  const ValueId noise =
      model.node("RandomNormalLike", {model.input("x", {-1})}, {float_attribute("seed", 3)});
  // Up to a length of 2, the Slice is dropped.
  const ValueId head = model.node(
      "Slice", {noise, model.constant<int64_t>({1}, {0}), model.constant<int64_t>({1}, {2})});
  model.output(model.node("Neg", {head}));
  const Floats firsts = noise_of(Module::load(portable_host(), model.program()).get(), {2, 5, 1});
  EXPECT_EQ(std::set(firsts.begin(), firsts.end()).size(), 3);
}

TEST(Random, TwoNodesOfOneSeedDrawTheSameNumbers) {
  ModelBuilder model;
  const std::vector seed = {float_attribute("seed", 3)};
  const ValueId first = model.node("RandomNormalLike", {model.input("x", {-1})}, seed);
  model.output(first).output(model.node("RandomNormalLike", {first}, seed));
  const Floats firsts = noise_of(Module::load(portable_host(), model.program()).get(), {4});
  EXPECT_EQ(firsts.at(0), firsts.at(1));
}

TEST(Random, TheSeedOptionMakesAModelRepeatable) {
  const Host host = portable_host();
  const Module held = noise_module(host, 7);
  const Floats first = noise_of(held, {2, 3});
  EXPECT_EQ(noise_of(noise_module(host, 7), {2, 3}), first);
  EXPECT_NE(noise_of(noise_module(host, 8), {2, 3}), first);
  EXPECT_NE(noise_of(noise_module(host), {2, 3}), noise_of(noise_module(host), {2, 3}));
}

TEST(Random, ConcurrentRunsShareOutOneStream) {
  const Host host = portable_host();
  const Floats in_turn = noise_of(noise_module(host, 7), Longs(40, 2));
  const Module module = noise_module(host, 7);
  std::array<Floats, 4> shares;
  {
    std::array<std::jthread, 4> callers;
    for (size_t i = 0; i < callers.size(); ++i) {
      callers[i] = std::jthread([&, i] { shares[i] = noise_of(module, Longs(10, 2)); });
    }
  }
  std::multiset<float> together;
  for (const Floats& share : shares) together.insert(share.begin(), share.end());
  EXPECT_EQ(together, std::multiset(in_turn.begin(), in_turn.end()));
}

}  // namespace
}  // namespace tenon::test
