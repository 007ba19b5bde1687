// Whole regions: their memory, their threads, their options and their traces.
#include <cmath>
#include <random>
#include <thread>

#include "portable.hpp"

namespace tenon::test {
namespace {

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// Large enough that the product is shared between threads.
Module product_module(const Host& host) {
  ModelBuilder model;
  const ValueId x = model.input("x", {300, 16});
  const ValueId product = model.node("MatMul", {x, model.weights({16, 400})}, {}, "product");
  model.output(model.node("ReduceMax", {product, model.constant<int64_t>({1}, {0})}, {}, "peak"));
  return Module::load(host, model.program()).get();
}

std::string traced_run(const Host& host, const Module& module) {
  host.start_trace();
  EXPECT_OK(module.run({{"x", random_tensor({300, 16})}}));
  return host.stop_trace();
}

TEST(Region, TracesEachNode) {
  const Host host = portable_host();
  const std::string trace = traced_run(host, product_module(host));
  EXPECT_EQ(occurrences(trace, "\"MatMul product\""), 1);
  EXPECT_EQ(occurrences(trace, "\"ReduceMax peak\""), 1);
}

TEST(Region, ReusesMemoryWithoutLosingALiveValue) {
  std::mt19937 random(7);
  for (int round = 0; round < 20; ++round) {
    // Each value is a constant vector of one of three lengths, so the test can follow it.
    struct Known {
      ValueId id;
      int64_t length;
      int64_t element;
    };
    ModelBuilder model;
    std::vector<Known> values = {{model.input("x", {16}, DType::Int64), 16, 1}};
    const auto reshaped = [&](ValueId id, const Longs& shape) {
      return model.node("Reshape", {id, model.constant({std::ssize(shape)}, shape)});
    };
    for (int step = 0; step < 60; ++step) {
      const Known a = values[random() % values.size()];
      const Known b = values[random() % values.size()];
      const ValueId column = reshaped(a.id, {-1, 1});
      const ValueId sums = model.node("Add", {column, model.node("ReduceMax", {b.id})});
      const int64_t repeats = a.length < 64 ? 1 + (random() % 2) : 1;
      const ValueId tiled = model.node("Tile", {sums, model.constant<int64_t>({2}, {1, repeats})});
      values.push_back({reshaped(tiled, {-1}), a.length * repeats, a.element + b.element});
    }
    for (size_t i = 6; i < values.size(); i += 6) model.output(values[i].id);
    const Module module = Module::load(portable_host(), model.program()).get();
    const std::vector<Tensor> outputs = module.run({{"x", longs({16}, Longs(16, 1))}}).get();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Known& known = values[6 * (i + 1)];
      ASSERT_EQ(elements_of<int64_t>(outputs[i]), Longs(known.length, known.element));
    }
  }
}

TEST(Region, AReshapeOfAnInputOrAnOutputDisturbsNothing) {
  ModelBuilder model;
  const ValueId x = model.input("x", {4});
  const ValueId square = model.constant<int64_t>({2}, {2, 2});
  const ValueId negated = model.node("Neg", {x});
  const ValueId doubled = model.node("Add", {x, x});
  const ValueId sum = model.node(
      "Add", {model.node("Reshape", {x, square}), model.node("Reshape", {doubled, square})});
  model.output(doubled).output(sum).output(model.node("Abs", {negated}));
  const Module module = Module::load(portable_host(), model.program()).get();
  const std::vector<Tensor> outputs = module.run({{"x", floats({4}, {1, 2, 3, 4})}}).get();
  EXPECT_THAT(elements_of(outputs[0]), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(elements_of(outputs[1]), ElementsAre(3, 6, 9, 12));
  EXPECT_THAT(elements_of(outputs[2]), ElementsAre(1, 2, 3, 4));
}

TEST(Region, ANodeReadsTheInverseIndicesOfUnique) {
  ModelBuilder model;
  const auto unique = model.node_with_outputs(3, "Unique", {model.input("x", {4})});
  model.output(model.node("Neg", {unique[2]}));
  const Module module = Module::load(portable_host(), model.program()).get();
  EXPECT_THAT(elements_of<int64_t>(module.run({{"x", floats({4}, {7, 5, 7, 9})}}).get()[0]),
              ElementsAre(-1, 0, -1, -2));
}

// The squares are past float16's 65,504.
TEST(Region, Float16IsRoundedOnlyByACastAndAtTheBorder) {
  ModelBuilder model;
  const ValueId x = model.node("Cast", {model.input("x", {2, 1})}, {cast_to(DType::Float16)});
  const ValueId squares = model.node("Mul", {x, x});
  const ValueId moved =
      model.node("Concat", {model.node("Transpose", {squares}), model.node("Transpose", {x})},
                 {int_attribute("axis", 1)});
  const ValueId roots =
      model.node("Sqrt", {model.node("Flatten", {moved}, {int_attribute("axis", 2)})});
  model.output(squares).output(model.node("Cast", {roots}, {cast_to(DType::Float32)}));
  const Module module = Module::load(portable_host(), model.program()).get();
  const std::vector<Tensor> outputs = module.run({{"x", floats({2, 1}, {1024.25, 4})}}).get();
  EXPECT_THAT(words_of<uint16_t>(outputs[0]), ElementsAre(0x7C00, 0x4C00));
  EXPECT_THAT(elements_of(outputs[1]), ElementsAre(1024, 4, 32, 2));
}

// More lengths than layouts are kept for, on both sides of the size that needs none.
TEST(Region, ServesManyShapesInAnyOrder) {
  ModelBuilder model;
  const ValueId x = model.input("x", {-1});
  const ValueId twice =
      model.node("Concat", {x, model.node("Neg", {x})}, {int_attribute("axis", 0)});
  const ValueId shape =
      model.node("Concat", {model.constant<int64_t>({1}, {2}), model.node("Shape", {x})},
                 {int_attribute("axis", 0)});
  const ValueId rows = model.node("Reshape", {twice, shape}, {int_attribute("allowzero", 1)});
  model.output(model.node("ReduceSum", {rows, model.constant<int64_t>({1}, {1})}));
  const Module module = Module::load(portable_host(), model.program()).get();
  std::mt19937 random(3);
  for (int round = 0; round < 150; ++round) {
    const auto length = static_cast<int64_t>(random() % 50 * 200);
    const auto sums = module.run({{"x", floats({length}, Floats(length, 1))}}).get();
    ASSERT_THAT(elements_of(sums[0]), ElementsAre(length, -length));
  }
}

TEST(Region, GivesTheSameBitsOnAnyNumberOfThreadsAndToConcurrentRuns) {
  const NamedTensors inputs = {{"x", random_tensor({300, 16})}};
  const Floats expected = elements_of(product_module(portable_host()).run(inputs).get()[0]);
  const Module module = product_module(portable_host(3));
  std::array<std::jthread, 4> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(elements_of(module.run(inputs).get()[0]), expected);
    });
  }
}

