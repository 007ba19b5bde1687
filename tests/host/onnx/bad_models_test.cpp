#include "base/text.hpp"
#include "host/onnx/protos.hpp"

namespace tenon::test {
namespace {

using namespace std::string_literals;

TEST(BadModels, ACycleIsSpelledOut) {
  EXPECT_EQ(
      refusal_of(node("Relu", {"c"}, {"a"}) + node("Neg", {"a"}, {"b"}) +
                 node("Abs", {"b"}, {"c"}) + output("c")),
      R"(node "Relu_0" (Relu) is on a cycle, so it can never run: "Relu_0" -> "Neg_1" -> "Abs_2" -> "Relu_0")");
  EXPECT_THAT(refusal_of(node("Relu", {"a"}, {"a"}) + output("a")), HasSubstr("cycle"));
}

TEST(BadModels, ANameThatIsMissingOrDefinedTwiceIsGiven) {
  const std::string x = input("x", {1});
  EXPECT_THAT(refusal_of(node("Add", {"x", "lost"}, {"y"}) + x + output("y")),
              HasSubstr("node \"Add_0\" (Add): its input \"lost\""));
  EXPECT_EQ(refusal_of(x + output("lost")), "output \"lost\" is produced by no node");
  EXPECT_EQ(refusal_of(node("Neg", {"x"}, {"x"}) + x + output("x")),
            "value \"x\" is defined twice");
  EXPECT_EQ(refusal_of(x), "the model has no outputs");
  EXPECT_THAT(refusal_of(x + output("\x1b[2J")), ::testing::Not(HasSubstr("\x1b")));
}

TEST(BadModels, DimensionsThatOverflowOrDisagreeWithTheDataAllocateNothing) {
  constexpr int64_t kHuge = int64_t{1} << 40U;
  const auto with_shape = [](const Shape& shape) {
    return refusal_of(initializer(float_tensor("w", shape, {1, 2})) + output("w"));
  };
  EXPECT_EQ(with_shape({3}), "tensor \"w\": float32 [3] needs 12 bytes, but its data has 8");
  EXPECT_THAT(with_shape({1}), HasSubstr("needs 4 bytes"));
  EXPECT_THAT(with_shape({kHuge}), HasSubstr("but its data has 8"));
  EXPECT_THAT(with_shape({kHuge, kHuge}), HasSubstr("too many elements"));
  EXPECT_THAT(with_shape({-2, -1}), HasSubstr("negative dimension"));
  EXPECT_THAT(with_shape(Shape(33, 1)), HasSubstr("the limit is 32"));
  EXPECT_THAT(refusal_of(initializer(tensor_head("w", {kHuge}, DType::Int64) +
                                     number(TensorField::Int64s, 1)) +
                         output("w")),
              HasSubstr("but its data has 8"));
  EXPECT_THAT(refusal_of(input("x", {kHuge, -1, kHuge}) + output("x")),
              AllOf(HasSubstr("input \"x\""), HasSubstr("too many elements")));
}

TEST(BadModels, AnIndexOutOfRangeFailsTheRun) {
  const std::string file =
      model(node("Gather", {"w", "i"}, {"y"}) + initializer(float_tensor("w", {2}, {1, 2})) +
            input("i", {}, DType::Int64) + output("y"));
  EXPECT_THAT(
      failure_of(run_on_fallback(program_from(file), {Tensor::copy<int64_t>({}, {77}).get()})),
      AllOf(HasSubstr("Gather_0"), HasSubstr("77")));
}

TEST(BadModels, ATruncatedModelIsCalledSoWhereverItIsCut) {
  const std::string file =
      model(node("Add", {"x", "w"}, {"y"}) + initializer(float_tensor("w", {50}, Floats(50))) +
            input("x", {50}) + output("y"));
  ASSERT_OK(imported(file));
  for (size_t size = 0; size < file.size(); ++size) {
    const Result<Model> cut = imported(file.substr(0, size));
    ASSERT_THAT(failure_of(cut), HasSubstr("truncated")) << size;
    EXPECT_EQ(cut.error().code, ErrorCode::InvalidModel);
  }
}

TEST(BadModels, AFieldOfTheWrongWireTypeIsDamage) {
  EXPECT_THAT(refusal_of(number(GraphField::Node, 5)), HasSubstr("damaged"));
  EXPECT_THAT(refusal_of(initializer(text(TensorField::Element, "x"))), HasSubstr("damaged"));
}

TEST(BadModels, OtherFilesAreNamedForWhatTheyAre) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 90405214\n",
       "a Git LFS pointer"},
      {"\n\n<!DOCTYPE html>\n<html lang=\"en\">", "an HTML page"},
      {"PK\x03\x04\0\0\x08\x08\0\0archive/data.pkl"s, "a PyTorch checkpoint"},
      {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8", "a PyTorch checkpoint"},
      {"\x40\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\"}}"s, "a safetensors file"},
      {"\x08\x01\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\"}}"s, "a safetensors file"},
      {"\x1c\0\0\0TFL3\x14\0\x20\0"s, "a TFLite model"},
      {"\x93NUMPY\x01\0"s, "a NumPy array"},
      {"{\"error\": \"not found\"}", "a JSON file"},
      {"\xde\xad\xbe\xef\x01\x02", "in another format"},
  };
  for (const auto& [bytes, kind] : files) {
    EXPECT_THAT(failure_of(imported(bytes)),
                HasSubstr("expected an ONNX model, but the file is " + kind));
  }
}

