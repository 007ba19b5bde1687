#include <sys/statvfs.h>
#include <unistd.h>

#include <boost/json/parse.hpp>

#include "base/text.hpp"
#include "platform/machine.hpp"
#include "runtime/inspection.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Not;

class Choice : public ::testing::Test {
 protected:
  /// "acme@1.0.0 portable", or the error.
  static std::string backends_for(const HostOptions& options, const BackendRequest& request = {}) {
    const auto backends = catalog_of(Host::open(options).get())->open_backends(request);
    if (!backends) return backends.error().message;
    std::vector<std::string> names;
    for (const OpenBackend& one : backends->list) {
      names.push_back(one.id() == "portable" ? one.id() : one.id() + '@' + one.manifest->version);
      if (one.placed_only) names.back() += "(placed)";
    }
    return join(names, " ");
  }

  std::string backends_with(const std::string& config, const BackendRequest& request = {}) {
    site.configure(config);
    return backends_for(site.host_options(), request);
  }

  /// A copy of the command, the worker and the portable plugin.
  fs::path copy_installation() const {
    const fs::path root = site.dir / "moved here";
    for (const char* file :
         {"bin/tenon", "lib/tenon/tenon-worker", "lib/tenon/plugins/portable.json",
          "lib/tenon/plugins/libtenon_portable.so"}) {
      fs::create_directories((root / file).parent_path());
      fs::copy_file(build_dir() / file, root / file);
    }
    return root / "bin/tenon";
  }

  TrialSite site;
};

TEST_F(Choice, BackendsServeByPriorityAndPreferMovesThemForward) {
  site.install({.id = "low", .more = R"("priority": -5,)"});
  site.install({.id = "high", .more = R"("priority": 90,)"});
  site.install({.id = "plain"});
  EXPECT_EQ(backends_with(""), "high@1.0.0 plain@1.0.0 low@1.0.0 portable");
  EXPECT_EQ(backends_with(R"("prefer": ["low", "portable"])"),
            "low@1.0.0 portable high@1.0.0 plain@1.0.0");
  EXPECT_EQ(backends_with(R"("use": ["low", "high"])"), "low@1.0.0 high@1.0.0 portable");
  EXPECT_EQ(backends_with(R"("use": ["low"], "fallback": false)"), "low@1.0.0");
  EXPECT_EQ(
      backends_with(
          R"("use": ["low"], "models": {"m": {"place": [{"nodes": "*", "backend": "plain"}]}})",
          {.scope = {"m"}}),
      "low@1.0.0 plain@1.0.0(placed) portable");
  EXPECT_EQ(site.log(), "");
}

TEST_F(Choice, AMissingBackendIsAWarningUnderPreferAndAnErrorUnderUse) {
  site.install({});
  EXPECT_EQ(backends_with(R"("prefer": ["acne"])"), "acme@1.0.0 portable");
  EXPECT_THAT(site.log(), HasSubstr(R"(it is not installed; did you mean "acme"?)"));
  EXPECT_THAT(backends_with(R"("use": ["acme@2"])"), HasSubstr("this machine has acme 1.0.0"));
}

TEST_F(Choice, StoredBackendsGoFirstAndMustBeThere) {
  site.install({});
  site.install({.id = "other"});
  EXPECT_EQ(backends_with(R"("prefer": ["acme"])", {.stored = {"other"}}),
            "other@1.0.0 acme@1.0.0 portable");
  EXPECT_THAT(backends_with(R"("use": ["acme"])", {.stored = {"other"}}), HasSubstr("leaves out"));
  EXPECT_THAT(backends_with("", {.stored = {"gone"}}), HasSubstr(R"(compiled for backend "gone")"));
}

TEST_F(Choice, AStoredFallbackStaysLast) {
  site.install({});
  EXPECT_EQ(backends_with(R"("use": ["acme"])", {.stored = {"portable"}}), "acme@1.0.0 portable");
}

