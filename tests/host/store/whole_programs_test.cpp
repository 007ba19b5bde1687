// Bodies and later stages are stored too: these programs run where nothing may be compiled.
#include <tenon/tenon.hpp>

#include "support/mimics.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

class WholePrograms : public ::testing::Test {
 protected:
  static Attribute body(const std::string& name, ModelBuilder& builder) {
    for (Value& value : builder.graph().values) value.name = name + '/' + value.name;
    return {.name = name,
            .type = AttributeType::Graph,
            .graph = std::make_shared<const Graph>(builder.graph())};
  }
  static Attribute captures(int64_t count) { return int_attribute(std::string(kCaptured), count); }
  static Tensor flag(bool value) { return Tensor::copy(DType::Bool, {}, &value, 1).get(); }
  static Tensor number(int64_t value) { return Tensor::copy<int64_t>({}, {value}).get(); }

  /// `op` of what the branch captures, after doubling it or not.
  static Attribute branch(const std::string& name, const std::string& op, bool doubles = false) {
    ModelBuilder graph;
    ValueId x = graph.input("captured", {2, 3});
    if (doubles) x = graph.node("Concat", {x, x}, {int_attribute("axis", 0)});
    return body(name, graph.output(graph.node(op, {x})));
  }

  /// Of a loop that carries a state and collects it.
  static Attribute trip(const std::function<ValueId(ModelBuilder&, ValueId, ValueId)>& step) {
    ModelBuilder graph;
    const ValueId counter = graph.input("trip", {}, DType::Int64);
    graph.output(graph.node("Identity", {graph.input("going", {}, DType::Bool)}));
    const ValueId next = step(graph, counter, graph.input("state", {-1, 3}));
    graph.output(next).output(graph.node("ReduceSum", {next}));
    return body("body", graph);
  }

  Host host(const std::string& config) {
    HostOptions options = mimics.host_options();
    options.use = {"alpha"};
    options.config_file = files.write("config.json", config);
    options.log = log.callback();
    return Host::open(options).get();
  }

  /// Compiles the model, and loads it where alpha must run its nodes from stored blobs.
  Module stored() {
    compile(host("{}"), {{model.program()}}, files / "model.tenon").get();
    return Module::load(host(R"({"backends": {"alpha": {"compile": "never"}}})"),
                        files / "model.tenon")
        .get();
  }

  void expect_same(const Module& module, const std::vector<Tensor>& inputs) {
    const Host plain = Host::open({.use = {"portable"}}).get();
    const auto expected = Module::load(plain, model.program())->run(inputs).get();
    const auto outputs = module.run(inputs);
    ASSERT_TRUE(outputs) << outputs.error().message;
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(same_answer(outputs->at(i), expected[i]));
  }

  bool warned() const { return log.text.find("not stored whole") != std::string::npos; }

  Mimics mimics = Mimics({"alpha"});
  TempDir files;
  CapturedLog log;
  ModelBuilder model;
  ValueId x = model.input("x", {2, 3});
  Tensor data = random_tensor({2, 3});
};

