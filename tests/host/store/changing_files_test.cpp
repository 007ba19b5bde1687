#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "host/onnx/protos.hpp"
#include "platform/file_snapshot.hpp"
#include "programs.hpp"
#include "runtime/program_state.hpp"
#include "runtime/state.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

// In floats: a file that is kept on the heap, one that is copied to disk, and one that is leased.
constexpr int64_t kTinyTable = 2048;
constexpr int64_t kCopiedTable = 512 << 10;
constexpr int64_t kLeasedTable = (FileSnapshot::kLargestCopied / sizeof(float)) + 1024;

/// The model looks up a table whose entries all have one value, so it reads its file in each run.
class ChangingFiles : public Programs,
                      public ::testing::WithParamInterface<std::tuple<std::string, int64_t>> {
 protected:
  /// Returns the file that holds the table. The model is `name` + `extension`.
  fs::path write_model(const std::string& name, float value) {
    std::string table = raw_bytes(Floats{value});
    while (table.size() < size * sizeof(float)) table += table;
    table.resize(size * sizeof(float));
    const std::string graph =
        node("Gather", {"table", "at"}, {"y"}) + input("at", {2}, DType::Int64) + output("y");
    std::string tensor = tensor_head("table", {size});
    if (kind == "external") {
      tensor += number(TensorField::Location, 1) +
                text(TensorField::External,
                     text(EntryField::Key, "location") + text(EntryField::Value, name + ".bin"));
      dir.write(name + extension, model(graph + initializer(tensor)));
      return dir.write(name + ".bin", table);
    }
    // A table that is not aligned in its file would be copied.
    const auto padded = [&](size_t padding) {
      return model(node("Identity", {"at"}, {"unused" + std::string(padding, 'x')}) + graph +
                   initializer(tensor + text(TensorField::Raw, table)));
    };
    const std::string bytes = padded(4 - (padded(0).find(table.substr(0, 64)) % 4));
    if (kind == "onnx") return dir.write(name + extension, bytes);
    compile(host, {{program_from(bytes).get()}}, dir / (name + extension)).get();
    return dir / (name + extension);
  }

  Module load() const { return Module::load(host, dir / ("live" + extension)).get(); }

  Floats answer(const Module& module) const {
    return elements_of(
        module.run(std::vector{Tensor::copy<int64_t>({2}, {0, size - 1}).get()}).get()[0]);
  }

  static void copy_over(const fs::path& from, const fs::path& to) {
    ASSERT_EQ(run_program({"cp", from, to}).status, 0);
  }

  static const void* table_of(const Module& module) {
    for (const Value& value : Access::state(module.program())->methods[0].model.graph.values) {
      if (value.constant && value.constant->bytes.size() > kSmallConstantBytes)
        return value.constant->bytes.data();
    }
    throw std::logic_error("the model has no table");
  }

  const std::string kind = std::get<0>(GetParam());
  const int64_t size = std::get<1>(GetParam());
  const std::string extension = kind == "tenon" ? ".tenon" : ".onnx";
  const Host host = open("portable");
  const fs::path live = write_model("live", 1.1F);
  const Floats first = {1.1F, 1.1F};
};

TEST_P(ChangingFiles, LeaveRunsInFlightAsTheyWereAndReachTheNextLoad) {
  const Module module = load();
  {
    const std::jthread runner([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_EQ(answer(module), first);
    });
    copy_over(write_model("next", 2.2F), live);
  }
  const Module next = load();
  fs::resize_file(live, 0);
  EXPECT_EQ(answer(module), first);
  EXPECT_THAT(answer(next), ElementsAre(2.2F, 2.2F));
  fs::remove(live);
  ASSERT_OK(module.reload());
  EXPECT_EQ(answer(module), first);
}

TEST_P(ChangingFiles, MayBeOpenForWritingDuringTheLoad) {
  const FileDescriptor writer(::open(live.c_str(), O_WRONLY | O_CLOEXEC));
  const Module module = load();
  ASSERT_EQ(ftruncate(writer.get(), 0), 0);
  EXPECT_EQ(answer(module), first);
}

TEST_P(ChangingFiles, LeaveAForkedChildAsItWas) {
  const Module module = load();
  const pid_t child = fork();
  if (child == 0) {
    fs::resize_file(live, 0);
    _exit(answer(module) == first ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(answer(module), first);
}

TEST_P(ChangingFiles, AreSharedOnlyWhileTheirBytesAreTheSame) {
  const Module module = load();
  EXPECT_EQ(table_of(load()), table_of(module));
  // One byte in the middle of the table, with the size and the time of the file as they were.
  const auto time = fs::last_write_time(live);
  std::fstream(live, std::ios::in | std::ios::out)
      .seekp(static_cast<std::streamoff>(fs::file_size(live) * 9 / 16))
      .put('x');
  fs::last_write_time(live, time);
  const auto changed = Module::load(host, dir / ("live" + extension));
  if (kind == "tenon") {
    EXPECT_THAT(failure_of(changed), HasSubstr("checksum"));
  } else {
    EXPECT_NE(table_of(changed.get()), table_of(module));
    EXPECT_EQ(table_of(load()), table_of(changed.get()));
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, ChangingFiles,
                         ::testing::Combine(::testing::Values("onnx", "external", "tenon"),
                                            ::testing::Values(kTinyTable, kCopiedTable,
                                                              kLeasedTable)),
                         [](const auto& test) {
                           return std::get<0>(test.param) + std::to_string(std::get<1>(test.param));
                         });

}  // namespace
}  // namespace tenon::test