TEST_F(Choice, APreferredVersionThatIsMissingDoesNotStopAProgram) {
  site.install({});
  EXPECT_EQ(backends_with(R"("prefer": ["acme@9"])", {.stored = {"acme"}}), "acme@1.0.0 portable");
  EXPECT_THAT(site.log(), HasSubstr(R"("acme@9" is preferred, but that version is not installed)"));
}

TEST_F(Choice, APlaceRuleThatPinsAMissingVersionLeavesTheBackendServing) {
  site.install({});
  EXPECT_EQ(backends_with(R"("models": {"m": {"place": [{"nodes": "a", "backend": "acme@9"}]}})",
                          {.scope = {"m", "forward"}}),
            "acme@1.0.0 portable");
}

TEST_F(Choice, CompilingOfflineNeedsNoDevice) {
  site.install(
      {.fault = "fail@is_available",
       .more = R"("offline_compile": true, "requires": {"files": ["/dev/no-such-card"]},)"});
  EXPECT_EQ(backends_with("", {.compiling = true}), "acme@1.0.0 portable");
  EXPECT_EQ(backends_with(""), "portable");
}

TEST_F(Choice, TheHighestVersionWinsUnlessPinnedOrDisabled) {
  for (const char* version : {"1.9.0", "1.10.0", "2.0.0"}) site.install({.version = version});
  EXPECT_EQ(backends_with(""), "acme@2.0.0 portable");
  EXPECT_EQ(site.journal("probe").size(), 1U) << "the others could not be used";
  EXPECT_THAT(site.info("acme", "1.9.0").reason, HasSubstr("acme 2.0.0 comes first"));
  EXPECT_EQ(backends_with(R"("prefer": ["acme@1"])"), "acme@1.10.0 portable");
  EXPECT_EQ(site.info("acme", "2.0.0").status, BackendStatus::Shadowed);
  EXPECT_EQ(backends_with(R"("backends": {"acme@2": {"enabled": false}})"), "acme@1.10.0 portable");
  EXPECT_EQ(backends_with(R"("backends": {"acme": {"enabled": false}})"), "portable");
  EXPECT_EQ(site.info("acme").status, BackendStatus::Disabled);
  EXPECT_EQ(site.log(), "");
}

TEST_F(Choice, WhenTheNewestIsBrokenThePreviousServesWithAWarning) {
  site.install({});
  site.install({.fault = "segv@is_available", .version = "2.0.0"});
  site.install({.fault = "fail@open", .version = "3.0.0"});
  EXPECT_EQ(backends_with(R"("use": ["acme"])"), "acme@1.0.0 portable");
  EXPECT_THAT(site.log(),
              ::testing::ContainsRegex("acme 2.0.0 skipped: .*SIGSEGV.*acme 1.0.0 serves instead"));
  EXPECT_THAT(site.log(), HasSubstr("acme 3.0.0 skipped"));
}

TEST_F(Choice, OfCpuVariantsTheBestThatRunsHereServesQuietly) {
  site.install({.folder = "plugins/base", .more = R"("priority": 10,)"});
  site.install({.build = "trial_second", .folder = "plugins/better", .more = R"("priority": 20,)"});
  site.install({.folder = "plugins/best",
                .more = R"("priority": 30, "requires": {"cpu_features": ["x9"]},)"});
  EXPECT_EQ(device_serving(TrialSite::load(site.open())), "trial build 2");
  EXPECT_EQ(site.log(), "");
}

TEST_F(Choice, OnlyBackendsThatTheJobCouldUseAreProbed) {
  site.install({});
  EXPECT_EQ(backends_with(R"("use": ["portable"])"), "portable");
  EXPECT_TRUE(site.journal("probe").empty());
}

