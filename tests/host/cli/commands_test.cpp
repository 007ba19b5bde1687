#include <cmath>
#include <set>

#include "command_fixture.hpp"

namespace tenon::test {
namespace {

using ::testing::Not;

class RunCommand : public CommandTest {
 protected:
  template <class T>
  std::string input_file(Shape shape, const std::vector<T>& elements) const {
    return "x=" + files.write("x.npy", *to_npy(*Tensor::copy(std::move(shape), elements))).native();
  }

  // The one line of a failure that leaves no file.
  std::string failure_message(Words words) const {
    words.insert(words.end(), {"--output-dir", files / "out", "--trace", files / "out/trace.json"});
    const Finished finished = run_tenon(words);
    EXPECT_NE(finished.status, 0);
    EXPECT_EQ(finished.out, "");
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1) << finished.err;
    EXPECT_FALSE(std::filesystem::exists(files / "out"));
    return finished.err;
  }
};

TEST_F(RunCommand, WritesOutputsInEitherFormat) {
  const float squashed = 1 / (1 + std::exp(std::tanh(2.0F)));
  const Tensor expected = Tensor::copy<float>({1, 3}, {0.5F, squashed, squashed}).get();
  for (const std::string format : {"npy", "pb"}) {
    const auto result =
        tenon_json(command("run", {"--input", input_file<float>({1, 3}, {0, 2, -2}), "--output-dir",
                                   files / "a/b", "--output-format", format}));
    EXPECT_TRUE(same_answer(*read_tensor_file(files / ("a/b/output_0." + format)), expected));
    EXPECT_EQ(result.at("outputs").at(0).at("shape"), boost::json::parse("[1, 3]"));
    EXPECT_EQ(result.at("outputs").at(0).at("dtype"), "float32");
    EXPECT_EQ(result.at("backends").at(0),
              boost::json::parse(R"({"id": "alpha", "version": "1.0.0"})"));
  }
}

TEST_F(RunCommand, ConvertsFloat64AndInt32WithANotice) {
  model.output(model.node("Neg", {model.input("ids", {2}, DType::Int64)}));
  const auto ids = files.write("ids.npy", *to_npy(*Tensor::copy<int32_t>({2}, {7, -8})));
  const Finished finished = run_tenon(command(
      "run", {"--input", input_file<double>({1, 3}, {0, 0, 0}), "--input", "ids=" + ids.native()}));
  EXPECT_THAT(finished.err, HasSubstr("converted from float64 to float32 for input \"x\""));
  EXPECT_THAT(finished.err, HasSubstr("converted from int32 to int64 for input \"ids\""));
  EXPECT_THAT(finished.out, HasSubstr("0.5 0.5 0.5"));
  EXPECT_THAT(finished.out, HasSubstr("-7 8"));
}

TEST_F(RunCommand, ABadModelGetsOneMessageAndLeavesNoFile) {
  EXPECT_THAT(failure_message({"run", files / "none.onnx"}), HasSubstr("none.onnx: cannot read"));
  const auto cut = files.write("cut.onnx", model.bytes().substr(0, model.bytes().size() / 2));
  EXPECT_THAT(failure_message({"run", cut, "--random-inputs"}), HasSubstr("truncated"));
}

TEST_F(RunCommand, ABadInputGetsOneMessageThatSaysWhatWasExpected) {
  const auto with = [&](const std::string& input) {
    return failure_message(command("run", {"--input", input}));
  };
  EXPECT_THAT(failure_message(command("run")), HasSubstr("missing input \"x\" (float32 [?, 3])"));
  EXPECT_THAT(with(input_file<int64_t>({1, 3}, {1, 2, 3})),
              HasSubstr("holds int64 [1, 3], but input \"x\" expects float32 [?, 3]"));
  EXPECT_THAT(with(input_file<double>({2}, {1, 2})), HasSubstr("holds float64 [2], but"));
  EXPECT_THAT(with(input_file<double>({1, 3}, {1, 1e300, 3})), HasSubstr("too large for float32"));
  EXPECT_THAT(with("y=y.npy"), HasSubstr("no input \"y\": it takes \"x\""));
}

TEST_F(RunCommand, AnOutputThatCannotBeWrittenHoldsBackTheOthers) {
  model.output(model.node("Relu", {0}));
  std::filesystem::create_directories(files / "full/output_1.npy");
  EXPECT_EQ(run_tenon(command("run", {"--random-inputs", "--output-dir", files / "full"})).status,
            1);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(files / "full"), {}), 1);

  model.output(model.node("Cast", {0}, {int_attribute("to", static_cast<int>(DType::BFloat16))}));
  EXPECT_THAT(failure_message(command("run", {"--random-inputs"})),
              HasSubstr("--output-format pb"));
}

