// Files as exporters write them.
#include "host/onnx/protos.hpp"
#include "onnx/export.hpp"

namespace tenon::test {
namespace {

ConstantPtr weight_read_from(const std::string& tensor) {
  const Graph graph = imported(model(initializer(tensor) + output("w"))).get().graph;
  return graph.value(graph.outputs[0]).constant;
}

TEST(Exporters, AnInitializerListedAsAnInputIsAWeight) {
  const std::string file =
      model(node("Add", {"x", "w"}, {"y"}) + initializer(float_tensor("w", {2}, {10, 20})) +
            input("w", {2}) + input("x", {2}) + output("y"));
  EXPECT_THAT(answer_of(file, {floats({2}, {1, 2})}), ElementsAre(11, 22));
}

TEST(Exporters, NodesMayComeInAnyOrder) {
  const std::string three =
      attribute("value", text(AttributeField::Tensor, float_tensor("", {}, {3})));
  const std::string file = model(
      node("Mul", {"b", "three"}, {"y"}) + node("Neg", {"a"}, {"b"}) + node("Relu", {"x"}, {"a"}) +
      node("Constant", {}, {"three"}, three) + input("x", {2}) + output("y"));
  EXPECT_THAT(answer_of(file, {floats({2}, {-1, 2})}), ElementsAre(0, -6));
}

TEST(Exporters, UnnamedNodesAreNamedForTheirPlaceAndAvoidNamesInUse) {
  const Model read = imported(model(node("Relu", {"x"}, {"a"}) + node("Relu", {"a"}, {"b"}) +
                                    node("Neg", {"b"}, {"y"}, text(NodeField::Name, "Relu_1")) +
                                    input("x", {2}) + output("y")))
                         .get();
  Strings names;
  for (const Node& each : read.graph.nodes) {
    names.push_back(each.name);
    EXPECT_EQ(read.source_nodes.at(each.origins.at(0)).name, each.name);
  }
  EXPECT_THAT(names, ElementsAre("Relu_0", "Relu_1_", "Relu_1"));
}

TEST(Exporters, AnOptionalInputMayBeOmittedOrUnnamedOrEmpty) {
  const std::string rest = initializer(float_tensor("none", {0}, {})) +
                           initializer(float_tensor("top", {}, {1})) + input("x", {2}) +
                           output("y");
  const auto clipped = [&](const Strings& inputs) {
    return answer_of(model(node("Clip", inputs, {"y"}) + rest), {floats({2}, {-5, 5})});
  };
  EXPECT_THAT(clipped({"x"}), ElementsAre(-5, 5));
  EXPECT_THAT(clipped({"x", "", ""}), ElementsAre(-5, 5));
  EXPECT_THAT(clipped({"x", "", "top"}), ElementsAre(-5, 1));
  EXPECT_THAT(clipped({"x", "none", "top"}), ElementsAre(-5, 1));
}

TEST(Exporters, AnEmptyListStandsForAnOmittedInputOfAnyOperator) {
  const std::string rest = initializer(float_tensor("none", {0}, {})) +
                           initializer(tensor_head("no_byte", {0}, DType::Int8)) +
                           initializer(float_tensor("one", {}, {1})) + input("x", {1, 1, 1, 2}) +
                           output("y");
  const auto answer = [&](const std::string& nodes) {
    return answer_of(model(nodes + rest), {floats({1, 1, 1, 2}, {-20, 20})});
  };
  EXPECT_THAT(answer(node("Attention", {"x", "x", "x", "none"}, {"y"})), ElementsAre(-20, 20));
  EXPECT_THAT(
      answer(node("FastGelu", {"x", "none"}, {"y"}, text(NodeField::Domain, "com.microsoft"))),
      ElementsAre(0, 20));
  // The zero point still gives the type: as uint8, -20 would be 0.
  EXPECT_THAT(answer(node("QuantizeLinear", {"x", "one", "no_byte"}, {"q"}) +
                     node("DequantizeLinear", {"q", "one"}, {"y"})),
              ElementsAre(-20, 20));
}

TEST(Exporters, AnEmptyBatchIsNotAnOmittedInput) {
  const std::string file =
      model(node("Attention", {"x", "x", "x", "", "past", "past"}, {"y", "keys"}) +
            initializer(float_tensor("past", {0, 1, 3, 4}, {})) + input("x", {0, 1, 2, 4}) +
            output("keys"));
  EXPECT_EQ(run_on_fallback(program_from(file), {floats({0, 1, 2, 4}, {})}).get().at(0).shape(),
            (Shape{0, 1, 5, 4}));
}

TEST(Exporters, AnOptionalOutputThatNothingReadsIsNotAskedFor) {
  const std::string graph =
      node("SkipLayerNormalization", {"x", "x", "gamma"}, {"y", "mean", "inverse"},
           text(NodeField::Domain, "com.microsoft")) +
      initializer(float_tensor("gamma", {2}, {3, 3})) + input("x", {1, 2}) + output("y");
  EXPECT_THAT(answer_of(model(graph), {floats({1, 2}, {1, 2})}), ElementsAre(-3, 3));
  EXPECT_THAT(failure_of(run_on_fallback(program_from(model(graph + output("mean"))), {})),
              HasSubstr("no parts with statistics as outputs"));
}

TEST(Exporters, PyTorchAlignsCornersByTheWholeLength) {
  const std::string file =
      model(node("Resize", {"x", "", "scales"}, {"y"},
                 attribute("mode", text(AttributeField::String, "linear")) +
                     attribute("coordinate_transformation_mode",
                               text(AttributeField::String, "align_corners"))) +
            initializer(float_tensor("scales", {2}, {1, 0.6F})) + input("x", {1, 4}) + output("y"));
  const std::vector<Tensor> x = {floats({1, 4}, {1, 2, 3, 4})};
  EXPECT_THAT(answer_of(file + text(ModelField::Producer, "pytorch"), x), ElementsAre(1, 4));
  EXPECT_THAT(failure_of(run_on_fallback(program_from(file), x)), HasSubstr("fractional_corners"));
}

TEST(Exporters, RawDataIsBorrowedWhereItIsAlignedAndCopiedWhereItIsNot) {
  int borrowed = 0;
  for (size_t shift = 0; shift < sizeof(float); ++shift) {
    const SharedBytes file =
        shared(text(ModelField::Producer, std::string(shift, 'p')) +
               model(initializer(float_tensor("w", {3}, {1, 2, 3})) + output("w")));
    const Graph graph = import_onnx(file, {}).get().graph;
    const Constant& weight = *graph.value(graph.outputs[0]).constant;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(weight.bytes.data()) % sizeof(float), 0U);
    EXPECT_THAT(elements_of(weight.tensor()), ElementsAre(1, 2, 3));
    borrowed += weight.bytes.owner == file.owner ? 1 : 0;
  }
  EXPECT_EQ(borrowed, 1);
}

TEST(Exporters, TypedDataFieldsHoldEachElementType) {
  const auto expect = [](DType dtype, int64_t count, const std::string& data,
                         const std::string& bytes) {
    EXPECT_EQ(weight_read_from(tensor_head("w", {count}, dtype) + data)->bytes.text(), bytes)
        << dtype_name(dtype);
  };
  const auto int32s = [](int64_t a, int64_t b) {
    return number(TensorField::Int32s, a) + number(TensorField::Int32s, b);
  };
  std::string in_pieces = text(TensorField::Floats, raw_bytes<float>({1, 2}));
  expect(DType::Float32, 2, in_pieces, raw_bytes<float>({1, 2}));
  protozero::pbf_writer(in_pieces).add_float(TensorField::Floats, 3);
  expect(DType::Float32, 3, in_pieces, raw_bytes<float>({1, 2, 3}));
  expect(DType::Float64, 1, text(TensorField::Doubles, raw_bytes<double>({0.1})),
         raw_bytes<double>({0.1}));
  expect(DType::Int64, 2, number(TensorField::Int64s, -7) + text(TensorField::Int64s, "\x05"),
         raw_bytes<int64_t>({-7, 5}));
  expect(DType::UInt32, 1, number(TensorField::UInt64s, 4000000000),
         raw_bytes<uint32_t>({4000000000}));
  expect(DType::Int8, 2, int32s(-128, 127), raw_bytes<int8_t>({-128, 127}));
  expect(DType::Float16, 2, int32s(0x3c00, 0xc000), raw_bytes<uint16_t>({0x3c00, 0xc000}));
  expect(DType::UInt4, 3, int32s(0x21, 0x03), "\x21\x03");
  expect(DType::Bool, 2, int32s(0, 7), raw_bytes<uint8_t>({0, 1}));
}

TEST(Exporters, ConstantNodesOfEveryFormBecomeValues) {
  std::string halves;
  protozero::pbf_writer(halves).add_float(AttributeField::Float, 0.5F);
  const Graph graph =
      imported(model(node("Constant", {}, {"a"}, attribute("value_float", halves)) +
                     node("Constant", {}, {"b"},
                          attribute("value_ints", text(AttributeField::Ints, "\x01\x02"))) +
                     output("a") + output("b")))
          .get()
          .graph;
  EXPECT_TRUE(graph.nodes.empty());
  EXPECT_TRUE(same_answer(graph.value(graph.outputs[0]).constant->tensor(), floats({}, {0.5})));
  EXPECT_THAT(elements_of<int64_t>(graph.value(graph.outputs[1]).constant->tensor()),
              ElementsAre(1, 2));
}

std::string sparse_model(const Shape& index_shape, const std::vector<int64_t>& indices,
                         int64_t rows = 2) {
  return model(text(GraphField::SparseInitializer,
                    text(SparseField::Values, float_tensor("w", {2}, {5, 6})) +
                        text(SparseField::Indices, tensor_head("", index_shape, DType::Int64) +
                                                       text(TensorField::Raw, raw_bytes(indices))) +
                        number(SparseField::Dims, rows) + number(SparseField::Dims, 3)) +
               output("w"));
}

TEST(Exporters, SparseInitializersAreMadeDense) {
  EXPECT_THAT(answer_of(sparse_model({2}, {1, 5})), ElementsAre(0, 5, 0, 0, 0, 6));
  EXPECT_THAT(answer_of(sparse_model({2, 2}, {0, 2, 1, 0})), ElementsAre(0, 0, 5, 6, 0, 0));
  EXPECT_THAT(failure_of(imported(sparse_model({2}, {1, 6}))),
              HasSubstr("index 6 is outside its shape [2, 3]"));
  EXPECT_THAT(failure_of(imported(sparse_model({2}, {1, 5}, int64_t{1} << 40U))),
              HasSubstr("limit of 1024 MiB"));
}

TEST(Exporters, ANewerIrOrOpsetEarnsAWarningAndRuns) {
  const std::string graph = node("Relu", {"x"}, {"y"}) + input("x", {1}) + output("y");
  EXPECT_THAT(imported(model(graph))->warnings, ElementsAre());
  EXPECT_THAT(imported(model(graph, 99, 77))->warnings,
              ElementsAre(HasSubstr("IR version 77"), HasSubstr("opset 99")));
  EXPECT_THAT(answer_of(model(graph, 99, 77), {floats({1}, {-1})}), ElementsAre(0));
}

TEST(Exporters, ANegativeDeclaredDimensionIsDynamic) {
  const std::string file = model(node("Neg", {"x"}, {"y"}) + input("x", {-1}) + output("y"));
  EXPECT_THAT(answer_of(file, {floats({3}, {1, 2, 3})}), ElementsAre(-1, -2, -3));
}

std::string branches(const std::string& then_graph, const std::string& else_graph) {
  return attribute("then_branch", text(AttributeField::Graph, then_graph)) +
         attribute("else_branch", text(AttributeField::Graph, else_graph));
}

// The inner branches read values from two levels up, one of which is made later in the file.
std::string nested_ifs() {
  const std::string inner =
      node("If", {"q"}, {"inner"},
           branches(node("Add", {"late", "w"}, {"s"}) + output("s"), output("x"))) +
      output("inner");
  return model(node("If", {"p"}, {"y"}, branches(inner, output("w"))) +
               node("Neg", {"x"}, {"late"}) + initializer(float_tensor("w", {1}, {100})) +
               input("p", {}, DType::Bool) + input("q", {}, DType::Bool) + input("x", {1}) +
               output("y"));
}

TEST(Bodies, ReadTheGraphsAroundThemAlsoAfterExport) {
  for (const std::string& file : {nested_ifs(), export_onnx(imported(nested_ifs())->graph)}) {
    EXPECT_THAT(answer_of(file, {flag(true), flag(true), floats({1}, {1})}), ElementsAre(99));
    EXPECT_THAT(answer_of(file, {flag(true), flag(false), floats({1}, {1})}), ElementsAre(1));
    EXPECT_THAT(answer_of(file, {flag(false), flag(true), floats({1}, {1})}), ElementsAre(100));
  }
}

TEST(Bodies, MayBeNestedToTheLimitAndNoFurther) {
  const auto nested = [](int levels) {
    std::string graph = output("x");
    for (int level = 0; level < levels; ++level)
      graph = node("If", {"p"}, {"y"}, branches(graph, output("x"))) + output("y");
    return model(graph + input("p", {}, DType::Bool) + input("x", {1}));
  };
  EXPECT_THAT(answer_of(nested(32), {flag(true), floats({1}, {4})}), ElementsAre(4));
  EXPECT_THAT(failure_of(imported(nested(33))), HasSubstr("limit of 32 levels"));
  EXPECT_THAT(failure_of(imported(nested(3000))), HasSubstr("limit of 32 levels"));
}

}  // namespace
}  // namespace tenon::test