TEST_F(Choice, AnEarlierFolderBeatsAHigherVersion) {
  site.install({.version = "3.0.0"});
  site.install({.version = "2.0.0", .folder = "from_variable"});
  site.install({.version = "1.0.0", .folder = "from_flag"});
  HostOptions options = site.host_options();
  setenv("TENON_PLUGIN_PATH", (site.dir / "from_variable").c_str(), 1);
  EXPECT_EQ(backends_for(options), "acme@2.0.0 portable");
  options.plugin_dirs = {site.dir / "from_flag"};
  EXPECT_EQ(backends_for(options), "acme@1.0.0 portable");
  unsetenv("TENON_PLUGIN_PATH");
  fs::remove_all(site.dir / "from_flag");
  EXPECT_EQ(backends_for(options), "acme@3.0.0 portable");
  EXPECT_THAT(site.log(), HasSubstr("cannot read the plugin folder"));
}

TEST_F(Choice, TheScanGoesOneLevelDownAndSeesEachManifestOnce) {
  site.install({.id = "top", .folder = "plugins"});
  site.install({.id = "below", .folder = "plugins/a"});
  site.install({.id = "deep", .folder = "plugins/a/data"});
  site.install({.id = "hidden", .folder = "plugins/.incoming"});
  fs::create_directory_symlink("plugins", site.dir / "alias");
  HostOptions options = site.host_options();
  options.plugin_dirs = {site.dir / "alias"};
  EXPECT_EQ(backends_for(options), "below@1.0.0 top@1.0.0 portable");
  for (const BackendInfo& info : Host::open(options)->backends()) {
    EXPECT_NE(info.status, BackendStatus::Shadowed) << info.manifest;
  }
}

TEST_F(Choice, ADecoyInTheWorkingDirectoryIsNeverSeen) {
  site.install({.id = "decoy", .folder = "cwd"});
  site.install({.id = "decoy", .folder = "cwd/plugins"});
  site.dir.write("plugins/x.json", R"({"manifest_version": 1, "id": "acme", "version": "1.0.0",
                                       "abi": 1, "library": "libacme.so"})");
  const Finished listed =
      run_program({"env", "-C", site.dir / "cwd", "TENON_PLUGIN_PATH=::", build_dir() / "bin/tenon",
                   "backends", "--config", "../deploy.json"});
  EXPECT_THAT(listed.out, ::testing::ContainsRegex("acme +1.0.0 +bad_library"));
  EXPECT_THAT(listed.out, Not(HasSubstr("decoy")));
}

TEST_F(Choice, AMovedInstallationFindsItsOwnWorkerAndPlugins) {
  const fs::path tenon = copy_installation();
  const Finished listed = run_program({tenon, "backends"});
  EXPECT_THAT(listed.out, ::testing::ContainsRegex("available .*moved here/lib/tenon/plugins"));
  fs::remove(tenon.parent_path() / "../lib/tenon/tenon-worker");
  EXPECT_THAT(run_program({tenon, "backends"}).out,
              HasSubstr("lib/tenon/tenon-worker: cannot start"));
}

TEST_F(Choice, ASetuidProcessIgnoresTheEnvironment) {
  struct statvfs mount = {};
  statvfs(site.dir.path().c_str(), &mount);
  if (geteuid() != 0 || (mount.f_flag & ST_NOSUID) != 0 ||
      read_file("/proc/self/status").find("NoNewPrivs:\t1") != std::string::npos) {
    GTEST_SKIP() << "a setuid program cannot be made here";
  }
  site.install({});
  const fs::path tenon = copy_installation();
  const auto list = [&] {
    return run_program({"env", "TENON_PLUGIN_PATH=" + (site.dir / "plugins").native(),
                        "TENON_CONFIG=" + (site.dir / "deploy.json").native(), tenon, "backends"})
        .out;
  };
  EXPECT_THAT(list(), HasSubstr("acme"));
  // Setgid to a group with no rights puts the loader in the same secure mode.
  constexpr gid_t kNoGroup = 65534;
  if (chown(tenon.c_str(), 0, kNoGroup) != 0) GTEST_SKIP() << "there is no other group here";
  fs::permissions(tenon, fs::perms::set_gid, fs::perm_options::add);
  EXPECT_THAT(list(), ::testing::AllOf(HasSubstr("portable"), Not(HasSubstr("acme"))));
}