TEST_F(WholePrograms, BothBranchesAndWhatFollowsEachAreStored) {
  const ValueId chosen =
      model.node("If", {model.input("which", {}, DType::Bool), x},
                 {branch("then_branch", "Tanh"), branch("else_branch", "Abs", true), captures(1)});
  model.output(model.node("Neg", {chosen}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  for (const bool which : {true, false}) expect_same(module, {data, flag(which)});
}

TEST_F(WholePrograms, ALoopOfAnyLengthRunsFromItsStoredBody) {
  const auto step = [](ModelBuilder& graph, ValueId counter, ValueId state) {
    const ValueId is_late = graph.node("Equal", {counter, graph.constant<int64_t>({}, {7})});
    return graph.node("If", {is_late, graph.node("Neg", {state})},
                      {branch("then_branch", "Tanh"), branch("else_branch", "Abs"), captures(1)});
  };
  const ValueId trips = model.input("trips", {}, DType::Int64);
  const auto results = model.node_with_outputs(2, "Loop", {trips, kNone, x}, {trip(step)});
  model.output(model.node("Relu", {results[0]})).output(results[1]);
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  for (const int64_t count : {0, 1, 9}) expect_same(module, {data, number(count)});
}

TEST_F(WholePrograms, AGrowingLoopOfKnownLengthIsStoredAtEachShape) {
  const auto step = [](ModelBuilder& graph, ValueId /*counter*/, ValueId state) {
    return graph.node("Tanh", {graph.node("Concat", {state, state}, {int_attribute("axis", 0)})});
  };
  const ValueId trips = model.constant<int64_t>({}, {5});
  const auto results = model.node_with_outputs(2, "Loop", {trips, kNone, x}, {trip(step)});
  model.output(model.node("Neg", {results[0]})).output(model.node("Abs", {results[1]}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  expect_same(module, {data});
}

TEST_F(WholePrograms, AScanAndWhatItCollectsAreStored) {
  ModelBuilder graph;
  const ValueId state = graph.input("state", {3});
  const ValueId sum = graph.node("Add", {state, graph.input("row", {3})});
  graph.output(sum).output(graph.node("Tanh", {sum}));
  const auto results =
      model.node_with_outputs(2, "Scan", {model.weights({3}), x},
                              {body("body", graph), int_attribute("num_scan_inputs", 1)});
  model.output(model.node("Neg", {results[1]}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  expect_same(module, {data});
}

TEST_F(WholePrograms, AKnownShapeAfterOneThatDependsOnDataIsStored) {
  const ValueId places = model.node("Cast", {model.node("NonZero", {model.node("Relu", {x})})},
                                    {int_attribute("to", 1)});
  model.output(
      model.node("Tanh", {model.node("ReduceSum", {places, model.constant<int64_t>({1}, {1})})}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  expect_same(module, {Tensor::copy<float>({2, 3}, {1, 1, 1, 1, 1, -1}).get()});
}

TEST_F(WholePrograms, AWindowThatDataMovesIsStored) {
  const ValueId start = model.input("start", {1}, DType::Int64);
  const ValueId end = model.node("Add", {start, model.constant<int64_t>({1}, {4})});
  model.output(model.node("Tanh", {model.node("Slice", {model.weights({20, 3}), start, end})}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  expect_same(module, {data, Tensor::copy<int64_t>({1}, {11}).get()});
}

TEST_F(WholePrograms, AGrowingLoopWhoseLengthIsDataIsStoredAtItsFirstShapes) {
  const auto step = [](ModelBuilder& graph, ValueId /*counter*/, ValueId state) {
    return graph.node(
        "Tanh", {graph.node("Concat", {state, graph.weights({1, 3})}, {int_attribute("axis", 0)})});
  };
  const ValueId trips = model.input("trips", {}, DType::Int64);
  model.output(model.node_with_outputs(2, "Loop", {trips, kNone, x}, {trip(step)})[0]);
  const Module module = stored();
  EXPECT_THAT(log.text, ::testing::HasSubstr("after its first 64 shapes"));
  for (const int64_t count : {1, 9, 60}) expect_same(module, {data, number(count)});
}

TEST_F(WholePrograms, AWindowOnAShortAxisIsStored) {
  const ValueId start = model.input("start", {1}, DType::Int64);
  const ValueId end = model.node("Add", {start, model.constant<int64_t>({1}, {1})});
  model.output(model.node("Tanh", {model.node("Slice", {x, start, end})}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  expect_same(module, {data, Tensor::copy<int64_t>({1}, {1}).get()});
}

TEST_F(WholePrograms, ASliceWhoseSizeIsDataIsNamedEvenOnAShortAxis) {
  const ValueId start = model.input("start", {1}, DType::Int64);
  const ValueId end = model.input("end", {1}, DType::Int64);
  model.output(model.node("Tanh", {model.node("Slice", {x, start, end})}, {}, "late"));
  stored();
  EXPECT_THAT(log.text, ::testing::HasSubstr("whose shapes depend on data"));
}

TEST_F(WholePrograms, AnItemThatDataPicksIsStoredIfAllAreAlike) {
  const ValueId items = model.node("SequenceConstruct", {x, model.node("Neg", {x})});
  const ValueId position = model.input("position", {}, DType::Int64);
  model.output(model.node("Tanh", {model.node("SequenceAt", {items, position})}));
  const Module module = stored();
  EXPECT_FALSE(warned()) << log.text;
  expect_same(module, {data, number(1)});
}

TEST_F(WholePrograms, WhatDoesNotReadASequenceInputIsStored) {
  const ValueId items = model.input("items", {}, DType::Sequence);
  model.graph().value(items).content.element = DType::Float32;
  model.output(model.node("Tanh", {x})).output(model.node("SequenceLength", {items}));
  expect_same(stored(), {data, Tensor::sequence({data}).get()});
  EXPECT_THAT(log.text, ::testing::HasSubstr(R"(the items of input "items")"));
}

TEST_F(WholePrograms, ARegionWhoseShapeDependsOnDataIsNamedAndNotStored) {
  const ValueId places = model.node("Cast", {model.node("NonZero", {x})}, {int_attribute("to", 1)});
  model.output(model.node("Tanh", {places}, {}, "late"));
  const Module module = stored();
  EXPECT_THAT(log.text, ::testing::HasSubstr(R"(node "late" (Tanh), whose shapes depend on data)"));
  const auto outputs =
      module.run(std::vector{Tensor::copy<float>({2, 3}, {0, 0, 1, 0, 1, 0}).get()});
  ASSERT_FALSE(outputs);
  EXPECT_THAT(outputs.error().message, ::testing::HasSubstr("no stored blob"));
}

TEST_F(WholePrograms, ALoopThatNeverEndsIsStillCompiled) {
  const auto step = [](ModelBuilder& graph, ValueId /*counter*/, ValueId state) {
    return graph.node(
        "Tanh", {graph.node("Concat", {state, graph.weights({1, 3})}, {int_attribute("axis", 0)})});
  };
  model.output(model.node_with_outputs(2, "Loop", {kNone, kNone, x}, {trip(step)})[0]);
  stored();
  EXPECT_THAT(log.text, ::testing::HasSubstr("after its first 64 shapes"));
}

}  // namespace
}  // namespace tenon::test
