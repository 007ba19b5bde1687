#include <thread>

#include "harness.hpp"
#include "support/decoder_nodes.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

struct BlockCase {
  int64_t bits, block, depth, columns, level;
  bool has_zeros;
  /// Of the scales: 8 fit bfloat16, and 11 float16.
  int precision = 24;
};

ValueId block_layer(Network& net, ValueId x, const BlockCase& c) {
  const int64_t blocks = (c.depth + c.block - 1) / c.block;
  Tensor scales = random_tensor({c.columns, blocks}, net.graph().nodes.size());
  for (float& scale : scales.elements<float>()) {
    scale = std::ldexp(std::round(std::ldexp(scale, c.precision)), -c.precision - 6);
  }
  return microsoft_node(
      net, 1, "MatMulNBits",
      {x, net.constant(random_codes({c.columns, blocks, c.block * c.bits / 8})),
       net.constant(scales),
       c.has_zeros ? net.constant(random_codes({c.columns, ((blocks * c.bits) + 7) / 8})) : kNone,
       kNone, net.weights({c.columns})},
      {integer("K", c.depth), integer("N", c.columns), integer("bits", c.bits),
       integer("block_size", c.block), integer("accuracy_level", c.level)})[0];
}

/// Rounding these to bytes loses nothing, so the kernels of bytes must be exact too.
Tensor whole_bytes(const Shape& shape) {
  Tensor x = random_tensor(shape);
  for (size_t i = 0; i < x.size(); ++i) {
    float& element = x.elements<float>()[i];
    element = (i % shape.back() % 32 == 0 ? 127 : std::round(element * 127)) / 64;
  }
  return x;
}

TEST(BlockProduct, EveryFormOfWeightsGivesPortablesAnswer) {
  for (const int64_t rows : {1, 15}) {
    Network net;
    for (const int64_t bits : {4, 8}) {
      for (const BlockCase& c :
           {BlockCase{bits, 32, 96, 70, 4, false, 8}, BlockCase{bits, 64, 150, 33, 4, true, 11},
            BlockCase{bits, 16, 40, 5, 4, true}, BlockCase{bits, 128, 256, 64, 0, false}}) {
        net.output(block_layer(net, net.given(whole_bytes({1, rows, c.depth})), c));
      }
    }
    EXPECT_EQ(checked(net).steps, Steps(8, "block_product"));
  }
}

TEST(BlockProduct, AGatedPairAndAResidualSumAreTwoSteps) {
  Network net;
  const ValueId x = net.random({2, 5, 64});
  const ValueId gate = block_layer(net, x, {4, 32, 64, 96, 0, false});
  const ValueId up = block_layer(net, x, {4, 32, 64, 96, 0, true});
  const ValueId gated = net.node("Mul", {net.node("Mul", {gate, net.node("Sigmoid", {gate})}), up});
  net.output(net.node("Add", {x, block_layer(net, gated, {4, 32, 96, 64, 0, false})}));
  EXPECT_THAT(checked(net).steps, ElementsAre("gated_block_product", "block_product"));
}

TEST(BlockProduct, ANanInTheInputIsNotRoundedAway) {
  Network net;
  Tensor x = whole_bytes({3, 64});
  x.elements<float>()[70] = NAN;
  net.output(block_layer(net, net.given(x), {4, 32, 64, 20, 4, false}));
  checked(net);
}

TEST(BlockProduct, BlockedDequantizeLinearStaysPacked) {
  Network net;
  const ValueId x = net.random({7, 75});
  for (const DType dtype : {DType::Int4, DType::UInt4, DType::Int8}) {
    for (const int64_t axis : {0, 1}) {
      const Shape blocks = axis == 0 ? Shape{3, 21} : Shape{21, 3};
      ValueId weights = net.node(
          "DequantizeLinear",
          {net.constant(random_codes(axis == 0 ? Shape{75, 21} : Shape{21, 75}, dtype)),
           net.weights(blocks), axis == 0 ? kNone : net.constant(random_codes(blocks, dtype))},
          {integer("axis", axis), integer("block_size", 32)});
      if (axis == 1) weights = net.node("Transpose", {weights});
      net.output(net.node("MatMul", {x, weights}));
    }
  }
  EXPECT_EQ(checked(net).steps, Steps(6, "block_product"));
}

constexpr int64_t kQueryHeads = 6;
constexpr int64_t kCachedHeads = 2;

std::vector<Attribute> attention_attributes(int64_t window = -1, float softcap = 0) {
  return {integer("num_heads", kQueryHeads), integer("kv_num_heads", kCachedHeads),
          integer("do_rotary", 1), integer("local_window_size", window), real("softcap", softcap)};
}

