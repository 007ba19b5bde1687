#include <latch>
#include <numeric>
#include <thread>

#include "echo_host.hpp"

namespace tenon::test {
namespace {

using ControlFlow = EchoHost;

// Bodies are separate scopes in a file, so their names must not repeat the outer graph's.
Attribute body_attribute(const std::string& name, ModelBuilder& body) {
  for (Value& value : body.graph().values) value.name = name + '/' + value.name;
  return {.name = name,
          .type = AttributeType::Graph,
          .graph = std::make_shared<const Graph>(body.graph())};
}

TEST_F(ControlFlow, IfRunsOneBranchOnTheBackends) {
  ModelBuilder then_branch;
  then_branch.output(then_branch.node("Relu", {then_branch.input("captured", {2})}));
  ModelBuilder else_branch;
  else_branch.output(else_branch.node("Identity", {else_branch.input("captured", {2})}));
  ModelBuilder model;
  const ValueId condition = model.input("condition", {}, DType::Bool);
  const ValueId inner = model.node("Abs", {model.input("x", {2})});
  model.output(model.node(
      "If", {condition, inner},
      {body_attribute("then_branch", then_branch), body_attribute("else_branch", else_branch),
       int_attribute(std::string(kCaptured), 1)}));
  const Module module = Module::load(open(), model.program(), echo_options({{"gain", 10}})).get();
  const auto run = [&](bool which, const std::vector<float>& x) {
    return module.run(std::vector{Tensor::copy(DType::Bool, {}, &which, 1).get(), floats(x)[0]})
        ->at(0);
  };
  const Tensor passed_through = run(false, {-1, 2});
  EXPECT_THAT(elements_of(run(true, {-3, 4})), ElementsAre(30, 40));
  EXPECT_THAT(elements_of(passed_through), ElementsAre(1, 2));
}

TEST_F(ControlFlow, LoopCarriesGrowingStateAndMayRunNoIteration) {
  ModelBuilder body;
  const ValueId trip = body.input("trip", {}, DType::Int64);
  const ValueId going = body.input("going", {}, DType::Bool);
  const ValueId state = body.input("state", {-1});
  const ValueId square = body.node("Mul", {trip, trip});
  body.graph().value(square).dtype = DType::Int64;
  body.output(body.node("Identity", {going}));
  body.output(body.node("Concat", {state, state}, {int_attribute("axis", 0)})).output(square);
  ModelBuilder model;
  const ValueId trips = model.input("trips", {}, DType::Int64);
  for (const ValueId output : model.node_with_outputs(
           2, "Loop", {trips, kNone, model.input("x", {1})}, {body_attribute("body", body)})) {
    model.output(output);
  }
  const Module module = Module::load(open(), model.program()).get();
  const auto run = [&](int64_t count) {
    return module.run(std::vector{Tensor::copy<int64_t>({}, {count}).get(), floats({7})[0]}).get();
  };
  EXPECT_EQ(elements_of(run(3)[0]), std::vector<float>(8, 7));
  EXPECT_THAT(elements_of<int64_t>(run(3)[1]), ElementsAre(0, 1, 4));
  EXPECT_THAT(elements_of(run(0)[0]), ElementsAre(7));
  EXPECT_EQ(run(0)[1].shape(), Shape{0});
}

// Each trip gives x[trip : trip + width : step] of the last axis, as a scan output.
Program sliding_window(int64_t width, int64_t step) {
  ModelBuilder body;
  const auto list = [&](int64_t value) { return body.constant<int64_t>({1}, {value}); };
  const ValueId start = body.node("Unsqueeze", {body.input("trip", {}, DType::Int64), list(0)});
  body.output(body.node("Identity", {body.input("going", {}, DType::Bool)}));
  const ValueId end = body.node("Add", {start, list(width)});
  const ValueId window =
      body.node("Slice", {body.input("captured", {2, -1}), start, end, list(-1), list(step)});
  body.output(body.node("Relu", {window}));
  ModelBuilder model;
  const ValueId trips = model.input("trips", {}, DType::Int64);
  return model
      .output(model.node("Loop", {trips, kNone, model.input("x", {2, -1})},
                         {body_attribute("body", body), int_attribute(std::string(kCaptured), 1)}))
      .program();
}

TEST_F(ControlFlow, ASliceThatMovesWithTheTripCostsNoPlan) {
  const Host host = open();
  const Module module = Module::load(host, sliding_window(3, 2)).get();
  std::vector<float> rows(2 * 52);
  std::iota(rows.begin(), rows.end(), 0.0F);
  host.start_trace();
  const Tensor windows = module
                             .run(std::vector{Tensor::copy<int64_t>({}, {50}).get(),
                                              Tensor::copy({2, 52}, rows).get()})
                             ->at(0);
  const std::string trace = host.stop_trace();
  std::vector<float> expected;
  for (int trip = 0; trip < 50; ++trip) {
    for (const int at : {0, 2, 52, 54}) expected.push_back(static_cast<float>(trip + at));
  }
  EXPECT_EQ(windows.shape(), (Shape{50, 2, 2}));
  EXPECT_EQ(elements_of(windows), expected);
  EXPECT_EQ(count_of(R"("name":"plan")", trace), 3U);  // the method, and the body's two stages
  EXPECT_EQ(count_of(R"("name":"bind")", trace), 0U);
  EXPECT_EQ(logged("echo: init"), 1U);
}

TEST_F(ControlFlow, AMovingSliceMayRunBackwardsButNotStandStill) {
  const auto run = [&](int64_t step) {
    return Module::load(open(), sliding_window(-100, step))
        ->run(std::vector{Tensor::copy<int64_t>({}, {1}).get(),
                          Tensor::copy<float>({2, 3}, {1, 2, 3, 4, 5, 6}).get()});
  };
  EXPECT_THAT(elements_of(run(-1)->at(0)), ElementsAre(1, 4));
  EXPECT_EQ(run(1)->at(0).shape(), (Shape{1, 2, 0}));
  EXPECT_THAT(failure_of(run(0)), HasSubstr("(Slice): a step is 0"));
}

Program endless_loop() {
  ModelBuilder body;
  body.input("trip", {}, DType::Int64);
  body.output(body.node("Identity", {body.input("going", {}, DType::Bool)}));
  body.output(body.node("Neg", {body.input("state", {2})}));
  ModelBuilder model;
  const ValueId trips = model.input("trips", {}, DType::Int64);
  return model
      .output(
          model.node("Loop", {trips, kNone, model.input("x", {2})}, {body_attribute("body", body)}))
      .program();
}

TEST_F(ControlFlow, ALoopStopsWhenAskedAndTheModuleGoesOn) {
  const Module module = Module::load(open(), endless_loop()).get();
  const auto run = [&](int64_t trips, const RunOptions& options) {
    return module.run(std::vector{Tensor::copy<int64_t>({}, {trips}).get(), floats({1, 2})[0]},
                      options);
  };
  std::stop_source source;
  std::latch running(1);
  bool has_begun = false;
  const std::jthread canceller([&] {
    running.wait();
    source.request_stop();
  });
  const auto note_begun = [&] {
    if (!std::exchange(has_begun, true)) running.count_down();
    return false;
  };
  const auto cancelled = run(INT64_MAX, {.stop = source.get_token(), .poll = note_begun});
  EXPECT_EQ(failure_of(cancelled), "the run was cancelled");
  EXPECT_EQ(cancelled.error().code, ErrorCode::Cancelled);

  const auto late =
      run(INT64_MAX, {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(5)});
  EXPECT_EQ(failure_of(late), "the run passed its deadline");
  EXPECT_EQ(late.error().code, ErrorCode::TimedOut);

  int polls = 0;
  EXPECT_EQ(failure_of(run(INT64_MAX, {.poll = [&] { return ++polls == 100; }})),
            "the run was cancelled");
  EXPECT_EQ(polls, 100);
  EXPECT_THAT(elements_of(run(3, {})->at(0)), ElementsAre(-1, -2));
}

TEST_F(ControlFlow, AScanOfNothingStillHasTheShapeOfItsSlices) {
  ModelBuilder body;
  body.output(body.node("Neg", {body.input("row", {-1})}));
  ModelBuilder model;
  model.output(model.node("Scan", {model.input("x", {-1, 2})},
                          {body_attribute("body", body), int_attribute("num_scan_inputs", 1),
                           ints_attribute("scan_output_axes", {1})}));
  const Module module = Module::load(open(), model.program()).get();
  const Tensor y = module.run(std::vector{Tensor::copy<float>({0, 2}, {}).get()}).get().at(0);
  EXPECT_EQ(y.dtype(), DType::Float32);
  EXPECT_EQ(y.shape(), (Shape{2, 0}));
}

TEST_F(ControlFlow, ALoopsCounterHasTheRankThatItsBodyDeclares) {
  ModelBuilder body;
  const ValueId trip = body.input("trip", {1}, DType::Int64);
  body.output(body.node("Identity", {body.input("going", {1}, DType::Bool)}));
  body.output(body.node("Concat", {trip, trip}, {int_attribute("axis", 0)}));
  ModelBuilder model;
  model.output(model.node("Loop", {model.input("trips", {}, DType::Int64), kNone},
                          {body_attribute("body", body)}));
  const Module module = Module::load(open(), model.program()).get();
  const auto run = [&](int64_t count) {
    return module.run(std::vector{Tensor::copy<int64_t>({}, {count}).get()}).get().at(0);
  };
  EXPECT_THAT(elements_of<int64_t>(run(3)), ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_EQ(run(3).shape(), (Shape{3, 2}));
  EXPECT_EQ(run(0).shape(), (Shape{0, 2}));
}

TEST_F(ControlFlow, ScanFollowsItsAxesAndDirections) {
  ModelBuilder body;
  const ValueId before = body.input("sum", {2});
  const ValueId sum = body.node("Add", {before, body.input("column", {2})});
  body.output(sum).output(body.node("Identity", {sum}));
  ModelBuilder model;
  const auto outputs = model.node_with_outputs(
      2, "Scan", {model.constant<float>({2}, {0, 0}), model.input("x", {2, 3})},
      {body_attribute("body", body), int_attribute("num_scan_inputs", 1),
       ints_attribute("scan_input_axes", {-1}), ints_attribute("scan_input_directions", {1}),
       ints_attribute("scan_output_axes", {1}), ints_attribute("scan_output_directions", {1})});
  const Module module = Module::load(open(), model.output(outputs[1]).program()).get();
  const Tensor sums =
      module.run(std::vector{Tensor::copy<float>({2, 3}, {1, 2, 3, 10, 20, 30}).get()})->at(0);
  EXPECT_EQ(sums.shape(), (Shape{2, 3}));
  EXPECT_THAT(elements_of(sums), ElementsAre(6, 5, 3, 60, 50, 30));
}

}  // namespace
}  // namespace tenon::test
