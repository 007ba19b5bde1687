#include <boost/json/parse.hpp>

#include "programs.hpp"
#include "runtime/inspection.hpp"
#include "runtime/method_state.hpp"
#include "store/container.hpp"

namespace tenon::test {
namespace {

using ::testing::ElementsAre;

constexpr auto kNeverPack = R"("backends": {"packer": {"compile": "never"}})";
constexpr auto kNeverNpu = R"("backends": {"npu": {"compile": "never"}})";

TEST_F(Programs, RunFromTheirPackedConstantsAtAnyShape) {
  const auto file = compiled(open("packer"), scaling());
  EXPECT_TRUE(logged("packing"));
  const auto module = Module::load(open("packer"), file);
  EXPECT_TRUE(scales(module));
  EXPECT_TRUE(scales(module, 3));
  EXPECT_TRUE(logged("packer: init"));
  EXPECT_FALSE(logged("packing"));
}

TEST_F(Programs, ModulesOfOneModelShareFoldedAndPackedWeightsAcrossHosts) {
  const auto file = dir.write("model.onnx", scaling().bytes());
  const auto folded_weights = [](const Module& module) {
    const auto graph = Access::state(module.method().get())->planner().method().graph;
    return graph->value(graph->nodes.at(0).inputs.at(1)).constant->bytes.data();
  };
  const auto first = Module::load(open("packer"), file);
  EXPECT_TRUE(scales(first));
  EXPECT_TRUE(logged("packing"));
  for (const Program& program : {Program::load(file).get(), scaling().program()}) {
    const auto module = Module::load(open("packer"), program);
    EXPECT_TRUE(scales(module));
    EXPECT_FALSE(logged("packing"));
    EXPECT_EQ(folded_weights(*module), folded_weights(*first));
  }
  EXPECT_TRUE(scales(Module::load(open("packer", {"packer.device=b"}), file)));
  EXPECT_TRUE(logged("packing")) << "another device packs otherwise";
  EXPECT_TRUE(scales(Module::load(open("packer"), scaling(5).program()), 1, 5));
  EXPECT_TRUE(logged("packing")) << "other weights";
}

TEST_F(Programs, InspectingFoldsNothing) {
  ModelBuilder model;
  model.output(model.node(
      "Add", {model.input("x", {kWidth}), model.node("Neg", {model.weights({kWidth})})}));
  const Host host = open("portable");
  const auto delegates_made = [&](bool fold) {
    host.start_trace();
    EXPECT_OK(check_runnable(model.program(), host, {}, fold));
    const std::string trace = host.stop_trace();
    size_t count = 0;
    for (size_t at = 0; (at = trace.find("\"init\"", at + 1)) != std::string::npos;) ++count;
    return count;
  };
  EXPECT_EQ(delegates_made(false), 1U) << "the model's one region";
  EXPECT_EQ(delegates_made(true), 2U) << "and the folded node";
}

TEST_F(Programs, DescribeTheirMethodsWithNoPlugin) {
  const CompileMethod scale{scaling().program(), "scale", {{{1, kWidth}}, {{4, kWidth}}}};
  ASSERT_OK(compile(open("packer"), {scale, {quantised().program(), "convolve"}}, dir / "two.tenon",
                    "pair"));
  const Program program = Program::load(dir / "two.tenon").get();
  EXPECT_EQ(program.name(), "pair");
  EXPECT_THAT(program.method_names(), ElementsAre("scale", "convolve"));
  const MethodMeta meta = program.method_meta("scale").get();
  ASSERT_EQ(meta.num_backends(), 2U);
  EXPECT_EQ(meta.backend_name(0), "packer");
  EXPECT_EQ(meta.backend_name(1), "portable");
  EXPECT_FALSE(program.method_meta("convolve")->uses_backend("packer"));
  EXPECT_EQ(meta.inputs().at(0).shape->at(0).size, -1);
  EXPECT_EQ(meta.inputs().at(0).shape->at(1).size, kWidth);
  EXPECT_EQ(scaling().program().method_meta()->num_backends(), 0U);
  EXPECT_THAT(failure_of(program.method_meta("other")), HasSubstr(R"(only "scale", "convolve")"));

  EXPECT_TRUE(all_required_backends_present(meta, open("packer")));
  EXPECT_FALSE(all_required_backends_present(meta, open("portable")));
  const auto module = Module::load(open("packer"), program);
  EXPECT_TRUE(scales(module, 4));
  EXPECT_TRUE(convolves(module, "convolve"));
}

TEST_F(Programs, StoreEachConstantOnceAndPageAlignedAndTheSameEachTime) {
  const Host host = open("packer");
  const std::string one = read_file(compiled(host, scaling()));
  EXPECT_EQ(read_file(compiled(host, scaling())), one);
  ASSERT_OK(
      compile(host, {{scaling().program(), "a"}, {scaling().program(), "b"}}, dir / "two.tenon"));
  EXPECT_EQ(file_size(dir / "two.tenon"), one.size());
  for (const std::array<float, 3>& start : {std::array<float, 3>{0, 1, 2}, {0, 2, 4}}) {
    const size_t found =
        one.find(std::string_view(reinterpret_cast<const char*>(&start[1]), 2 * sizeof(float)));
    EXPECT_EQ(found % kProgramPage, sizeof(float));
  }
}

TEST_F(Programs, NameAMissingBackendAndRunOnceReplanned) {
  const auto file = compiled(open("packer"), scaling());
  const Host bare = open("portable");
  EXPECT_THAT(failure_of(Module::load(bare, file)),
              ::testing::AllOf(HasSubstr("packer"), HasSubstr("--replan")));
  EXPECT_TRUE(scales(Module::load(bare, file, {}, {.replan = true})));
}

TEST_F(Programs, KeepTheirRegionsOverPreferAndPlace) {
  const auto file = compiled(open("packer"), scaling());
  const Host host = open(
      "packer", {},
      R"("prefer": ["portable"], "models": {"model": {"place": [{"nodes": "*", "backend": "portable"}]}})");
  EXPECT_TRUE(scales(Module::load(host, file, {}, {.replan = true})));
  EXPECT_FALSE(logged("packer: init"));
  EXPECT_TRUE(scales(Module::load(host, file)));
  EXPECT_TRUE(logged("packer: init"));
  EXPECT_THAT(failure_of(Module::load(open("packer", {}, R"("use": ["portable"])"), file)),
              HasSubstr("packer"));
}

TEST_F(Programs, KeepTheirCompileOptionsAndRefuseOthers) {
  const auto file = compiled(open("packer", {"packer.level=2"}), scaling());
  EXPECT_TRUE(scales(Module::load(open("packer"), file)));
  EXPECT_TRUE(logged("init at level 2"));
  const Finished shown =
      run_tenon({"config", "show", file, "--json", "--plugin-dir", fixture_dir("packer")});
  EXPECT_EQ(boost::json::parse(shown.out).at_pointer("/backends/packer/level/value"), 2);
  const Host other = open("packer", {"packer.level=3"});
  EXPECT_THAT(failure_of(Module::load(other, file)),
              HasSubstr("compiled with packer.level = 2, but"));
  EXPECT_TRUE(scales(Module::load(other, file, {}, {.replan = true})));
  EXPECT_TRUE(logged("init at level 3"));
}

TEST_F(Programs, RebuildForACompileOptionThatWasUnset) {
  const auto file = compiled(open("packer"), scaling());
  EXPECT_TRUE(scales(Module::load(open("packer", {"packer.effort=2"}), file)));
  EXPECT_TRUE(logged("packing"));
}

TEST_F(Programs, RepackForAnotherDeviceUnlessForbidden) {
  const auto file = compiled(open("packer"), scaling());
  EXPECT_TRUE(scales(Module::load(open("packer", {"packer.device=b"}), file)));
  EXPECT_TRUE(logged("packing"));
  EXPECT_TRUE(scales(Module::load(open("packer", {"packer.device=b"}, kNeverPack), file)));
  EXPECT_THAT(log.text,
              HasSubstr(R"(made for device "a", not "b", and the config says "compile": "never")"));
  EXPECT_FALSE(logged("packer: init"));
}

TEST_F(Programs, RepackForAnotherBuildOfThePlugin) {
  const auto file = compiled(open("packer"), scaling());
  dir.write("rebuilt/packer.json", read_file(fixture_dir("packer") / "packer.json"));
  std::string library = read_file(fixture_dir("packer") / "libfixture_packer.so");
  // Another build: its build id note, the first thing that the linker names "GNU" with type 3.
  const size_t note = library.find(std::string("\3\0\0\0GNU\0", 8));
  library[note == std::string::npos ? library.size() - 1 : note + 8] ^= 1;
  dir.write("rebuilt/libfixture_packer.so", library);
  EXPECT_TRUE(scales(Module::load(open("portable", {}, R"("plugin_dirs": ["rebuilt"])"), file)));
  EXPECT_TRUE(logged("packing"));
}

TEST_F(Programs, AnNpuCompilesWithoutItsCardAndRunsWithoutItsCompiler) {
  const Host build_machine = open("npu");
  EXPECT_FALSE(build_machine.is_available("npu"));
  const auto file = compiled(build_machine, quantised());
  EXPECT_TRUE(logged("npu: compiling"));
  EXPECT_THAT(Program::load(file)->method_meta()->backends(), ElementsAre("npu"));
  EXPECT_TRUE(convolves(Module::load(
      open("npu", {"npu.card=1", "npu.compiler=false"}, R"("use": ["npu"], "fallback": false)"),
      file)));
  EXPECT_TRUE(convolves(Module::load(open("portable"), quantised().program())));
}

TEST_F(Programs, ABlobForAnotherDeviceIsRebuiltUnlessForbidden) {
  const auto file = compiled(open("npu"), quantised());
  EXPECT_TRUE(convolves(Module::load(open("npu", {"npu.card=2"}), file)));
  EXPECT_THAT(
      log.text,
      HasSubstr("(it is for generation 1, not generation 2); compiling again\nnpu: compiling"));
  EXPECT_TRUE(convolves(Module::load(open("npu", {"npu.card=2"}, kNeverNpu), file)));
  EXPECT_THAT(log.text, HasSubstr(R"("compile": "never"; its nodes go to the next backend)"));
  EXPECT_FALSE(logged("npu: compiling"));
  const Host strict = open("npu", {"npu.card=2"}, std::string(kNeverNpu) + R"(, "use": ["npu"])");
  EXPECT_THAT(convolves(Module::load(strict, file)).message(), HasSubstr("never"));
}

TEST_F(Programs, AFailedCompileFallsBack) {
  EXPECT_TRUE(convolves(
      Module::load(open("npu", {"npu.card=1", "npu.compiler=false"}), quantised().program())));
  EXPECT_THAT(log.text,
              HasSubstr("compile failed: the compiler is not installed; its nodes go to"));
}

TEST_F(Programs, SelectPicksTheFirstThatRunsHereAndSaysWhyNotTheOthers) {
  const std::vector files = {dir / "absent.tenon",
                             compiled(open("packer"), scaling(), "packer.tenon"),
                             compiled(open("npu", {"npu.target=2"}), quantised(), "npu2.tenon"),
                             compiled(open("npu"), quantised(), "npu1.tenon"),
                             compiled(open("portable"), quantised(), "cpu.tenon")};
  const Selection selection = select(open("npu", {"npu.card=1"}), files);
  EXPECT_EQ(selection.selected, files[3]);
  ASSERT_EQ(selection.passed_over.size(), 3U);
  EXPECT_THAT(selection.passed_over[0].reason, HasSubstr("No such file"));
  EXPECT_THAT(selection.passed_over[1].reason, HasSubstr("packer"));
  EXPECT_THAT(selection.passed_over[2].reason,
              HasSubstr("it is for generation 2, not generation 1"));
  const Selection without_card = select(open("npu"), files);
  EXPECT_EQ(without_card.selected, files[4]);
  EXPECT_THAT(without_card.passed_over.at(3).reason, HasSubstr("no card is fitted"));
}

TEST_F(Programs, SelectPassesOverAModelWhoseNodesAreDeclined) {
  ModelBuilder model;
  model.output(model.node("Mul", {model.input("x", {2}), model.input("y", {2})}));
  const Host host = open("packer", {}, R"("use": ["packer"], "fallback": false)");
  EXPECT_FALSE(select(host, {dir.write("m.onnx", model.bytes())}).selected);
}

TEST_F(Programs, AFailedWriteLeavesTheOldFile) {
  const auto file = compiled(open("portable"), scaling());
  const std::string before = read_file(file);
  EXPECT_THAT(failure_of(compile(open("portable"), {{scaling().program(), "a", {{{1, 5}}}}}, file)),
              HasSubstr("has shape [1, 5]"));
  EXPECT_EQ(read_file(file), before);
  EXPECT_THAT(
      failure_of(compile(open("portable"), {{scaling().program()}}, dir / "no" / "x.tenon")),
      HasSubstr("x.tenon: cannot write"));
}

TEST_F(Programs, TruncatedOnesAreRefused) {
  const std::string whole = read_file(compiled(open("packer"), scaling()));
  for (size_t size = 1; size < whole.size(); size += size < 100 ? 1 : 97) {
    EXPECT_THAT(failure_of(Program::from_bytes(std::as_bytes(std::span(whole).first(size)))),
                HasSubstr("truncated"))
        << size;
  }
}

TEST_F(Programs, AFlippedBitIsRefusedOrHarmless) {
  const Host packer = open("packer");
  const Host npu = open("npu", {"npu.card=1"});
  for (const bool is_npu : {false, true}) {
    const Host& host = is_npu ? npu : packer;
    const std::string whole = read_file(compiled(host, is_npu ? quantised() : scaling()));
    size_t refused = 0;
    for (size_t at = 0; at < whole.size(); at += at < 64 || whole.size() - at < 512 ? 3 : 131) {
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at % 8)));
      const auto program = Program::from_bytes(std::as_bytes(std::span(flipped)));
      const auto module = program ? Module::load(host, *program) : program.error();
      refused += module ? 0 : 1;
      EXPECT_TRUE(!module || (is_npu ? convolves(module) : scales(module))) << at;
    }
    EXPECT_GT(refused, 20U);
  }
  EXPECT_TRUE(logged("a stored packed constant is damaged; packing again"));
  EXPECT_TRUE(logged("the stored blob cannot be used (damaged)"));
}