TEST_F(RunCommand, ATraceHoldsEachRegionAndTheBackendsOwnEvents) {
  std::filesystem::create_symlink(files.write("trace.json", "old"), files / "link.json");
  tenon_json(command("run", {"--random-inputs", "--trace", files / "link.json"}));
  const boost::json::value trace = boost::json::parse(read_file(files / "trace.json"));
  std::multiset<std::string> spans;
  for (const boost::json::value& event : trace.at("traceEvents").as_array()) {
    if (event.at("ph") != "X") continue;
    EXPECT_GE(event.at("dur").to_number<double>(), 0);
    EXPECT_TRUE(event.at("ts").is_number() && event.at("pid").is_number() &&
                event.at("tid").is_number());
    spans.insert(string_at(event.as_object(), "cat") + ' ' + string_at(event.as_object(), "name"));
  }
  EXPECT_EQ(spans.count("alpha mimic kernel"), 3);
  EXPECT_THAT(spans, ::testing::Contains(::testing::StartsWith("alpha region 0")));
  EXPECT_THAT(spans, ::testing::Contains(::testing::StartsWith("portable region 1")));
}

using BenchCommand = CommandTest;

TEST_F(BenchCommand, RunsAsOftenAsItIsToldAndOrdersItsFigures) {
  const auto result = tenon_json(
      command("bench", {"--runs", "7", "--warmup", "2", "--trace", files / "trace.json"}));
  const auto ms = [&](const char* key) { return result.at(key).to_number<double>(); };
  EXPECT_EQ(result.at("runs"), 7);
  EXPECT_GT(std::min({ms("load_ms"), ms("first_ms"), ms("min_ms")}), 0);
  EXPECT_LE(ms("min_ms"), ms("median_ms"));
  EXPECT_LE(ms("median_ms"), ms("p99_ms"));
  const boost::json::value trace = boost::json::parse(read_file(files / "trace.json"));
  const auto is_kernel = [](const boost::json::value& event) {
    return event.at("name") == "mimic kernel";
  };
  EXPECT_EQ(std::ranges::count_if(trace.at("traceEvents").as_array(), is_kernel), 3 * (1 + 2 + 7));
  EXPECT_EQ(run_tenon(command("bench", {"--runs", "0"})).status, 2);
}

TEST_F(BenchCommand, AProfileAccountsForTheWholeRunByBackendOperatorAndNode) {
  const boost::json::value profile =
      tenon_json(command("bench", {"--runs", "3", "--profile"})).at("profile");
  const auto number = [](const boost::json::value& value) { return value.to_number<double>(); };
  EXPECT_EQ(number(profile.at("regions")), 2);
  for (const char* table : {"backends", "operators", "nodes"}) {
    double ms = number(profile.at("between_ms"));
    for (const boost::json::value& row : profile.at(table).as_array()) ms += number(row.at("ms"));
    EXPECT_NEAR(ms, number(profile.at("total_ms")), 1e-3) << table;
  }
  const auto is_squash = [](const boost::json::value& node) {
    return node.at("name") == "squash" && node.at("op") == "Sigmoid" &&
           node.at("backend") == "portable";
  };
  EXPECT_EQ(std::ranges::count_if(profile.at("nodes").as_array(), is_squash), 1);
  EXPECT_THAT(run_tenon(command("bench", {"--runs", "1", "--profile"})).out,
              ::testing::HasSubstr("Changing regions: 2 regions"));
}

using VerifyCommand = CommandTest;

TEST_F(VerifyCommand, SortsCasesIntoPassedRefusedAndWrong) {
  write_case("all/good", single("Neg"), pair_of(1, 2), pair_of(-1, -2));
  write_case("all/deeper/bad", single("Neg"), pair_of(1, 2), pair_of(-1, 2));
  write_case("all/odd", single("Frob", "acme"), pair_of(1, 2), pair_of(1, 2));
  files.write("all/empty/model.onnx", single("Neg").bytes());
  const auto result = tenon_json({"verify", files / "all", "--use", "portable"}, 1);
  EXPECT_EQ(result.at("passed"), 1);
  EXPECT_EQ(result.at("refused"), 1);
  EXPECT_EQ(result.at("wrong"), 2);
  const auto reason = [&](const char* name) {
    return string_at(named(result.at("cases"), name), "reason");
  };
  EXPECT_THAT(reason("bad"), HasSubstr("at [1], is -2 and should be 2"));
  EXPECT_THAT(reason("odd"), HasSubstr("acme::Frob"));
  EXPECT_THAT(reason("empty"), HasSubstr("no test_data_set_N"));
  EXPECT_EQ(run_tenon({"verify", files / "all/odd", "--use", "portable"}).status, 0);
  EXPECT_EQ(run_tenon({"verify", files / "all/odd", "--use", "portable", "--strict"}).status, 1);
  EXPECT_THAT(run_tenon({"verify", mimics.folder().path()}).err, HasSubstr("no cases here"));
}

TEST_F(VerifyCommand, TheToleranceIsOnnxsUnlessAFlagOrTheCaseSaysOtherwise) {
  write_case("near", single("Neg"), pair_of(1000, 1), pair_of(-1000, -1.05F));
  const Words verify = {"verify", files / "near", "--use", "portable"};
  EXPECT_EQ(run_tenon(verify).status, 1);
  EXPECT_EQ(run_tenon({"verify", files / "near", "--use", "portable", "--same-answer"}).status, 0);
  files.write("near/data.json", R"({"rtol": 0.1})");
  EXPECT_EQ(run_tenon(verify).status, 0);
}

