#include "partition_fixture.hpp"

namespace tenon::test {
namespace {

using Regions = PartitionTest;

TEST_F(Regions, BranchesThatRejoinAreOneRegion) {
  const ValueId top = op("Relu", {x});
  model.output(op("Add", {op("Neg", {top}), op("Tanh", {top})}));
  EXPECT_THAT(regions("p 0 Relu|Neg|Tanh|Add"), ::testing::MatchesRegex("alpha.[A-Za-z ]*."));
  EXPECT_EQ(stage.partition.regions[0].outputs, stage.partition.graph.outputs);
}

TEST_F(Regions, NeighboursStayApartWhereMergingWouldCloseACycle) {
  const ValueId top = op("Relu", {x});
  model.output(op("Add", {top, op("Tanh", {top})}));
  EXPECT_EQ(regions("p 0 Relu|Add"), "alpha[Relu] portable[Tanh] alpha[Add]");
}

TEST_F(Regions, AMatchWaitsToJoinItsNeighbour) {
  const ValueId early = op("Tanh", {x});
  model.output(op("Sub", {early, op("Relu", {y})}));
  EXPECT_EQ(regions("p 0 Relu"), "alpha[Relu] portable[Tanh Sub]");
}

TEST_F(Regions, AMatchJoinsItsReaderRatherThanStrangersThatAreReadyWhenItIs) {
  const ValueId early = op("Neg", {y});
  model.output(op("Add", {early, op("Tanh", {op("Relu", {x})})}));
  EXPECT_EQ(regions("p 0 Relu|Neg|Add"), "alpha[Relu] portable[Tanh] alpha[Neg Add]");
}

TEST_F(Regions, WhereTwoMergesExcludeEachOtherThePreferredBackendGetsItsOwn) {
  model.output(op("Neg", {op("Relu", {x})})).output(op("Tanh", {op("Abs", {y})}));
  EXPECT_EQ(regions("p 0 Relu|Tanh"), "portable[Abs] alpha[Relu Tanh] portable[Neg]");
}

TEST_F(Regions, AChainOfAHundredThousandNodesOverflowsNoStack) {
  constexpr int kLength = 100000;
  model.output(op("Tanh", {x}));
  regions("p 0 Neg(Tanh)");
  Graph chain;
  ValueId last = chain.add_value({.dtype = DType::Float32, .shape = Shape{2}});
  chain.inputs = {last};
  for (int i = 0; i < kLength; ++i) {
    const ValueId next = chain.add_value(chain.values[0]);
    // The first half fuses in pairs; in the second, every third node falls to portable.
    const int step = i < kLength / 2 ? i % 2 : i % 3;
    const char* name = step == 2 ? "Abs" : (step == 1 ? "Neg" : "Tanh");
    chain.nodes.push_back({.op = name, .inputs = {last}, .outputs = {next}});
    last = next;
  }
  chain.outputs = {last};
  const Partition partition = partition_again(std::move(chain), {});
  EXPECT_EQ(partition.graph.nodes.size(), kLength);
  EXPECT_EQ(partition.regions.front().matches.size(), kLength / 4);
  EXPECT_EQ(partition.regions.size(), 2 * (kLength / 6) + 2);
}

}  // namespace
}  // namespace tenon::test
