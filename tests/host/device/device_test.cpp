// What the host does for a backend with memory of its own, on the fixture `card`.
#include <tenon/tenon.hpp>

#include "support/command_json.hpp"
#include "support/crossing.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

using ::testing::Not;
using Tensors = std::vector<Tensor>;

const Shape kRow = {1, 16};
constexpr uint64_t kRowBytes = 16 * sizeof(float);

class Card : public ::testing::Test {
 protected:
  const Host& host() {
    if (!host_) {
      options.log = log.callback();
      host_ = Host::open(options).get();
    }
    return *host_;
  }
  Module load(const ModelBuilder& model) { return Module::load(host(), model.program()).get(); }
  static Module reference(const ModelBuilder& model) {
    return Module::load(Host::open({.use = {"portable"}}).get(), model.program()).get();
  }

  /// Also holds the answers to portable's.
  Crossed crossed_by(const ModelBuilder& model, const Tensors& inputs) {
    const Module module = load(model);
    Tensors outputs;
    const Crossed crossed = bytes_crossed(host(), [&] { outputs = module.run(inputs).get(); });
    const Tensors expected = reference(model).run(inputs).get();
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_answer(outputs.at(i), expected[i])) << "output " << i;
    }
    return crossed;
  }

  HostOptions options = {.plugin_dirs = {fixture_dir("card")}, .use = {"card"}};
  CapturedLog log;
  TempDir dir;

 private:
  std::optional<Host> host_;
};

ValueId product(ModelBuilder& model, ValueId x) {
  return model.node("MatMul", {x, model.weights({16, 16})});
}

Attribute body_named(const std::string& name, ModelBuilder& body) {
  for (Value& value : body.graph().values) value.name = name + '/' + value.name;
  return {.name = name,
          .type = AttributeType::Graph,
          .graph = std::make_shared<const Graph>(body.graph())};
}

/// card, portable, card, with a value that skips the middle.
ModelBuilder bypass() {
  ModelBuilder model;
  const ValueId x = product(model, model.input("x", kRow));
  const ValueId middle = model.node("Abs", {product(model, x)});
  model.output(model.node("Add", {x, middle}));
  return model;
}

TEST_F(Card, AValueStaysOnTheDeviceBetweenRegions) {
  EXPECT_EQ(crossed_by(bypass(), {random_tensor(kRow)}), Crossed(2 * kRowBytes, 2 * kRowBytes));
}

TEST_F(Card, AValueThatBothSidesReadCrossesOnce) {
  ModelBuilder model;
  const ValueId x = product(model, model.input("x", kRow));
  const ValueId sum = model.node("Add", {x, model.node("Abs", {x})});
  model.output(model.node("Mul", {x, sum})).output(x);
  EXPECT_EQ(crossed_by(model, {random_tensor(kRow)}), Crossed(2 * kRowBytes, 2 * kRowBytes));
}

TEST_F(Card, AFullDeviceLeavesValuesOnTheHost) {
  options.set = {"card.capacity=0"};
  EXPECT_EQ(crossed_by(bypass(), {random_tensor(kRow)}), Crossed(3 * kRowBytes, 3 * kRowBytes));
}

TEST_F(Card, AWorkersValuesGoThroughTheHost) {
  options.config_file = dir.write("c.json", R"({"backends": {"card": {"isolation": "process"}}})");
  EXPECT_EQ(crossed_by(bypass(), {random_tensor(kRow)}), Crossed(3 * kRowBytes, 3 * kRowBytes));
}

TEST_F(Card, AValueStaysAcrossAShapeThatDependsOnData) {
  ModelBuilder model;
  const ValueId x = product(model, model.input("x", kRow));
  const ValueId found = model.node("NonZero", {model.input("picks", {16})});
  const ValueId cast = model.node("Cast", {found}, {int_attribute("to", 1)});
  model.output(model.node("Add", {x, cast}));
  EXPECT_EQ(crossed_by(model, {random_tensor(kRow), random_tensor({16})}),
            Crossed(2 * kRowBytes, kRowBytes));
}

/// state = state W + step, where `step` is captured.
ModelBuilder loop() {
  ModelBuilder body;
  body.input("trip", {}, DType::Int64);
  body.output(body.node("Identity", {body.input("going", {}, DType::Bool)}));
  const ValueId state = body.input("state", kRow);
  body.output(body.node("Add", {product(body, state), body.input("step", kRow)}));
  ModelBuilder model;
  const ValueId trips = model.input("trips", {}, DType::Int64);
  const ValueId x = model.input("x", kRow);
  model.output(model.node("Loop", {trips, kNone, x, model.input("step", kRow)},
                          {body_named("body", body), int_attribute(std::string(kCaptured), 1)}));
  return model;
}