TEST_F(Choice, TheCommandPrintsEachCandidateAsJson) {
  site.install({});
  site.install({.id = "broken", .fault = "segv@is_available"});
  const Finished listed = run_tenon({"backends", "--json", "--config", site.dir / "deploy.json"});
  EXPECT_EQ(listed.status, 0);
  std::map<std::string, boost::json::value> rows;
  const boost::json::value json = boost::json::parse(listed.out);
  for (const auto& row : json.at("backends").as_array())
    rows[row.at("id").as_string().c_str()] = row;
  EXPECT_TRUE(rows["acme"].at("status") == "available" && rows["acme"].at("version") == "1.0.0");
  EXPECT_TRUE(rows["acme"].at("options").at("bias").at("stage") == "run");
  EXPECT_TRUE(rows["broken"].at("status") == "crashed");
  EXPECT_THAT(rows["broken"].at("reason").as_string().c_str(), HasSubstr("SIGSEGV"));
  EXPECT_TRUE(fs::exists(rows["broken"].at("manifest").as_string().c_str()));
}

TEST(Linkage, TheHostLinksNoBackendLibrary) {
  const Finished linked =
      run_program({"ldd", build_dir() / "bin/tenon", build_dir() / "lib/libtenon.so"});
  EXPECT_EQ(linked.status, 0) << linked.err;
  EXPECT_THAT(linked.out, HasSubstr("libc.so"));
  EXPECT_THAT(linked.out, Not(::testing::ContainsRegex("libdnnl|libvulkan")));
}

TEST(Machine, TheTightestCgroupQuotaCountsAndIsRoundedUp) {
  const TempDir root;
  root.write("proc/self/cgroup", "0::/pods/app\n");
  root.write("sys/fs/cgroup/pods/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 0);
  root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 3);
  root.write("proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/outside\n0::/\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 1);
}

TEST(Machine, TheThreadBudgetFollowsTheCallerThenTheConfigThenAffinity) {
  TrialSite site;
  cpu_set_t all;
  sched_getaffinity(0, sizeof(all), &all);
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof(one), &one);
  EXPECT_EQ(site.open().threads(), 1);
  sched_setaffinity(0, sizeof(all), &all);
  site.configure(R"("threads": 3)");
  HostOptions options = site.host_options();
  EXPECT_EQ(Host::open(options)->threads(), 3);
  options.threads = 5;
  EXPECT_EQ(Host::open(options)->threads(), 5);
}

TEST(Machine, CpuFeaturesAgreeWithTheKernels) {
  const std::string facts = read_file("/proc/cpuinfo");
  size_t known = 0;
  for (const char* name : {"sse4_2", "avx", "avx2", "fma", "f16c", "bmi2", "avx512f", "avx512_vnni",
                           "xop", "asimd", "asimddp", "sve", "i8mm"}) {
    const std::optional<bool> enabled = has_cpu_feature(name);
    if (!enabled) continue;
    ++known;
    const bool listed = facts.find(formatted(" {} ", name)) != std::string::npos ||
                        facts.find(formatted(" {}\n", name)) != std::string::npos;
    EXPECT_EQ(*enabled, listed) << name;
  }
  EXPECT_GE(known, 4U);
}

class Verdicts : public Choice {
 protected:
  /// How many probes of trial plugins a new launch takes.
  size_t probes_of_launch() {
    const size_t before = site.journal("probe").size();
    backends_for(site.host_options());
    return site.journal("probe").size() - before;
  }

  void age_verdicts(std::chrono::seconds age) const {
    for (const auto& entry : fs::directory_iterator(site.dir / "cache/verdicts")) {
      fs::last_write_time(entry, fs::file_time_type::clock::now() - age);
    }
  }
};

