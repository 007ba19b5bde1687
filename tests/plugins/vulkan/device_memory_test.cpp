// Values that stay on the device, and the 4-bit decoder that depends on them.
#include "harness.hpp"
#include "support/crossing.hpp"
#include "support/decoder_nodes.hpp"

namespace tenon::test {
namespace {

constexpr int64_t kWidth = 32;
constexpr int64_t kWords = 48;
constexpr int64_t kHeadSize = 16;

ValueId small_scales(Net& net, const Shape& shape) {
  return net.node("Mul", {net.weights(shape), net.scalar(0.05)});
}

struct Blocks {
  int64_t depth = kWidth;
  int64_t columns = kWidth;
  int64_t bits = 4;
  int64_t block = 32;
  bool has_zeros = false;
};

ValueId block_product(Net& net, ValueId x, const Blocks& b) {
  const int64_t blocks = (b.depth + b.block - 1) / b.block;
  return microsoft_node(
      net, 1, "MatMulNBits",
      {x, net.constant(random_codes({b.columns, blocks, b.block * b.bits / 8})),
       small_scales(net, {b.columns, blocks}),
       b.has_zeros ? net.constant(random_codes({b.columns, ((blocks * b.bits) + 7) / 8})) : kNone},
      {int_attribute("K", b.depth), int_attribute("N", b.columns), int_attribute("bits", b.bits),
       int_attribute("block_size", b.block)})[0];
}

std::vector<Attribute> two_heads_on_one(int64_t window = -1) {
  return {int_attribute("num_heads", 2), int_attribute("kv_num_heads", 1),
          int_attribute("do_rotary", 1), int_attribute("local_window_size", window)};
}

/// One layer, as onnxruntime-genai's builder writes it.
Net decoder() {
  Net net;
  const ValueId ids = net.input("ids", {1, -1}, DType::Int64);
  const ValueId mask = net.input("mask", {1, -1}, DType::Int64);
  const ValueId one = net.constant<int64_t>({}, {1});
  const ValueId ones = net.node("ReduceSum", {mask, net.ints({1})}, {int_attribute("keepdims", 0)});
  const ValueId x = microsoft_node(
      net, 1, "GatherBlockQuantized",
      {net.constant(random_codes({kWords, kWidth / 2})), ids, small_scales(net, {kWords, 1})},
      {int_attribute("bits", 4), int_attribute("block_size", 32)})[0];
  const ValueId normal = net.node("RMSNormalization", {x, net.weights({kWidth})});
  const std::vector<ValueId> attended = microsoft_node(
      net, 3, "GroupQueryAttention",
      {block_product(net, normal, {.columns = 4 * kHeadSize}), kNone, kNone,
       net.input("past_key", {1, 1, -1, kHeadSize}), net.input("past_value", {1, 1, -1, kHeadSize}),
       net.cast(net.node("Sub", {ones, one}), DType::Int32),
       net.cast(net.node("Gather", {net.node("Shape", {mask}), one}), DType::Int32),
       net.weights({400, kHeadSize / 2}), net.weights({400, kHeadSize / 2})},
      two_heads_on_one());
  net.output(block_product(net, net.node("Add", {x, attended[0]}), {.columns = kWords}));
  net.graph().value(attended[1]).name = "key";
  net.graph().value(attended[2]).name = "value";
  net.output(attended[1]).output(attended[2]);
  return net;
}

class VulkanDecoder : public Vulkan, public ::testing::WithParamInterface<bool> {
 protected:
  VulkanDecoder() {
    if (!GetParam()) return;
    use_lavapipe();
    stand_in().looks_discrete = stand_in().has_incoherent_memory = true;
  }

  /// Gives both sessions `count` more tokens, and compares their logits.
  Crossed step(const Session& session, const Session& expected, int64_t count) {
    const int64_t length = session.length() + count;
    Ints ids(count);
    for (int64_t i = 0; i < count; ++i) ids[i] = 7 * (length + i) % kWords;
    const std::vector<Tensor> inputs = {Tensor::copy({1, count}, ids).get(),
                                        Tensor::copy({1, length}, Ints(length, 1)).get()};
    const Tensor logits = expected.run(inputs).get()[0];
    return bytes_crossed(host(),
                         [&] { EXPECT_TRUE(same_answer(session.run(inputs).get()[0], logits)); });
  }