TEST_F(Card, ALoopMovesItsStateAndWhatItCapturesOnce) {
  options.set = {"card.capacity=" + std::to_string(3 * kRowBytes)};  // so trips must free theirs
  for (const int64_t trips : {1, 9}) {
    EXPECT_EQ(crossed_by(loop(), {Tensor::copy<int64_t>({}, {trips}).get(), random_tensor(kRow),
                                  random_tensor(kRow, 2)}),
              Crossed(2 * kRowBytes, kRowBytes));
  }
}

TEST_F(Card, AScanKeepsItsStateAndCollectsSlicesOnTheHost) {
  ModelBuilder body;
  const ValueId state = body.input("state", kRow);
  const ValueId sum = body.node("Add", {state, body.input("item", kRow)});
  body.output(sum).output(body.node("Neg", {sum}));
  ModelBuilder model;
  const ValueId first = product(model, model.input("x", kRow));
  for (const ValueId output :
       model.node_with_outputs(2, "Scan", {first, model.input("items", {5, 1, 16})},
                               {body_named("body", body), int_attribute("num_scan_inputs", 1)})) {
    model.output(output);
  }
  EXPECT_EQ(crossed_by(model, {random_tensor(kRow), random_tensor({5, 1, 16})}),
            Crossed(6 * kRowBytes, 6 * kRowBytes));
}

TEST_F(Card, ABranchTakesAndGivesValuesOnTheDevice) {
  ModelBuilder negated;
  negated.output(negated.node("Neg", {negated.input("captured", kRow)}));
  ModelBuilder unsigned_;
  unsigned_.output(unsigned_.node("Abs", {unsigned_.input("captured", kRow)}));
  ModelBuilder model;
  const ValueId condition = model.input("condition", {}, DType::Bool);
  const ValueId chosen =
      model.node("If", {condition, product(model, model.input("x", kRow))},
                 {body_named("then_branch", negated), body_named("else_branch", unsigned_),
                  int_attribute(std::string(kCaptured), 1)});
  model.output(product(model, chosen));
  for (const bool which : {true, false}) {
    const uint64_t each = which ? kRowBytes : 2 * kRowBytes;
    EXPECT_EQ(
        crossed_by(model, {Tensor::copy(DType::Bool, {}, &which, 1).get(), random_tensor(kRow)}),
        Crossed(each, each));
  }
}

ModelBuilder accumulator() {
  ModelBuilder model;
  const ValueId x = model.input("x", kRow);
  const ValueId next = model.node("Add", {product(model, model.input("state", kRow)), x});
  model.graph().value(next).name = "next";
  model.output(model.node("Neg", {next})).output(next);
  return model;
}

TEST_F(Card, ASessionsStateStaysOnTheDevice) {
  const SessionSettings settings = {.carry = {{"next", "state"}}};
  const Session session = load(accumulator()).session(settings).get();
  const Session expected = reference(accumulator()).session(settings).get();
  const auto step = [&](const Session& ours, unsigned seed) {
    const Tensors x = {random_tensor(kRow, seed)};
    return bytes_crossed(
        host(), [&] { EXPECT_TRUE(same_answer(ours.run(x).get()[0], expected.run(x).get()[0])); });
  };
  EXPECT_EQ(step(session, 1), Crossed(2 * kRowBytes, kRowBytes));
  EXPECT_EQ(step(session, 2), Crossed(kRowBytes, kRowBytes));
  ASSERT_OK(session.rewind());
  ASSERT_OK(expected.rewind());
  EXPECT_TRUE(same_answer(session.state()->at("state"), expected.state()->at("state")));
  EXPECT_EQ(step(session.clone().get(), 3), Crossed(kRowBytes, kRowBytes));
}

TEST_F(Card, ASessionWhoseDeviceIsLostSaysSoUntilItIsReset) {
  options.use = {};
  options.prefer = {"card", "portable"};
  const Module module = load(accumulator());
  const Session session = module.session({.carry = {{"next", "state"}}}).get();
  const Tensors x = {random_tensor(kRow)};
  const Tensor first = session.run(x).get()[0];
  ASSERT_OK(module.set_option("card", "unplug", 1));
  EXPECT_THAT(failure_of(session.run(x)), HasSubstr("unplugged"));
  EXPECT_THAT(failure_of(session.run(x)), HasSubstr("the session is lost"));
  EXPECT_THAT(failure_of(session.state()), HasSubstr("the session is lost"));
  session.reset();
  EXPECT_TRUE(same_answer(session.run(x).get()[0], first));
}

