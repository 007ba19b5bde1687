// What `tenon verify` calls refused, and what wrong.
#include <gtest/gtest.h>

#include "onnx/tensor_file.hpp"
#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"
#include "tools/verify.hpp"

namespace tenon::test {
namespace {

/// Of a case that expects its input back.
std::string_view verdict_on(const std::string& op, std::vector<Attribute> attributes = {}) {
  ModelBuilder model;
  model.output(model.node(op, {model.input("x", {-1})}, std::move(attributes)));
  const TempDir folder;
  folder.write("model.onnx", model.bytes());
  for (const char* file : {"test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb"}) {
    folder.write(file, to_tensor_proto(random_tensor({8}), ""));
  }
  const Host host = Host::open({.use = {"portable"}}).get();
  return verdict_name(verify_case(host, folder.path(), {}).get().verdict);
}

TEST(Verdicts, OnlyAnAnswerCanBeWrong) {
  EXPECT_EQ(verdict_on("Identity"), "passed");
  EXPECT_EQ(verdict_on("Neg"), "wrong");
  EXPECT_EQ(verdict_on("Gelu", {string_attribute("approximate", "roughly")}), "refused");
  EXPECT_EQ(verdict_on("Softmax", {int_attribute("axis", 3)}), "refused");
}

TEST(Verdicts, ARandomOutputIsNotComparedButItsTypeIs) {
  EXPECT_EQ(verdict_on("RandomNormalLike"), "refused");
  EXPECT_EQ(verdict_on("RandomNormalLike", {float_attribute("scale", 0)}), "wrong");
  EXPECT_EQ(verdict_on("RandomNormalLike", {int_attribute("dtype", 11)}), "wrong");
}

}  // namespace
}  // namespace tenon::test
