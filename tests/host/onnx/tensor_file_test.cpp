#include "onnx/tensor_file.hpp"

#include "base/text.hpp"
#include "host/onnx/protos.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

std::string npy_file(std::string_view descr, std::string_view shape, const std::string& data,
                     bool fortran = false, char version = 1) {
  const std::string header = formatted("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n",
                                       descr, fortran ? "True" : "False", shape);
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY" + std::string{version, 0} + length + header + data;
}

Result<Tensor> from_npy(const std::string& file) { return parse_npy(shared(file)); }

TEST(TensorFiles, NpyVersionsOneToThreeAreRead) {
  for (const char version : {1, 2, 3}) {
    EXPECT_TRUE(same_answer(
        from_npy(npy_file("'<f4'", "(2,)", raw_bytes<float>({1, 2}), false, version)).get(),
        floats({2}, {1, 2})));
  }
  EXPECT_THAT(failure_of(from_npy(npy_file("'<f4'", "(0,)", "", false, 4))),
              HasSubstr("version 4"));
}

TEST(TensorFiles, FortranOrderAndBigEndianAreConverted) {
  std::string data;
  for (const char element : {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}) data += {1, element};
  const Tensor read = from_npy(npy_file("'>i2'", "(2, 3, 2)", data, true)).get();
  EXPECT_EQ(read.shape(), Shape({2, 3, 2}));
  EXPECT_THAT(elements_of<int16_t>(read),
              ElementsAre(256, 257, 258, 259, 260, 261, 262, 263, 264, 265, 266, 267));
}

TEST(TensorFiles, WhatIsWrittenIsReadBackWhateverTheFileIsCalled) {
  const TempDir dir;
  for (const Tensor& tensor : {floats({}, {7}), floats({0, 3}, {}), flag(true), random_tensor({3}),
                               Tensor::copy<int64_t>({2, 1}, {-1, 1}).get()}) {
    EXPECT_TRUE(
        same_answer(read_tensor_file(dir.write("a.pb", to_npy(tensor).get())).get(), tensor, 0));
    EXPECT_TRUE(same_answer(
        read_tensor_file(dir.write("a.npy", to_tensor_proto(tensor, "t"))).get(), tensor, 0));
  }
}

TEST(TensorFiles, AWrittenNpyHeaderIsWhatNumPyWrites) {
  const std::string file = to_npy(floats({1}, {0})).get();
  EXPECT_EQ(file.size(), 128 + sizeof(float));
  EXPECT_EQ(file.substr(10, 57), "{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }");
  EXPECT_EQ(file[127], '\n');
  EXPECT_THAT(failure_of(to_npy(Tensor::allocate(DType::BFloat16, {1}).get())),
              HasSubstr("NumPy has no bfloat16"));
}

TEST(TensorFiles, ABadNpyFileSaysWhatWasExpected) {
  const std::string whole = npy_file("'<f4'", "(2,)", raw_bytes<float>({1, 2}));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(failure_of(from_npy(whole.substr(0, size))), HasSubstr("truncated")) << size;
  }
  EXPECT_THAT(failure_of(from_npy(npy_file("'<f4'", "(1099511627776,)", ""))),
              HasSubstr("truncated"));
  EXPECT_THAT(failure_of(from_npy(npy_file("'<f4'", "(1099511627776, 1099511627776)", ""))),
              HasSubstr("too many elements"));
  EXPECT_THAT(failure_of(from_npy(npy_file("'<f4'", "(-1,)", ""))), HasSubstr("negative"));
  EXPECT_THAT(failure_of(from_npy(npy_file("'<f4'", "(x,)", ""))),
              HasSubstr("expected a dimension"));
  EXPECT_THAT(failure_of(from_npy(npy_file("'|O'", "(1,)", ""))), HasSubstr("NumPy type \"|O\""));
  EXPECT_THAT(failure_of(from_npy(npy_file("[('a', '<f4')]", "(1,)", ""))),
              HasSubstr("structured"));
}

TEST(TensorFiles, OtherFilesAreNamedWithTheirPath) {
  const TempDir dir;
  const auto failure = [&](std::string_view bytes) {
    return failure_of(read_tensor_file(dir.write("input.npy", bytes)));
  };
  EXPECT_THAT(failure(""),
              HasSubstr("input.npy: expected a tensor (.npy or .pb), but the file is empty"));
  EXPECT_THAT(failure("1.5, 2.5\n"), HasSubstr("a text file"));
  EXPECT_THAT(failure("PK\x03\x04....arr_0.npy"), HasSubstr(".npz archive"));
  EXPECT_THAT(failure(float_tensor("t", {2}, {1, 2}).substr(0, 12)), HasSubstr("truncated"));
}

}  // namespace
}  // namespace tenon::test
