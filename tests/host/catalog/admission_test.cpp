#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/text.hpp"
#include "platform/machine.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

class Admission : public ::testing::Test {
 protected:
  /// The backend gets this status and reason, stays out of this process, and stops no model.
  void expect_refused(std::string_view status, const std::vector<std::string>& words,
                      std::string_view id = "acme") {
    const BackendInfo info = site.info(id);
    EXPECT_EQ(status_name(info.status), status) << info.reason;
    for (const std::string& word : words) EXPECT_THAT(info.reason, HasSubstr(word));
    const Host host = site.open();
    EXPECT_FALSE(host.is_available("acme"));
    EXPECT_EQ(fault_of_run(TrialSite::load(host)), "");
    EXPECT_FALSE(is_mapped(site.dir / "plugins"));
    EXPECT_THAT(child_processes(getpid()), ::testing::IsEmpty());
  }

  void expect_serves() {
    const BackendInfo info = site.info("acme");
    EXPECT_EQ(status_name(info.status), "available") << info.reason;
    const Host host = site.open();
    EXPECT_TRUE(trial_serves(host, TrialSite::load(host))) << site.log();
    EXPECT_THAT(child_processes(getpid()), ::testing::IsEmpty());
  }

  static std::string sha256_of(const fs::path& file) {
    return run_program({"sha256sum", file}).out.substr(0, 64);
  }

  TrialSite site;
};

struct ProbeFault {
  const char* kind;
  const char* status;
  const char* cause;
};

void PrintTo(const ProbeFault& fault, std::ostream* out) { *out << fault.kind; }

class ProbeFaults : public Admission, public ::testing::WithParamInterface<ProbeFault> {
 protected:
  void SetUp() override {
    if (kind == "hang") site.configure(R"("probe_timeout_ms": 2500)");
  }

  const std::string kind = GetParam().kind;
  const std::string build = kind == "throw" ? "trial_throwing" : "trial";
};

TEST_P(ProbeFaults, InAStaticConstructorAreNamedAndSurvived) {
  site.install({.build = build, .library = "libload_" + kind + ".so"});
  expect_refused(GetParam().status, {GetParam().cause, "static constructor"});
  EXPECT_THAT(site.log(), HasSubstr("acme 1.0.0 skipped: its probe"));
}

TEST_P(ProbeFaults, InIsAvailableAreNamedAndSurvived) {
  site.install({.fault = kind + "@is_available", .build = build});
  if (kind == "throw") return expect_refused("unavailable", {"exception", GetParam().cause});
  expect_refused(GetParam().status, {GetParam().cause, "in is_available"});
}

TEST_P(ProbeFaults, InOpenAreNamedAndSurvivedWithNoListingFirst) {
  site.install({.fault = kind + "@open", .build = build});
  EXPECT_EQ(fault_of_run(TrialSite::load(site.open())), "");
  EXPECT_THAT(site.log(),
              ::testing::AllOf(HasSubstr("acme 1.0.0 skipped"), HasSubstr(GetParam().cause)));
  if (kind == "throw") return;
  EXPECT_THAT(site.log(), HasSubstr("in open"));
  EXPECT_FALSE(is_mapped(site.dir / "plugins"));
}

INSTANTIATE_TEST_SUITE_P(Kinds, ProbeFaults,
                         ::testing::Values(ProbeFault{"segv", "crashed", "SIGSEGV"},
                                           ProbeFault{"sigill", "crashed", "SIGILL"},
                                           ProbeFault{"abort", "crashed", "the trial gives up"},
                                           ProbeFault{"exit", "crashed", "exited with status 0"},
                                           ProbeFault{"throw", "crashed", "the trial threw"},
                                           ProbeFault{"hang", "timed_out", "within 2500 ms"}));

TEST_F(Admission, ACrashInDescribePatternsOrCloseIsFoundByTheProbe) {
  for (const std::string call : {"describe", "patterns", "close"}) {
    site.install({.fault = "segv@" + call});
    EXPECT_FALSE(site.open().is_available("acme")) << call;
    expect_refused("crashed", {"SIGSEGV", call});
  }
}

TEST_F(Admission, TheManifestOrTheConfigMayKeepTheProbeFromOpening) {
  const auto opened_by = [&] {
    fs::remove(site.dir / "journal");
    expect_serves();
    return site.journal("open");
  };
  site.install({.more = R"("probe": "is_available",)"});
  EXPECT_THAT(opened_by(), ::testing::ElementsAre(getpid()));
  site.configure(R"("backends": {"acme": {"probe": "open"}})");
  EXPECT_THAT(opened_by(), ::testing::ElementsAre(::testing::Ne(getpid()), getpid()));
}