TEST_F(Verdicts, APassIsKeptUntilSomethingThatMattersChanges) {
  const fs::path library = site.install({.build = "trial_on_driver_1"});
  site.bundle(library, "driver_1/libtrial_driver.so");
  EXPECT_EQ(probes_of_launch(), 1U);
  age_verdicts(std::chrono::hours(1000));
  setenv("UNRELATED", "1", 1);
  site.configure(R"("backends": {"acme": {"options": {"greeting": "not of the open stage"}}})");
  EXPECT_EQ(probes_of_launch(), 0U);

  site.install({.build = "trial_on_driver_1"});
  EXPECT_EQ(probes_of_launch(), 1U) << "the library";
  site.bundle(library, "driver_1/libtrial_driver.so");
  EXPECT_EQ(probes_of_launch(), 1U) << "a dependency";
  for (const char* variable : {"VK_LOADER_DEBUG", "CUDA_VISIBLE_DEVICES", "ACME_CARD"}) {
    setenv(variable, "none", 1);
    EXPECT_EQ(probes_of_launch(), 1U) << variable;
    unsetenv(variable);
  }
  site.configure(R"("backends": {"acme": {"options": {"dynamic": true}}})");
  EXPECT_EQ(probes_of_launch(), 1U) << "an option of the open stage";
  site.configure(R"("backends": {"acme": {"isolation": "process"}})");
  EXPECT_EQ(probes_of_launch(), 1U) << "the isolation mode";
  EXPECT_EQ(probes_of_launch(), 0U);
}

TEST_F(Verdicts, ARefusalIsKeptForAMinute) {
  site.install({.fault = "fail@is_available"});
  EXPECT_EQ(probes_of_launch(), 1U);
  site.arm(false);
  EXPECT_EQ(backends_with(""), "portable");
  age_verdicts(std::chrono::seconds(61));
  EXPECT_EQ(backends_with(""), "acme@1.0.0 portable");
}

TEST_F(Verdicts, AListingProbesAfreshAndLaterLaunchesFollowIt) {
  site.install({.fault = "fail@is_available"});
  site.arm(false);
  EXPECT_EQ(backends_with(""), "acme@1.0.0 portable");
  site.arm(true);
  EXPECT_EQ(site.info("acme").status, BackendStatus::Unavailable);
  EXPECT_EQ(backends_with(""), "portable");
}

TEST_F(Verdicts, AFailureToLoadIsNotKept) {
  const fs::path library = site.install({.build = "trial_on_driver_1"});
  const Host host = site.open();
  EXPECT_FALSE(host.is_available("acme"));
  site.bundle(library, "driver_1/libtrial_driver.so");
  EXPECT_TRUE(host.is_available("acme"));
}

TEST_F(Verdicts, DamagedOnesAndThoseThatOthersCouldWriteAreIgnored) {
  site.install({});
  EXPECT_EQ(probes_of_launch(), 1U);
  for (const auto& entry : fs::directory_iterator(site.dir / "cache/verdicts")) {
    std::string bytes = read_file(entry);
    bytes.back() ^= 1;
    site.dir.write(entry, bytes);
  }
  EXPECT_EQ(probes_of_launch(), 1U);
  fs::permissions(site.dir / "cache/verdicts", fs::perms::all);
  EXPECT_EQ(probes_of_launch(), 1U);
}

TEST_F(Verdicts, WithNowhereToWriteEachHostProbesOnce) {
  site.install({});
  site.dir.write("cache", "a file, so that no folder can be made here");
  const Host host = site.open();
  EXPECT_TRUE(host.is_available("acme"));
  EXPECT_OK(catalog_of(host)->open_backends({}));
  EXPECT_EQ(site.journal("probe").size(), 1U);
  EXPECT_EQ(site.log(), "");
}

TEST_F(Verdicts, WithNoConfigTheyAreKeptInTheUsersCache) {
  site.install({});
  const std::string cache = "XDG_CACHE_HOME=" + (site.dir / "xdg").native();
  run_program(
      {"env", cache, build_dir() / "bin/tenon", "backends", "--plugin-dir", site.dir / "plugins"});
  EXPECT_GE(count_entries(site.dir / "xdg/tenon/verdicts"), 2U);
}

}  // namespace
}  // namespace tenon::test