TEST(GroupedAttention, LongCachesWindowsAndPaddingGivePortablesAnswer) {
  for (const int64_t tokens : {1, 3, 53}) {
    for (const int64_t size : {24, 64}) {
      Network net;
      const ValueId qkv = net.random({2, tokens, (kQueryHeads + (2 * kCachedHeads)) * size});
      const Shape cache = {2, kCachedHeads, 140, size};
      const std::vector<int32_t> lasts = {static_cast<int32_t>(139 + tokens), 20};
      const ValueId lengths = net.given(Tensor::copy({2}, lasts).get());
      for (const int64_t window : {-1, 70}) {
        for (const ValueId made :
             microsoft_node(net, 3, "GroupQueryAttention",
                            {qkv, kNone, kNone, net.random(cache), net.random(cache), lengths,
                             net.constant<int32_t>({}, {lasts[0] + 1}), net.weights({200, 12}),
                             net.weights({200, 12})},
                            attention_attributes(window, window > 0 ? 1.5F : 0))) {
          net.output(made);
        }
      }
      EXPECT_THAT(
          checked(net).steps,
          ::testing::Contains(tokens < 4 ? "cached_attention" : "prompt_attention").Times(2));
    }
  }
}

class CacheSession : public ::testing::Test {
 protected:
  static constexpr int64_t kSize = 16;

  static Program program() {
    Network net;
    const Shape cache = {1, kCachedHeads, -1, kSize};
    const std::vector<ValueId> inputs = {net.input("qkv", {1, -1, 10 * kSize}),
                                         kNone,
                                         kNone,
                                         net.input("keys", cache),
                                         net.input("values", cache),
                                         net.input("last", {1}, DType::Int32),
                                         net.input("total", {}, DType::Int32),
                                         net.weights({400, 8}),
                                         net.weights({400, 8})};
    for (const ValueId made :
         microsoft_node(net, 3, "GroupQueryAttention", inputs, attention_attributes())) {
      net.output(made);
    }
    return net.program();
  }

  static Session session_of(const Module& module) {
    const auto& outputs = module.meta().outputs();
    return module.session({{{outputs[1].name, "keys"}, {outputs[2].name, "values"}}}).get();
  }

  static NamedTensors step(int32_t past, int32_t tokens, unsigned seed) {
    return {{"qkv", random_tensor({1, tokens, 10 * kSize}, seed + past)},
            {"last", Tensor::copy({1}, std::vector{past + tokens - 1}).get()},
            {"total", Tensor::copy({}, std::vector{past + tokens}).get()}};
  }

  /// Across the end of the caches' first memory.
  static void expect_plain_answers(const Module& module, unsigned seed) {
    const Session session = session_of(module);
    std::vector<Tensor> plain(3,
                              Tensor::allocate(DType::Float32, {1, kCachedHeads, 0, kSize}).get());
    for (const int32_t tokens : {253, 1, 1, 1, 1, 5, 1}) {
      NamedTensors inputs = step(static_cast<int32_t>(session.length()), tokens, seed);
      const Tensor wrong =
          session.clone()->run(step(static_cast<int32_t>(session.length()), 2, 99))->at(0);
      EXPECT_TRUE(same_answer(
          session.run(step(static_cast<int32_t>(session.length()), 2, 99))->at(0), wrong));
      ASSERT_OK(session.rewind());
      const Tensor answer = session.run(inputs)->at(0);
      inputs.insert({{"keys", plain[1]}, {"values", plain[2]}});
      plain = module.run(inputs).get();
      EXPECT_TRUE(same_answer(answer, plain[0]));
    }
    EXPECT_TRUE(same_answer(session.state()->at("keys"), plain[1]));
  }
};

TEST_F(CacheSession, SessionsOnManyThreadsGiveWhatPlainRunsDo) {
  const TempDir dir;
  const auto isolating =
      dir.write("config.json", R"({"backends": {"onednn": {"isolation": "process"}}})");
  for (const Host& host : {host_with("onednn"), host_with("portable"),
                           Host::open({.config_file = isolating, .use = {"onednn"}}).get()}) {
    const Module module = Module::load(host, program()).get();
    EXPECT_THAT(session_of(module).caches(), ElementsAre("keys", "values"));
    std::vector<std::jthread> threads;
    threads.reserve(2);
    for (unsigned seed = 0; seed < 2; ++seed)
      threads.emplace_back(expect_plain_answers, module, seed);
  }
}

TEST_F(CacheSession, AStoppedRunThatWroteOverEarlierTokensLeavesThem) {
  const Session session = session_of(Module::load(host_with("onednn"), program()).get());
  ASSERT_OK(session.run(step(0, 20, 1)));
  const Tensor before = session.state()->at("values");
  // Each time it stops later, until it is not stopped at all.
  for (int allowed = 0;; ++allowed) {
    int polls = 0;
    const auto result = session.run(step(10, 5, 2), {.poll = [&] { return ++polls > allowed; }});
    if (result) break;
    ASSERT_EQ(result.error().code, ErrorCode::Cancelled);
    EXPECT_EQ(session.length(), 20);
    EXPECT_TRUE(same_answer(session.state()->at("values"), before, 0));
  }
  EXPECT_EQ(session.length(), 15);
}

TEST(StreamedProduct, NarrowWeightsAreSharedOutByRows) {
  Network net;
  const ValueId x = net.random({2, 1030});
  net.output(net.node("Relu", {net.node("Add", {net.linear(x, 1030, 261), net.random({2, 261})})}));
  EXPECT_THAT(checked(net).steps, ElementsAre("streamed_product"));
}

}  // namespace
}  // namespace tenon::test