using ExplainCommand = CommandTest;

TEST_F(ExplainCommand, GivesEachOfTheModelsNodesItsPlaceAndTheReasons) {
  const ValueId folded = model.node("Neg", {model.weights({1})}, {}, "folded");
  model.output(model.node("HardSwish", {model.node("Mul", {0, folded}, {}, "mul")}, {}, "split"));
  const auto result = tenon_json(command("explain"));
  const auto node = [&](const char* name) { return named(result.at("nodes"), name); };
  EXPECT_EQ(node("tanh").at("backend"), "alpha");
  EXPECT_EQ(result.at("regions").at(node("tanh").at("region").as_int64()).at("backend"), "alpha");
  EXPECT_EQ(node("squash").at("backend"), "portable");
  EXPECT_EQ(node("squash").at("declined").at("alpha"), "no pattern for Sigmoid");
  EXPECT_TRUE(node("folded").at("backend").is_null() && node("folded").at("region").is_null());
  EXPECT_EQ(node("split").at("parts").at(0).at("backend"), "portable");
  EXPECT_EQ(node("split").at("parts").at(1).at("backend"), "alpha");
  EXPECT_THAT(
      run_tenon(command("explain")).out,
      HasSubstr("Left by alpha\n  no pattern for Sigmoid\n    squash (Sigmoid) runs on portable"));
}

TEST_F(ExplainCommand, FollowsARunPastAShapeThatDependsOnData) {
  const ValueId places = model.node("NonZero", {0});
  const ValueId floats = model.node("Cast", {places}, {int_attribute("to", 1)});
  model.output(model.node("Relu", {floats}, {}, "late"));
  EXPECT_EQ(named(tenon_json(command("explain")).at("nodes"), "late").at("backend"), "alpha");
  EXPECT_EQ(tenon_json(command("compare")).at("matches"), 4);
}

TEST_F(ExplainCommand, NamesStayTextInThePageTheTerminalAndJson) {
  const std::string name = "\"><script>alert(1)</script>\x1b[2J\xc2\x9b\xff";
  model.graph().nodes.back().name = name;
  const Finished text =
      run_tenon(command("explain", {"--html", files / "page.html", "--name", name}));
  const std::string page = read_file(files / "page.html");
  const std::string json = run_tenon(command("explain", {"--json"})).out;
  EXPECT_THAT(page, HasSubstr("&#34;&#62;&#60;script&#62;"));
  for (const char* outside : {"<script", "src=", "<link", "url(", "http:", "https:"}) {
    EXPECT_THAT(page, Not(HasSubstr(outside)));
  }
  for (const std::string& output : {text.out, page, json}) {
    EXPECT_THAT(output, HasSubstr("alert(1)"));
    EXPECT_EQ(output.find_first_of("\x1b\x9b\xff"), std::string::npos);
  }
}

TEST_F(ExplainCommand, ColourIsForTerminalsOnly) {
  std::string line = (build_dir() / "bin/tenon").native();
  for (const std::string& word : command("explain")) line += " '" + word + "'";
  const auto on_terminal = [&](const std::string& no_colour) {
    return run_program({"env", "TERM=xterm", no_colour, "script", "-qec", line, "/dev/null"}).out;
  };
  EXPECT_THAT(on_terminal("NO_COLOR="), HasSubstr("\x1b[1mLeft by alpha"));
  EXPECT_THAT(on_terminal("NO_COLOR=1"), HasSubstr("\nLeft by alpha"));
}

using CompareCommand = CommandTest;

TEST_F(CompareCommand, FindsNothingOnASoundBackend) {
  const auto result = tenon_json(command("compare"));
  EXPECT_TRUE(result.at("first_divergence").is_null());
  EXPECT_EQ(result.at("matches"), 3);
}

TEST_F(CompareCommand, NamesTheOneWrongKernelAndNotWhatFollowsIt) {
  const auto result = tenon_json(command("compare", {"--set", "alpha.fault=wrong_tanh"}), 1);
  EXPECT_EQ(result.at("first_divergence").at("node"), "tanh");
  EXPECT_EQ(result.at("first_divergence").at("backend"), "alpha");
  EXPECT_EQ(result.at("divergences").as_array().size(), 1);
}

TEST_F(CompareCommand, FindsAFaultThatShowsOnlyInAWholeRegion) {
  const auto result = tenon_json(command("compare", {"--set", "alpha.fault=wrong_together"}), 1);
  EXPECT_EQ(result.at("first_divergence").at("alone"), false);
}

TEST_F(CompareCommand, SaysWhatItHasNoReferenceFor) {
  model = single("Twice", "acme");
  const auto result = tenon_json(command("compare", {"--set", "alpha.patterns=p 0 acme::Twice"}));
  EXPECT_EQ(result.at("unchecked"), boost::json::parse(R"(["Twice_0"])"));
}

}  // namespace
}  // namespace tenon::test