TEST_F(Card, AShapeThatExecuteDeclinesRunsElsewhereAndTheBackendGoesOn) {
  options.set = {"card.largest=32"};
  ModelBuilder model;
  model.output(product(model, model.input("x", {-1, 16})));
  const Module module = load(model);
  const auto downloaded = [&](int64_t rows) {
    const Tensors x = {random_tensor({rows, 16})};
    return bytes_crossed(
               host(),
               [&] {
                 EXPECT_TRUE(same_answer(module.run(x).get()[0], reference(model).run(x).get()[0]));
               })
        .second;
  };
  EXPECT_EQ(downloaded(2), 2 * kRowBytes);
  EXPECT_EQ(downloaded(3), 0);
  EXPECT_THAT(log.text, HasSubstr("an input is too large; running again without this backend"));
  EXPECT_EQ(downloaded(1), kRowBytes);
}

ModelBuilder island_then_product() {
  ModelBuilder model;
  const ValueId island =
      model.node("Neg", {model.node("Abs", {model.input("x", kRow)})}, {}, "isle");
  model.output(product(model, model.node("Abs", {island})));
  return model;
}

TEST_F(Card, ASmallIslandStaysOnTheCpu) {
  options.use = {};
  options.prefer = {"card", "portable"};
  EXPECT_EQ(crossed_by(island_then_product(), {random_tensor(kRow)}),
            Crossed(kRowBytes, kRowBytes));
  EXPECT_THAT(run_tenon({"explain", dir.write("m.onnx", island_then_product().bytes()),
                         "--plugin-dir", fixture_dir("card")})
                  .out,
              HasSubstr("too small to be worth two transfers"));
}

TEST_F(Card, UseKeepsASmallIsland) {
  EXPECT_EQ(crossed_by(island_then_product(), {random_tensor(kRow)}),
            Crossed(2 * kRowBytes, 2 * kRowBytes));
}

TEST_F(Card, ASlowDeviceServesOnlyWhereItIsNamed) {
  const std::string model = dir.write("model.onnx", island_then_product().bytes());
  const auto uploads = [&](const std::string& config) {
    const boost::json::object result =
        tenon_json({"bench", model, "--runs", "1", "--profile", "--plugin-dir", fixture_dir("card"),
                    "--set", "card.slow=true", "--config", dir.write("c.json", config)});
    return result.at("profile").at("bytes_to_device").to_number<uint64_t>();
  };
  EXPECT_EQ(uploads("{}"), 0);
  EXPECT_EQ(uploads(R"({"backends": {"card": {"isolation": "process"}}})"), 0);
  EXPECT_EQ(uploads(R"({"prefer": ["card"]})"), kRowBytes);
  EXPECT_EQ(uploads(R"({"models": {"model": {"place": [{"nodes": "isle", "backend": "card"}]}}})"),
            kRowBytes);

  const auto listing = [](const std::string& option) {
    return run_tenon({"backends", "--plugin-dir", fixture_dir("card"), "--set", option}).out;
  };
  EXPECT_THAT(listing("card.slow=true"), HasSubstr("it serves only where"));
  EXPECT_THAT(listing("card.slow=false"), Not(HasSubstr("it serves only where")));
}

TEST_F(Card, TuneTriesASlowDeviceThatTheDefaultLeavesOut) {
  const boost::json::object result = tenon_json(
      {"tune", dir.write("model.onnx", bypass().bytes()), "-o", dir / "out.json", "--plugin-dir",
       fixture_dir("card"), "--set", "card.slow=true", "--threads", "1"});
  const boost::json::array& trials = result.at("trials").as_array();
  const auto uses_card = [](const boost::json::value& trial) {
    return serialize(trial.at("backends")).find("card") != std::string::npos;
  };
  EXPECT_FALSE(uses_card(trials.at(0)));
  EXPECT_TRUE(std::ranges::any_of(trials, uses_card)) << trials;
}

TEST_F(Card, PluginCheckTriesTheThreeCalls) {
  const auto checked = [&](const std::string& fault, int status) {
    const boost::json::object result =
        tenon_json({"plugin", "check", fixture_dir("card") / "card.json", "--samples", "3",
                    "--save-dir", dir.path(), "--set", "card.fault=" + fault},
                   status);
    EXPECT_EQ(result.at("failed"), status);
    return string_at(named(result.at("checks"), "device memory"), "detail");
  };
  EXPECT_THAT(checked("none", 0), HasSubstr("cases with tensors on the device"));
  EXPECT_THAT(checked("pitch", 1), HasSubstr("leaves wrong bytes"));
  EXPECT_THAT(checked("stale", 1), HasSubstr("with every tensor on the device, output 0"));
}

}  // namespace
}  // namespace tenon::test