TEST(PortableOptions, ThreadsLimitsTheSharesOfLaterRuns) {
  const Host host = portable_host(3);
  const Module module = product_module(host);
  const auto shares = [&](int64_t threads) {
    EXPECT_OK(module.set_option("portable", "threads", threads));
    // The product's shares end, and so are recorded, before the product itself.
    const std::string trace = traced_run(host, module);
    return occurrences(trace.substr(0, trace.find("MatMul product")), "portable share");
  };
  EXPECT_EQ(shares(0), 3);
  EXPECT_EQ(shares(2), 2);
  EXPECT_EQ(shares(1), 0);
  EXPECT_EQ(shares(64), 3);
}

TEST(PortableOptions, TrapNanNamesTheFirstNodeThatWritesOne) {
  ModelBuilder model;
  const ValueId root = model.node("Sqrt", {model.input("x", {2})}, {}, "root");
  model.output(model.node("Neg", {root}));
  const Module module = Module::load(portable_host(), model.program()).get();
  const NamedTensors inputs = {{"x", floats({2}, {4, -4})}};
  EXPECT_TRUE(same_answer(module.run(inputs).get()[0], floats({2}, {-2, NAN})));
  ASSERT_OK(module.set_option("portable", "trap_nan", true));
  EXPECT_THAT(failure_of(module.run(inputs)),
              HasSubstr("node \"root\" (Sqrt): element 1 of its output is NaN"));
  EXPECT_OK(module.run({{"x", floats({2}, {4, INFINITY})}}));
}

TEST(PortableOptions, FractionalCornersChoosesAReadingOrRefuses) {
  const auto resize = [](float scale, const std::string& reading) {
    LoadBackendOptionsMap options;
    if (!reading.empty()) options.set("portable", "fractional_corners", reading);
    return try_node("Resize", {floats({4}, {0, 1, 2, 3}), {}, floats({1}, {scale})},
                    {string_attribute("mode", "linear"),
                     string_attribute("coordinate_transformation_mode", "align_corners")},
                    1, options);
  };
  EXPECT_THAT(failure_of(resize(0.625, "")), HasSubstr("set portable.fractional_corners"));
  EXPECT_THAT(elements_of(resize(0.625, "whole").get()[0]), ElementsAre(0, 3));
  EXPECT_THAT(elements_of(resize(0.625, "exact").get()[0]), ElementsAre(0, 2));
  EXPECT_THAT(elements_of(resize(0.5, "").get()[0]), ElementsAre(0, 3));
}

}  // namespace
}  // namespace tenon::test