  const SessionSettings settings = {.carry = {{"key", "past_key"}, {"value", "past_value"}}};
};

TEST_P(VulkanDecoder, OnlyIdsTheMaskAndLogitsCross) {
  options.fallback = true;  // for the sums by which a session reads the mask
  const Session session = load(decoder()).get().session(settings).get();
  const Session expected = on_portable(decoder()).session(settings).get();
  // The cache outgrows its first 256 rows on the way.
  for (const int64_t count : {250, 1, 1, 9, 1}) {
    const Crossed crossed = step(session, expected, count);
    EXPECT_EQ(crossed, Crossed((count + session.length()) * sizeof(int64_t),
                               count * kWords * sizeof(float)));
  }
  EXPECT_TRUE(same_answer(session.state()->at("past_key"), expected.state()->at("past_key")));

  ASSERT_OK(session.truncate(100));
  ASSERT_OK(expected.truncate(100));
  EXPECT_EQ(step(session.clone().get(), expected.clone().get(), 1).second, kWords * sizeof(float));
  EXPECT_EQ(step(session, expected, 9).second, 9 * kWords * sizeof(float));
}

TEST_P(VulkanDecoder, BlocksOfEveryForm) {
  Net net;
  net.output(block_product(net, net.random({1, 150}), {150, 33, 4, 64, true}));
  net.output(block_product(net, net.random({3, 5, 40}), {40, 5, 8, 16, true}));
  net.output(block_product(net, net.random({1, 256}), {256, 70, 4, 16, false}));
  expect_same_answer(net);
}

TEST_P(VulkanDecoder, WindowsAndPaddedSequences) {
  Net net;
  const Shape cache = {2, 1, 70, kHeadSize};
  for (const ValueId made :
       microsoft_node(net, 3, "GroupQueryAttention",
                      {net.random({2, 3, 4 * kHeadSize}), kNone, kNone, net.random(cache),
                       net.random(cache), net.given<int32_t>({2}, {72, 20}),
                       net.constant<int32_t>({}, {73}), net.weights({80, 4}), net.weights({80, 4})},
                      two_heads_on_one(40))) {
    net.output(made);
  }
  expect_same_answer(net);
}

INSTANTIATE_TEST_SUITE_P(Memory, VulkanDecoder, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "Staged" : "AsItIs"; });

TEST_F(Vulkan, ALoopsStateCrossesOnceEachWay) {
  use_lavapipe();
  constexpr uint64_t kBytes = 64 * sizeof(float);
  Net body;
  body.input("trip", {}, DType::Int64);
  body.output(body.input("going", {}, DType::Bool));
  body.output(body.node("Mul", {body.input("state", {64}), body.scalar(1.5)}));
  for (Value& value : body.graph().values) value.name = "body/" + value.name;
  Net net;
  net.output(net.node("Loop", {net.given<int64_t>({}, {9}), kNone, net.random({64})},
                      {{.name = "body",
                        .type = AttributeType::Graph,
                        .graph = std::make_shared<const Graph>(body.graph())}}));
  EXPECT_EQ(bytes_crossed(host(), [&] { expect_same_answer(net); }), Crossed(kBytes, kBytes));
  EXPECT_EQ(stand_in().submissions, 9);
  EXPECT_LE(stand_in().recordings, 5);  // two buffers take turns
}

TEST_F(Vulkan, AValueThatSkipsACpuRegionStaysOnTheDevice) {
  options.fallback = true;
  Net net;
  const ValueId x = net.node("Neg", {net.random({8, 8})});
  const ValueId number = net.node("Det", {net.node("Abs", {x})});
  net.output(net.node("Mul", {x, number}));
  EXPECT_EQ(bytes_crossed(host(), [&] { expect_same_answer(net); }),
            Crossed((64 + 1) * sizeof(float), (64 + 64) * sizeof(float)));
}

}  // namespace
}  // namespace tenon::test