TEST_F(Programs, OfALaterFormatAskForAnUpgrade) {
  ProgramHeader header;
  header.format = 3;
  header.checksum = header.own_checksum();
  EXPECT_THAT(failure_of(Program::from_bytes(std::as_bytes(std::span(&header, 1)))),
              HasSubstr("has format 3, and this release reads formats 1 and 2"));
}

// The file is never made again: every later release must open it as it is.
TEST_F(Programs, OfFormat1Open) {
  const auto file = source_dir() / "tests/host/store/format1.tenon";
  const Program program = Program::load(file).get();
  EXPECT_THAT(program.method_names(), ElementsAre("scale", "convolve", "count"));
  const Host host = open(
      "npu", {"npu.card=1", "npu.compiler=false"},
      R"("use": ["npu", "packer"], "plugin_dirs": [")" + fixture_dir("packer").native() + "\"]");
  for (const auto& module : {Module::load(host, program),
                             Module::load(open("portable"), program, {}, {.replan = true})}) {
    EXPECT_TRUE(scales(module, 2));
    EXPECT_TRUE(convolves(module, "convolve"));
    // A Loop that adds its captured input to 10, as many times as that input says.
    const auto counted = module->run("count", std::vector{Tensor::copy<int64_t>({}, {3}).get()});
    EXPECT_THAT(elements_of<int64_t>(counted->at(0)), ElementsAre(19));
  }
}

