#include <fstream>

#include "host/onnx/protos.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

class ExternalWeights : public ::testing::Test {
 protected:
  static std::string entry(const std::string& key, const std::string& value) {
    return text(TensorField::External, text(EntryField::Key, key) + text(EntryField::Value, value));
  }
  static std::string model_reading(const std::string& location, const std::string& rest = "") {
    return model(node("Neg", {"w"}, {"y"}) + output("y") +
                 initializer(tensor_head("w", {2}) + number(TensorField::Location, 1) +
                             entry("location", location) + rest));
  }
  Result<Program> load(const std::string& location, const std::string& rest = "") const {
    return Program::load(dir_.write("model/m.onnx", model_reading(location, rest)));
  }
  static Floats negated(const Result<Program>& program) {
    return elements_of(run_on_fallback(program, {}).get().at(0));
  }

  TempDir dir_;
  std::string weights_ = raw_bytes<float>({1, 2});
};

TEST_F(ExternalWeights, AreReadFromBesideOrBelowTheModelAtAnyOffset) {
  dir_.write("model/w.bin", weights_);
  dir_.write("model/sub/odd.bin", "abc" + weights_ + "rest");
  EXPECT_THAT(negated(load("w.bin")), ElementsAre(-1, -2));
  EXPECT_THAT(negated(load("./sub/odd.bin", entry("offset", "3") + entry("length", "8"))),
              ElementsAre(-1, -2));
}

TEST_F(ExternalWeights, MayLiePastFourGigabytes) {
  constexpr std::streamoff kOffset = std::streamoff{5} << 30U;
  std::ofstream(dir_.write("model/w.bin", ""), std::ios::binary).seekp(kOffset)
      << weights_;  // a sparse file
  EXPECT_THAT(negated(load("w.bin", entry("offset", std::to_string(kOffset)))),
              ElementsAre(-1, -2));
}

TEST_F(ExternalWeights, AreFoundBehindTheLinksOfAHuggingFaceCache) {
  dir_.write("repo/blobs/aaa", model_reading("model.onnx_data"));
  dir_.write("repo/blobs/bbb", weights_);
  const fs::path snapshot = dir_ / "repo/snapshots/main/onnx";
  fs::create_directories(snapshot);
  fs::create_symlink("../../../blobs/aaa", snapshot / "model.onnx");
  fs::create_symlink("../../../blobs/bbb", snapshot / "model.onnx_data");
  EXPECT_THAT(negated(Program::load(snapshot / "model.onnx")), ElementsAre(-1, -2));

  fs::create_symlink(snapshot / "model.onnx", dir_ / "current.onnx");
  EXPECT_THAT(negated(Program::load(dir_ / "current.onnx")), ElementsAre(-1, -2));
}

TEST_F(ExternalWeights, AreNeverReadFromOutsideTheModelsFolder) {
  const fs::path outside = dir_.write("model-private/w.bin", weights_);
  fs::create_directories(dir_ / "model/sub");
  fs::create_symlink(outside, dir_ / "model/link.bin");
  fs::create_directory_symlink(outside.parent_path(), dir_ / "model/linked");
  for (const std::string& location :
       Strings{outside.native(), "../model-private/w.bin", "sub/../../model-private/w.bin",
               "link.bin", "linked/w.bin"}) {
    EXPECT_THAT(failure_of(load(location)), HasSubstr("outside the model's folder")) << location;
  }
}

TEST_F(ExternalWeights, FaultsNameTheTensorAndTheFile) {
  dir_.write("model/short.bin", "12345");
  dir_.write("model/pointer.bin",
             "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n");
  EXPECT_THAT(failure_of(load("gone.bin")),
              AllOf(HasSubstr("tensor \"w\""), HasSubstr("\"gone.bin\" is missing")));
  EXPECT_THAT(failure_of(load("short.bin")),
              HasSubstr("truncated: expected 8 bytes at offset 0, but it has 5"));
  EXPECT_THAT(failure_of(load("short.bin", entry("offset", "18446744073709551615"))),
              HasSubstr("truncated"));
  EXPECT_THAT(failure_of(load("short.bin", entry("offset", "-4"))),
              HasSubstr("not a count of bytes"));
  EXPECT_THAT(failure_of(load("short.bin", entry("length", "4"))),
              HasSubstr("needs 8 bytes, but its data has 4"));
  EXPECT_THAT(failure_of(load("pointer.bin")), HasSubstr("a Git LFS pointer"));
  EXPECT_THAT(failure_of(load(".")), HasSubstr("it is a folder"));
  EXPECT_THAT(failure_of(program_from(model_reading("w.bin"))), HasSubstr("loaded from a file"));
}

}  // namespace
}  // namespace tenon::test
