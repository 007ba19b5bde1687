#include <malloc.h>

#include <atomic>
#include <tenon/tenon.hpp>

#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace {
std::atomic<size_t> allocations = 0;
}  // namespace

// Counts. The standard library's operator delete frees what malloc gave.
void* operator new(size_t size) {
  ++allocations;
  if (void* bytes = std::malloc(std::max<size_t>(size, 1))) return bytes;
  throw std::bad_alloc();
}

namespace tenon::test {
namespace {

// Each Neg runs on a plugin in C, and each Abs on portable, in regions of their own.
Module alternating(size_t pairs, const std::string& config = "{}") {
  const TempDir dir;
  ModelBuilder model;
  ValueId x = model.input("x", {-1});
  for (size_t i = 0; i < pairs; ++i) x = model.node("Neg", {model.node("Abs", {x})});
  const Host host = Host::open({.config_file = dir.write("config.json", config),
                                .plugin_dirs = {fixture_dir("echo_c")},
                                .use = {"echo_c"},
                                .log = [](LogLevel, std::string_view) {}})
                        .get();
  return Module::load(host, model.output(x).program()).get();
}

template <class Work>
size_t allocations_in(const Work& work) {
  const size_t before = allocations;
  work();
  return allocations - before;
}

TEST(Memory, ARepeatedShapeAllocatesOnlyItsOutputs) {
  const Module module = alternating(50);
  const std::vector inputs = {random_tensor({1000})};
  const auto run = [&] { module.run(inputs).get(); };
  run();
  run();
  // The list, the output's owner, and its shape, which is copied once on the way out.
  EXPECT_LE(allocations_in(run), 4U);
}

TEST(Memory, LevelsOffOverTenThousandShapes) {
  const Module module = alternating(1, R"({"plan_limit_mb": 1})");
  const std::vector<float> elements(10'000);
  size_t warm = 0;
  for (int64_t size = 1; size <= 10'000; ++size) {
    module.run(std::vector{Tensor::view(DType::Float32, {size}, elements.data()).get()}).get();
    if (size == 1000) warm = mallinfo2().uordblks;
  }
  EXPECT_LT(mallinfo2().uordblks, warm + (size_t{1} << 20U));
}

}  // namespace
}  // namespace tenon::test