TEST_F(Programs, AreMadeDescribedAndSelectedFromTheCommandLine) {
  const std::string scale = dir.write("s.onnx", scaling().bytes());
  const std::string file = dir / "a b.tenon";
  const std::string plugins = fixture_dir("packer");
  const Finished made = run_tenon({"compile", "scale=" + scale,
                                   "convolve=" + dir.write("q.onnx", quantised().bytes()).native(),
                                   "-o", file, "--plugin-dir", plugins, "--use", "packer"});
  ASSERT_EQ(made.status, 0) << made.err;
  const Finished shaped = run_tenon({"compile", scale, "-o", dir / "cpu.tenon", "--use", "portable",
                                     "--shape", "x=1x2048", "--shape", "x=8x2048"});
  EXPECT_THAT(shaped.out, HasSubstr("forward: 2 plans on portable"));
  EXPECT_EQ(run_tenon({"compile", scale, "-o", file, "--shape", "y=1"}).status, 2);
  EXPECT_EQ(run_tenon({"compile", scale, "-o", scale}).status, 2);
  EXPECT_EQ(run_tenon({"run", scale, "--random-inputs", "--trace", scale}).status, 2);
  std::filesystem::remove(scale);

  const auto inspected = boost::json::parse(run_tenon({"inspect", file, "--json"}).out);
  EXPECT_EQ(inspected.at("runnable"), false);
  EXPECT_EQ(inspected.at_pointer("/methods/0/backends"),
            boost::json::parse(R"(["packer", "portable"])"));
  EXPECT_EQ(inspected.at_pointer("/methods/0/inputs/0/shape/1"), kWidth);
  EXPECT_EQ(run_tenon({"select", file, "--plugin-dir", plugins}).out, file + '\n');
  const Finished second = run_tenon({"select", file, dir / "cpu.tenon"});
  EXPECT_EQ(second.out, (dir / "cpu.tenon").native() + '\n');
  EXPECT_THAT(second.err, HasSubstr("passed over " + file));
  EXPECT_EQ(run_tenon({"select", file}).status, 1);
  EXPECT_EQ(run_tenon({"run", file, "--method", "scale", "--random-inputs"}).status, 1);
  EXPECT_EQ(run_tenon({"run", file, "--method", "scale", "--random-inputs", "--replan"}).status, 0);
}

}  // namespace
}  // namespace tenon::test