TEST_F(Admission, AManifestsExtensionMayBeInCapitals) {
  const fs::path folder = site.install({}).parent_path();
  fs::rename(folder / "plugin.json", folder / "ACME.JSON");
  expect_serves();
}

TEST_F(Admission, ABundledFunctionThatTheApplicationAlsoHasIsRefusedUnlessIsolated) {
  site.bundle(site.install({.build = "trial_on_vendor_2"}), "vendor/libtrial_vendor.so.2");
  const fs::path older = fixture_dir("trial") / "vendor/libtrial_vendor.so.1";
  const std::unique_ptr<void, int (*)(void*)> loaded(dlopen(older.c_str(), RTLD_NOW | RTLD_GLOBAL),
                                                     dlclose);
  ASSERT_NE(loaded, nullptr);
  expect_refused("bad_library", {"trial_dependency_build of its libtrial_vendor.so.2",
                                 "libtrial_vendor.so.1", R"("isolation": "process")"});
  site.configure(R"("backends": {"acme": {"isolation": "process"}})");
  EXPECT_EQ(device_serving(TrialSite::load(site.open())), "trial build 7");
}

TEST_F(Admission, ABundledFunctionOfAnotherSymbolVersionIsNoClash) {
  site.bundle(site.install({.build = "trial_on_driver_3"}), "driver_3/libtrial_driver.so");
  const fs::path older = site.dir / "libolder.so";
  // The same code under another soname, which has the same length.
  std::string bytes = read_file(fixture_dir("trial") / "driver_1/libtrial_driver.so");
  site.dir.write(older, bytes.replace(bytes.find("libtrial_driver"), 8, "libother"));
  const pid_t child = fork();  // since what is loaded here stays loaded
  if (child == 0) {
    const bool loaded = dlopen(older.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr;
    _exit(loaded && device_serving(TrialSite::load(site.open())) == "trial build 3" ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Admission, APluginThatSaysNoIsNeverMapped) {
  site.install({.fault = "fail@is_available"});
  expect_refused("unavailable", {"the trial says no"});
  EXPECT_THAT(site.journal("probe"), ::testing::Not(::testing::Contains(getpid())));
  EXPECT_EQ(site.log(), "") << "the wrong machine is no fault";
}

TEST_F(Admission, AListingDescribesTheDeviceWithoutMappingThePlugin) {
  const fs::path library = site.install({.more = R"("description": "Acme NPU", "colour": 1,)"});
  const BackendInfo info = site.info("acme");
  EXPECT_EQ(info.device, "trial build 1");
  EXPECT_EQ(info.description, "Acme NPU");
  EXPECT_EQ(info.options.at(0).key, "bias");
  EXPECT_THAT(info.notes, ::testing::ElementsAre(HasSubstr("colour")));
  const Host host = site.open();
  EXPECT_TRUE(host.is_available("acme@1"));
  EXPECT_FALSE(host.is_available("acme@2"));
  EXPECT_THAT(host.available_backends(), ::testing::ElementsAre("acme", "portable"));
  EXPECT_FALSE(is_mapped(library));
  TrialSite::load(host);
  EXPECT_TRUE(is_mapped(library));
}

TEST_F(Admission, AnOptionOfTheConfigReachesTheInitContext) {
  site.install({});
  site.configure(R"("backends": {"acme": {"options": {"greeting": "hello from the config"}}})");
  expect_serves();
  EXPECT_EQ(site.log(), "acme: hello from the config\n");
}

TEST_F(Admission, AFloodOfOutputNeitherBlocksAProbeNorReachesOurs) {
  site.install({.fault = "flood@is_available"});
  const Finished listed = run_tenon({"backends", "--config", site.dir / "deploy.json"});
  EXPECT_THAT(listed.out, ::testing::ContainsRegex("acme +1.0.0 +available"));
  EXPECT_THAT(listed.out + listed.err, ::testing::Not(HasSubstr("xxxx")));
  expect_serves();
}

TEST_F(Admission, AProbesChildIsKilledEvenIfItLeftTheGroup) {
  site.install({.fault = "orphan@is_available"});
  expect_serves();
  ASSERT_EQ(site.journal("orphan").size(), 1U);
  EXPECT_FALSE(is_running(site.journal("orphan")[0]));
}

TEST_F(Admission, AnApplicationThatIgnoresSigchldStillLearnsTheSignal) {
  site.install({.fault = "segv@is_available"});
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  const BackendInfo info = site.info("acme");
  std::signal(SIGCHLD, before);
  EXPECT_THAT(info.reason, HasSubstr("SIGSEGV"));
}

TEST_F(Admission, ProbesRunSideBySide) {
  for (const char* id : {"one", "two", "three"}) site.install({id, "hang@is_available"});
  bool all_at_once = false;
  std::thread watcher([&] {
    all_at_once = eventually([&] { return site.journal("hanging").size() == 3; });
    site.arm(false);
  });
  const std::vector<std::string> available = site.open().available_backends();
  watcher.join();
  EXPECT_TRUE(all_at_once);
  EXPECT_EQ(available.size(), 4U);
}

TEST_F(Admission, ABackendThatFailsToOpenIsSkippedUnlessItIsRequired) {
  site.install({.fault = "fail@open"});
  EXPECT_THAT(site.info("acme").notes, ::testing::ElementsAre(HasSubstr("the trial says no")));
  EXPECT_EQ(fault_of_run(TrialSite::load(site.open())), "");
  EXPECT_THAT(site.log(), HasSubstr("acme 1.0.0 skipped: it failed to open: the trial says no"));
  site.configure(R"("use": ["acme"])");
  EXPECT_THAT(failure_of(Module::load(site.open(), add_relu_model())),
              HasSubstr("the trial says no"));
}

TEST_F(Admission, AMissingDependencyIsNamed) {
  site.install({.build = "trial_on_driver_1"});
  expect_refused("bad_library", {"libacme.so needs libtrial_driver.so, which is not installed"});
}

TEST_F(Admission, AMissingIndirectDependencyIsNamedWithItsChain) {
  site.bundle(site.install({.build = "trial_indirect"}), "libtrial_middle.so");
  expect_refused("bad_library", {"libacme.so needs libtrial_middle.so, which needs "
                                 "libtrial_driver.so, which is not installed"});
}

TEST_F(Admission, AnUndefinedSymbolIsNamed) {
  site.install({.build = "trial_undefined"});
  expect_refused("bad_library", {"undefined symbol trial_dependency_build"});
}

TEST_F(Admission, TooNewASymbolVersionNamesWhatIsNeededAndFound) {
  site.bundle(site.install({.build = "trial_on_driver_3"}), "driver_1/libtrial_driver.so");
  expect_refused("bad_library",
                 {"needs version DRIVER_3.0 of libtrial_driver.so", "up to DRIVER_1.0"});
}

TEST_F(Admission, AnotherArchitectureIsNamed) {
  const bool on_x86 = machine_architecture() == "x86_64";
  constexpr int kMachineField = 18;
  std::fstream(site.install({}), std::ios::in | std::ios::out | std::ios::binary)
      .seekp(kMachineField)
      .put(on_x86 ? '\xb7' : '\x3e');
  expect_refused("bad_library", {on_x86 ? "is built for aarch64" : "is built for x86_64"});
}

TEST_F(Admission, ALibraryCutAtAnyLengthIsTruncated) {
  const fs::path library = site.install({});
  for (size_t size = fs::file_size(library) - 1; size > 4; size = size * 2 / 3) {
    fs::resize_file(library, size);
    EXPECT_THAT(site.info("acme").reason, HasSubstr(formatted("truncated: it has {} bytes", size)));
  }
  expect_refused("bad_library", {"truncated"});
}

TEST_F(Admission, ALibraryThatIsSomethingElseIsCalledWhatItIs) {
  const fs::path library = site.install({});
  std::ofstream(library) << "version https://git-lfs.example/spec/v1\n";
  expect_refused("bad_library", {"libacme.so is a text file"});
  fs::remove(library);
  expect_refused("bad_library", {"libacme.so", "No such file"});
  fs::create_symlink("libacme.so.2", library);
  expect_refused("bad_library", {"libacme.so is a link to libacme.so.2, which does not exist"});
  fs::remove(library);
  mkfifo(library.c_str(), 0600);
  expect_refused("bad_library", {"pipe"});
}

TEST_F(Admission, AMarkerOfZeroNeedsAPinOfThatVeryFile) {
  const fs::path library = site.install({.library = "libmarker_0.so"});
  expect_refused("abi_mismatch", {"the ABI marker 0", "trust_sha256"});
  site.configure(formatted(R"("backends": {{"acme": {{"trust_sha256": "{:064}"}}}})", 0));
  expect_refused("abi_mismatch", {"pins another file", sha256_of(library)});
  site.configure(
      formatted(R"("backends": {{"acme": {{"trust_sha256": "{}"}}}})", sha256_of(library)));
  expect_serves();
}

TEST_F(Admission, AMissingMarkerNeedsAPin) {
  const fs::path library = site.install({.build = "trial_unmarked"});
  expect_refused("abi_mismatch", {"no ABI marker"});
  site.configure(
      formatted(R"("backends": {{"acme": {{"trust_sha256": "{}"}}}})", sha256_of(library)));
  expect_serves();
}

TEST_F(Admission, AnyOtherMarkerIsRefusedPinnedOrNot) {
  for (const std::string marker : {"2", "-1"}) {
    const fs::path library = site.install({.library = "libmarker_" + marker + ".so"});
    site.configure();
    expect_refused("abi_mismatch", {"the ABI marker " + marker});
    site.configure(
        formatted(R"("backends": {{"acme": {{"trust_sha256": "{}"}}}})", sha256_of(library)));
    expect_refused("abi_mismatch", {"the ABI marker " + marker});
  }
}

TEST_F(Admission, TheChecksumIsCheckedBeforeAnyCodeRuns) {
  const fs::path library = site.install({.more = formatted(R"("sha256": "{:064}",)", 0)});
  expect_refused("bad_library", {sha256_of(library), std::string(64, '0')});
  EXPECT_TRUE(site.journal("probe").empty());
  site.install({.more = formatted(R"("sha256": "{}",)", sha256_of(library))});
  expect_serves();
}

TEST_F(Admission, ATableThatLacksRequiredCallsIsRefused) {
  site.install({.library = "libtable_tiny.so"});
  expect_refused("abi_mismatch", {"function table", "bytes"});
}

TEST_F(Admission, AShorterOrLongerTableServes) {
  site.install({.library = "libtable_short.so"});
  expect_serves();
  EXPECT_TRUE(site.journal("compile").empty());
  site.install({.library = "libtable_long.so"});
  expect_serves();
  EXPECT_EQ(site.journal("compile").size(), 1U);
}

TEST_F(Admission, BadManifestsNameTheirFault) {
  const auto write = [&](std::string_view text) { site.dir.write("plugins/x.json", text); };
  write("id = acme");
  expect_refused("bad_manifest", {"x.json:1:1"}, "");
  EXPECT_THAT(site.log(), HasSubstr("a manifest was skipped"));
  write(R"({"manifest_version": 1, "id": "acme", "version": "1.0.0", "abi": 1})");
  expect_refused("bad_manifest", {"library"});
  write(R"({"manifest_version": 2, "id": "acme", "version": "1.0.0", "abi": 1, "library": "a"})");
  expect_refused("bad_manifest", {"manifest_version"});
  write(R"({"manifest_version": 1, "id": "acme", "version": "1.0.0", "abi": 2, "library": "a"})");
  expect_refused("abi_mismatch", {"says ABI 2"});
}

TEST_F(Admission, AManifestThatIsADanglingLinkOrAFifoIsListed) {
  const fs::path manifest = site.dir / "plugins/x.json";
  fs::create_symlink("gone.json", manifest);
  expect_refused("bad_manifest", {"x.json"}, "");
  fs::remove(manifest);
  mkfifo(manifest.c_str(), 0600);
  expect_refused("bad_manifest", {"x.json", "pipe"}, "");
}

TEST_F(Admission, UnmetRequirementsAreNamedAndNoCodeRuns) {
  const auto refused_for = [&](const std::string& needs, const std::string& word) {
    site.install({.more = formatted(R"("requires": {{{}}},)", needs)});
    expect_refused("unmet_requirement", {word});
  };
  const bool on_x86 = machine_architecture() == "x86_64";
  refused_for(on_x86 ? R"("arch": ["aarch64"])" : R"("arch": ["x86_64"])", "architecture");
  refused_for(R"("cpu_features": ["warp_drive"])", "warp_drive");
  refused_for(R"("files": ["/dev/no-such-card"])", "/dev/no-such-card");
  refused_for(R"("moon_phase": "full")", "moon_phase");
  EXPECT_TRUE(site.journal("probe").empty());
  site.install({.more = formatted(R"("requires": {{"arch": ["{}"], "files": ["/dev/null"],
                                                   "cpu_features": ["{}"]}},)",
                                  machine_architecture(), on_x86 ? "sse2" : "asimd")});
  expect_serves();
}

TEST_F(Admission, WhatAnyUserCanReplaceIsRefusedUnlessAllowed) {
  const fs::path library = site.install({});
  const fs::path folder = library.parent_path();
  for (const fs::path& weak : {library, folder / "plugin.json", folder, folder.parent_path()}) {
    fs::permissions(weak, fs::perms::others_write, fs::perm_options::add);
    expect_refused("bad_library", {weak.native() + " is writable by all"});
    fs::permissions(weak, fs::perms::others_write, fs::perm_options::remove);
  }
  fs::create_directory(site.dir / "drop");
  fs::permissions(site.dir / "drop", fs::perms::all);
  fs::rename(library, site.dir / "drop/real.so");
  fs::create_symlink("../../drop/real.so", library);
  expect_refused("bad_library", {"drop is writable by all"});
  EXPECT_TRUE(site.journal("probe").empty());
  site.configure(R"("allow_writable_plugins": true)");
  expect_serves();
}

}  // namespace
}  // namespace tenon::test
