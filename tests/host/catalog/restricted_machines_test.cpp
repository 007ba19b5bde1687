// Each restriction is put on a child of the test, since most cannot be lifted again.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <tenon/compile.hpp>

#include "support/model_builder.hpp"
#include "support/results.hpp"
#include "support/trial_site.hpp"

namespace tenon::test {
namespace {

class RestrictedMachine : public ::testing::Test {
 protected:
  /// `apply` returns false if this machine cannot do it, and the test is then skipped.
  static void in_child(const std::function<bool()>& apply, const std::function<void()>& check) {
    constexpr int kCannotRestrict = 77;
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      if (!apply()) _exit(kCannotRestrict);
      EXPECT_NO_THROW(check());
      std::fflush(nullptr);
      _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == kCannotRestrict) GTEST_SKIP() << "not here";
    EXPECT_EQ(status, 0);
  }

  static bool limit_file_size() {
    const rlimit limit = {32 << 10, 32 << 10};
    return setrlimit(RLIMIT_FSIZE, &limit) == 0;
  }

  /// x + 2 MiB of weights.
  static ModelBuilder heavy_model() {
    ModelBuilder model;
    model.output(model.node("Add", {model.input("x", {kWeights}), model.weights({kWeights})}));
    return model;
  }

  static constexpr int64_t kWeights = 512 << 10;
  TrialSite site;
};

TEST_F(RestrictedMachine, UnderAFileSizeLimitModelsRunAndWritesFailWithTheCause) {
  site.install({});
  const auto file = site.dir.write("heavy.onnx", heavy_model().bytes());
  in_child(limit_file_size, [&] {
    const Host host = site.open();
    EXPECT_TRUE(trial_serves(host, TrialSite::load(host)));
    EXPECT_OK(Module::load(host, file)->run(std::vector{random_tensor({kWeights})}));
    EXPECT_THAT(site.log(), ::testing::ContainsRegex("not cached.*ulimit -f"));
    EXPECT_THAT(failure_of(compile(host, {{Program::load(file).get()}}, site.dir / "m.tenon")),
                HasSubstr("ulimit -f"));
    const Finished listed = run_tenon({"backends", "--config", site.dir / "deploy.json"});
    EXPECT_THAT(listed.out, ::testing::ContainsRegex("acme +1.0.0 +available"));
  });
}

TEST_F(RestrictedMachine, AnIsolatedBackendThatLosesNodesToAFileSizeLimitEarnsAWarning) {
  site.install({});
  site.configure(R"("backends": {"acme": {"isolation": "process"}})");
  in_child(limit_file_size, [&] {
    const Host host = site.open();
    EXPECT_TRUE(trial_serves(host, TrialSite::load(host)));
    EXPECT_OK(
        Module::load(host, heavy_model().program())->run(std::vector{random_tensor({kWeights})}));
    EXPECT_THAT(site.log(), ::testing::ContainsRegex("acme: shared memory.*ulimit -f"));
  });
}

// gVisor gives no useful SO_PEERCRED for a socket pair. Old kernels lack close_range.
TEST_F(RestrictedMachine, ProbesAndWorkersNeedNoSocketCredentials) {
  site.install({});
  site.configure(R"("backends": {"acme": {"isolation": "process"}})");
  const auto deny_calls = [] {
    std::array<sock_filter, 5> rules = {{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsockopt, 2, 0),
                                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 1, 0),
                                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)}};
    const sock_fprog program = {rules.size(), rules.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  };
  in_child(deny_calls, [&] {
    const Host host = site.open();
    EXPECT_TRUE(trial_serves(host, TrialSite::load(host))) << site.log();
  });
}

TEST_F(RestrictedMachine, PluginsLoadWithNoProc) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizers need /proc";
#endif
  const auto without_proc = [](std::vector<std::string> command) {
    command.insert(command.begin(), {"unshare", "--map-root-user", "--mount", "sh", "-c",
                                     R"(mount -t tmpfs none /proc && exec "$@")", "sh"});
    return run_program(command);
  };
  if (without_proc({"true"}).status != 0) GTEST_SKIP() << "no mount namespace can be made here";
  site.install({});
  site.configure(R"("use": ["acme"], "backends": {"acme": {"isolation": "process"}})");
  ModelBuilder model;
  model.output(model.node("Neg", {model.node("Relu", {model.input("x", {4})})}));
  const Finished ran =
      without_proc({build_dir() / "bin/tenon", "run", site.dir.write("m.onnx", model.bytes()),
                    "--random-inputs", "--config", site.dir / "deploy.json"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(site.journal("init").size(), 1U);
}

TEST_F(RestrictedMachine, OnednnSaysThatItNeedsExecutableMemory) {
  if (!Host::open()->is_available("onednn")) GTEST_SKIP() << "onednn is not built";
  const auto deny_executable_memory = [] {
    constexpr int kSetMdwe = 65;  // PR_SET_MDWE, since Linux 6.3
    return prctl(kSetMdwe, 1L, 0L, 0L, 0L) == 0;
  };
  in_child(deny_executable_memory, [] {
    const Host host = Host::open().get();
    EXPECT_FALSE(host.is_available("onednn")) << "a pass from an unrestricted process was reused";
    const std::vector<BackendInfo> rows = host.backends();
    EXPECT_THAT(std::ranges::find(rows, "onednn", &BackendInfo::id)->reason,
                HasSubstr("executable"));
  });
}

}  // namespace
}  // namespace tenon::test