TEST(BadModels, EveryUnsupportedTypeAndItsOperatorsAreNamedInOneMessage) {
  const Result<Model> refused = imported(
      model(typed_input("nested", text(TypeField::Sequence, text(HolderTypeField::Element,
                                                                 text(TypeField::Sequence, "")))) +
            typed_input("thin", text(TypeField::Sparse, "")) +
            input("waves", {1}, static_cast<DType>(14)) + input("x", {1}) +
            node("SequenceLength", {"nested"}, {"a"}) + node("Identity", {"thin"}, {"b"}) +
            node("Equal", {"waves", "waves"}, {"c"}) + node("Mystery", {"x"}, {"e"}) +
            node("Relu", {"x"}, {"y"}) + output("y")));
  ASSERT_EQ(
      failure_of(refused),
      "unsupported types: complex64 (value \"waves\"), sequence of sequences (value \"nested\"), "
      "sparse tensor (value \"thin\"); "
      "unsupported operators: Equal, Identity, SequenceLength; "
      "operators that need a backend of their own: Mystery");
  EXPECT_EQ(refused.error().code, ErrorCode::Unsupported);
}

TEST(BadModels, ManyNodesOfOneUnsupportedOperatorDoNotHideAnother) {
  std::string graph = input("v0", {2}) + output("v31");
  for (int i = 0; i <= 30; ++i) {
    graph += node(i < 30 ? "Common" : "Rare", {"v" + std::to_string(i)},
                  {"v" + std::to_string(i + 1)}, text(NodeField::Domain, "acme"));
  }
  EXPECT_THAT(failure_of(run_on_fallback(program_from(model(graph)), {floats({2}, {1, 2})})),
              AllOf(HasSubstr("(acme::Common)"), HasSubstr("(acme::Rare) and 10 more")));
}

TEST(BadModels, OperatorsThatAreUnsupportedForDifferentReasonsAreNamedTogether) {
  const std::string microsoft = text(NodeField::Domain, "com.microsoft");
  const std::string heads = attribute("num_heads", number(AttributeField::Int, 1));
  const std::string graph =
      node("Foo", {"x"}, {"a"}, text(NodeField::Domain, "acme")) +
      node("Attention", {"a", "x"}, {"c"},
           microsoft + heads + attribute("do_rotary", number(AttributeField::Int, 1))) +
      node("MultiHeadAttention", {"c"}, {"y"}, microsoft + heads) + input("x", {2}) + output("y");
  const auto names_all =
      AllOf(HasSubstr("acme::Foo"), HasSubstr("do_rotary"), HasSubstr("packed inputs"));
  EXPECT_THAT(failure_of(run_on_fallback(program_from(model(graph)), {})), names_all);
  const std::string novel = attribute("novel", number(AttributeField::Int, 1));
  EXPECT_THAT(refusal_of(node("Relu", {"x"}, {"d"}, novel) + graph),
              AllOf(names_all, HasSubstr("Relu (attribute \"novel\" is not supported")));
}

TEST(LargeModels, AChainOfAHundredThousandNodesInReverseOrderIsSorted) {
  constexpr int kLength = 100'000;
  std::string graph = input("v0", {1}) + output(formatted("v{}", kLength));
  for (int i = kLength; i > 0; --i)
    graph += node("Neg", {formatted("v{}", i - 1)}, {formatted("v{}", i)});
  const Result<Model> read = imported(model(graph));
  ASSERT_OK(read);
  ValueId last = read->graph.inputs[0];
  for (const Node& each : read->graph.nodes)
    ASSERT_EQ(each.inputs[0], std::exchange(last, each.outputs[0]));
  EXPECT_EQ(last, read->graph.outputs[0]);
}

}  // namespace
}  // namespace tenon::test
