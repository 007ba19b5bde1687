// Model-local functions.
#include "base/text.hpp"
#include "host/onnx/protos.hpp"

namespace tenon::test {
namespace {

std::string function(const std::string& name, const Strings& inputs, const Strings& outputs,
                     const Strings& nodes, const std::string& rest = "") {
  return text(ModelField::Function,
              text(FunctionField::Name, name) + text(FunctionField::Domain, "local") +
                  texts(FunctionField::Input, inputs) + texts(FunctionField::Output, outputs) +
                  texts(FunctionField::Node, nodes) + rest);
}

std::string call(const std::string& name, const Strings& inputs, const Strings& outputs,
                 const std::string& rest = "") {
  return node_proto(name, inputs, outputs, text(NodeField::Domain, "local") + rest);
}

std::string model_calling(const Strings& nodes, const Shape& shape = {2}) {
  return model(texts(GraphField::Node, nodes) + input("x", shape) + output("y"));
}

std::string real_value(float value) {
  std::string field;
  protozero::pbf_writer(field).add_float(AttributeField::Float, value);
  return field;
}

TEST(Functions, AnAttributeComesFromTheCallThenTheDefaultThenTheOperator) {
  const Strings leaky = {node_proto("LeakyRelu", {"a"}, {"b"},
                                    attribute("alpha", text(AttributeField::Reference, "slope")))};
  const std::string functions =
      function("Plain", {"a"}, {"b"}, leaky) +
      function("Defaulted", {"a"}, {"b"}, leaky,
               text(FunctionField::DefaultAttribute,
                    text(AttributeField::Name, "slope") + real_value(0.5F))) +
      function("Outer", {"a"}, {"b"},
               {call("Defaulted", {"a"}, {"b"},
                     attribute("slope", text(AttributeField::Reference, "passed")))});
  const auto slope = [&](const std::string& name, const std::string& attributes) {
    return -answer_of(model_calling({call(name, {"x"}, {"y"}, attributes)}, {1}) + functions,
                      {floats({1}, {-1})})
                .at(0);
  };
  EXPECT_EQ(slope("Plain", ""), 0.01F);
  EXPECT_EQ(slope("Defaulted", ""), 0.5F);
  EXPECT_EQ(slope("Defaulted", attribute("slope", real_value(3))), 3);
  EXPECT_EQ(slope("Outer", attribute("passed", real_value(4))), 4);
  EXPECT_EQ(slope("Outer", ""), 0.5F);
}

TEST(Functions, EachCallHasItsOwnValuesAndItsNodesCountAsTheCall) {
  const std::string file =
      model_calling({call("Cube", {"x"}, {"t"}), call("Cube", {"t"}, {"y"})}) +
      function("Cube", {"x"}, {"y"},
               {node_proto("Mul", {"t", "x"}, {"y"}), node_proto("Mul", {"x", "x"}, {"t"})});
  EXPECT_THAT(answer_of(file, {floats({2}, {2, -1})}), ElementsAre(512, -1));
  const Model read = imported(file).get();
  ASSERT_EQ(read.source_nodes.size(), 2U);
  EXPECT_EQ(read.graph.nodes.back().name, "Cube_1/Mul_0");
  EXPECT_THAT(read.graph.nodes.back().origins, ElementsAre(1));
}

TEST(Functions, InputsMayBeOmittedAndOutputsMayRepeatOrBeInputs) {
  const std::string file =
      model_calling({call("F", {"x"}, {"same", "", "first", "second"}),
                     node_proto("Sum", {"same", "first", "second"}, {"y"})}) +
      function("F", {"a", "low"}, {"a", "b", "b", "b"},
               {node_proto("Clip", {"a", "low"}, {"c"}), node_proto("Add", {"c", "c"}, {"b"})});
  EXPECT_THAT(answer_of(file, {floats({2}, {1, -2})}), ElementsAre(5, -10));
}

TEST(Functions, OverloadsAreToldApartAndKeepTheirOwnOpset) {
  const Strings softmax = {node_proto("Softmax", {"a"}, {"b"})};
  const std::string functions =
      function("F", {"a"}, {"b"}, softmax) +
      function("F", {"a"}, {"b"}, softmax,
               text(FunctionField::Overload, "old") +
                   text(FunctionField::Opset, number(OpsetField::Version, 11)));
  const auto first = [&](const std::string& overload) {
    return answer_of(model_calling({call("F", {"x"}, {"y"}, text(NodeField::Overload, overload))},
                                   {1, 2, 2}) +
                         functions,
                     {floats({1, 2, 2}, {0, 0, 0, 0})})
        .at(0);
  };
  EXPECT_EQ(first(""), 0.5F);
  EXPECT_EQ(first("old"), 0.25F);
}

TEST(Functions, RecursionIsRefused) {
  const std::string file = model_calling({call("A", {"x"}, {"y"})}) +
                           function("A", {"a"}, {"b"}, {call("B", {"a"}, {"b"})}) +
                           function("B", {"a"}, {"b"}, {call("A", {"a"}, {"b"})});
  EXPECT_EQ(failure_of(imported(file)), "function \"A\" calls itself");
}

TEST(Functions, AMissingOutputIsNamed) {
  EXPECT_THAT(failure_of(imported(model_calling({call("F", {"x"}, {"y"})}) +
                                  function("F", {"a"}, {"b"}, {}))),
              HasSubstr("does not produce output \"b\""));
}

TEST(Functions, CallsThatDoubleAtEachLevelStopAtTheLimit) {
  std::string file = model_calling({call("F30", {"x"}, {"y"})}) +
                     function("F0", {"a"}, {"b"}, {node_proto("Neg", {"a"}, {"b"})});
  for (int level = 1; level <= 30; ++level) {
    const std::string inner = formatted("F{}", level - 1);
    file += function(formatted("F{}", level), {"a"}, {"b"},
                     {call(inner, {"a"}, {"t"}), call(inner, {"t"}, {"b"})});
  }
  EXPECT_THAT(failure_of(imported(file)), HasSubstr("limit of 128 MiB"));
}

}  // namespace
}  // namespace tenon::test
