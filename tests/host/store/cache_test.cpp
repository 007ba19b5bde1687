#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "platform/files.hpp"
#include "programs.hpp"

namespace tenon::test {
namespace {

class Cache : public Programs {
 protected:
  // Whether a fresh host had to pack the weights to give the right answer.
  bool packs(const std::vector<std::string>& set = {}, int64_t rows = 1, float first_weight = 0) {
    const Host host = open("packer", set, config);
    EXPECT_TRUE(scales(Module::load(host, scaling(first_weight).program()), rows, first_weight));
    return logged("packing");
  }

  std::vector<std::filesystem::path> entries() const {
    return {std::filesystem::directory_iterator(dir / "cache/programs"), {}};
  }

  std::string config = R"("cache_dir": "cache")";
};

TEST_F(Cache, SparesASecondLoadThePacking) {
  EXPECT_TRUE(packs());
  EXPECT_FALSE(packs());
  EXPECT_EQ(entries().size(), 1U);
}

TEST_F(Cache, SparesASecondLoadTheCompiler) {
  EXPECT_TRUE(convolves(Module::load(open("npu", {"npu.card=1"}, config), quantised().program())));
  const Host host =
      open("npu", {"npu.card=1", "npu.compiler=false"}, config + R"(, "use": ["npu"])");
  EXPECT_TRUE(convolves(Module::load(host, quantised().program())));
}

TEST_F(Cache, IsKeyedOnWeightsShapesOptionsAndDevice) {
  packs();
  EXPECT_TRUE(packs({}, 1, 5));
  EXPECT_TRUE(packs({}, 2));
  EXPECT_TRUE(packs({"packer.level=2"}));
  EXPECT_TRUE(packs({"packer.device=b"}));
  EXPECT_EQ(entries().size(), 5U);
  EXPECT_FALSE(packs());
}

TEST_F(Cache, RebuildsACorruptEntry) {
  packs();
  const std::string whole = read_file(entries().at(0));
  std::string flipped = whole;
  flipped.back() ^= 1;
  for (const std::string& damaged :
       {whole.substr(0, 100), flipped, std::string(), std::string("junk")}) {
    dir.write(entries().at(0), damaged);
    EXPECT_TRUE(packs());
    EXPECT_FALSE(packs());
  }
}

TEST_F(Cache, DropsTheLeastRecentlyUsedEntriesPastItsLimit) {
  config += R"(, "cache_limit_mb": 1)";
  packs();
  const auto age = [](const std::filesystem::path& file, int hours) {
    last_write_time(file,
                    std::filesystem::file_time_type::clock::now() - std::chrono::hours(hours));
  };
  age(entries().at(0), 3);
  const auto older = dir.write("cache/programs/older.cache", std::string(600'000, 'x'));
  const auto newer = dir.write("cache/programs/newer.cache", std::string(600'000, 'x'));
  age(older, 2);
  age(newer, 1);
  EXPECT_FALSE(packs());
  packs({}, 2);
  EXPECT_FALSE(exists(older));
  EXPECT_TRUE(exists(newer));
  EXPECT_FALSE(packs());
}

TEST_F(Cache, ThatCannotBeMadeCostsAWarning) {
  dir.write("cache", "a file is in the way");
  EXPECT_TRUE(packs());
  EXPECT_THAT(log.text, HasSubstr("the compiled model is not cached"));
}

TEST_F(Cache, OnAFullDiskCostsAWarningAndLeavesNothing) {
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small = {5000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const bool packed = packs();
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_TRUE(packed);
  EXPECT_THAT(log.text, HasSubstr("cannot write: File too large"));
  EXPECT_EQ(entries().size(), 0U);
}

TEST_F(Cache, SurvivesConcurrentAndKilledWriters) {
  open("packer", {}, config);
  const std::vector<std::string> command = {build_dir() / "bin/tenon",
                                            "run",
                                            dir.write("model.onnx", scaling().bytes()),
                                            "--random-inputs",
                                            "--config",
                                            dir / "config.json",
                                            "--plugin-dir",
                                            fixture_dir("packer")};
  ASSERT_EQ(run_program(command).status, 0);
  const std::filesystem::path folder = entries().at(0).parent_path();
  std::filesystem::remove(entries().at(0));
  // A writer that is killed halfway through its entry.
  const pid_t doomed = fork();
  if (doomed == 0) {
    const auto file = AtomicFile::create(folder / "entry.cache").get();
    if (file->write("half", 4)) kill(getpid(), SIGKILL);
    _exit(1);
  }
  waitpid(doomed, nullptr, 0);
  ASSERT_EQ(entries().size(), 1U);
  EXPECT_TRUE(entries()[0].filename().native().starts_with(AtomicFile::kPrefix));

  std::vector<std::future<Finished>> runs(4);
  for (auto& run : runs) run = std::async(std::launch::async, run_program, command);
  for (auto& run : runs) EXPECT_EQ(run.get().status, 0);
  EXPECT_EQ(entries().size(), 1U);
  EXPECT_THAT(run_program(command).err, ::testing::Not(HasSubstr("packing")));
}

}  // namespace
}  // namespace tenon::test
