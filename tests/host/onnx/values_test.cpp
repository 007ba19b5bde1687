// Strings, containers, metadata and initializers, through the C++ API.
#include "base/values.hpp"

#include <tenon/tenon.hpp>
#include <thread>

#include "base/answers.hpp"
#include "onnx/tensor_file.hpp"
#include "protos.hpp"
#include "store/container.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

Strings texts_of(const Tensor& tensor) {
  Strings all;
  for (const StringElement& each : tensor.elements<StringElement>()) all.emplace_back(each.view());
  return all;
}

Floats firsts_of(const Tensor& sequence) {
  Floats firsts;
  for (const Tensor& item : sequence.items()) firsts.push_back(item.elements<float>()[0]);
  return firsts;
}

std::string tensor_type(DType dtype) {
  return text(TypeField::Tensor, number(TensorTypeField::Element, static_cast<int64_t>(dtype)));
}
std::string holding(uint32_t kind, const std::string& type) {
  return text(kind, text(HolderTypeField::Element, type));
}
const std::string kFloatList = holding(TypeField::Sequence, tensor_type(DType::Float32));

Method method_of(const std::string& file) {
  return program_from(file).get().load_method(fallback_host()).get();
}

TEST(Values, ATensorOfStringsOutlivesItsSource) {
  const Tensor words =
      Tensor::strings({3}, Strings{Strings::value_type(40, 'x'), "", {"a\0b", 3}}).get();
  EXPECT_THAT(texts_of(words), ElementsAre(std::string(40, 'x'), "", std::string("a\0b", 3)));
  EXPECT_THAT(failure_of(Tensor::strings({3}, {"a", "b"})), HasSubstr("were given"));
}

TEST(Values, AContainerRefusesWhatItCannotHold) {
  const Tensor numbers = floats({1}, {1});
  EXPECT_EQ(failure_of(Tensor::sequence({numbers, flag(true)})),
            "item 1 is bool, but the sequence holds float32");
  EXPECT_THAT(failure_of(Tensor::sequence({Tensor::none()})),
              HasSubstr("expected a tensor or a map"));
  EXPECT_THAT(failure_of(Tensor::map(numbers, numbers)), HasSubstr("expected int64 or string"));
  EXPECT_THAT(failure_of(Tensor::allocate(DType::Sequence, {})), HasSubstr("no element type"));
}

TEST(Values, AppendingMovesItemsOnlyWhenTheirRoomDoubles) {
  Tensor list = Tensor::sequence({}).get();
  size_t moved = 0;
  constexpr size_t kLength = 4096;
  for (size_t i = 0; i < kLength; ++i) {
    const Tensor longer = Sequences::inserted(list, i, floats({}, {static_cast<float>(i)}));
    if (longer.items().data() != list.items().data()) moved += i;
    list = longer;
  }
  EXPECT_LT(moved, 2 * kLength);
  EXPECT_EQ(firsts_of(list).back(), kLength - 1);
}

TEST(Values, ThreadsThatAppendToOneSequenceEachGetTheirOwn) {
  const Tensor start = Sequences::inserted(Tensor::sequence({}).get(), 0, floats({}, {9}));
  std::vector<Tensor> grown(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(grown.size());
    for (size_t i = 0; i < grown.size(); ++i) {
      threads.emplace_back([&, i] {
        grown[i] = Sequences::inserted(start, 1, floats({}, {static_cast<float>(i)}));
      });
    }
  }
  EXPECT_THAT(firsts_of(start), ElementsAre(9));
  for (size_t i = 0; i < grown.size(); ++i) EXPECT_THAT(firsts_of(grown[i]), ElementsAre(9, i));
}

TEST(Values, AnOutputSequenceSharesNoMemoryWithAnInput) {
  const Method method =
      method_of(model(node("SequenceConstruct", {"x"}, {"y"}) + input("x", {1}) + output("y")));
  Tensor x = floats({1}, {5});
  const Tensor y = method.run(std::vector{x}).get().at(0);
  x.elements<float>()[0] = 6;
  EXPECT_THAT(firsts_of(y), ElementsAre(5));
}

TEST(Values, OutputsOfStringsReplaceTheirBuffersAndKeepTheirCharacters) {
  const Method method = method_of(model(node("StringConcat", {"x", "x"}, {"y"}) +
                                        input("x", {1}, DType::String) + output("y")));
  std::vector<Tensor> outputs(1);
  ASSERT_OK(method.run(std::vector{Tensor::strings({1}, {"ab"}).get()}, outputs));
  const Tensor first = outputs[0];
  ASSERT_OK(method.run(std::vector{Tensor::strings({1}, {"cd"}).get()}, outputs));
  EXPECT_THAT(texts_of(first), ElementsAre("abab"));
  EXPECT_THAT(texts_of(outputs[0]), ElementsAre("cdcd"));
}

TEST(Values, InputsAreCheckedAgainstWhatTheirContainersDeclare) {
  const Method method = method_of(
      model(typed_input("list", kFloatList) +
            typed_input("maybe", holding(TypeField::Optional, kFloatList)) +
            node("SequenceLength", {"list"}, {"n"}) +
            node("OptionalHasElement", {"maybe"}, {"has"}) + output("n") + output("has")));
  EXPECT_EQ(method.meta().content_of("maybe"),
            (ContentType{DType::Float32, DType::Undefined, true}));
  const Tensor list = Tensor::sequence({floats({1}, {1}), floats({2}, {1, 2})}).get();
  const std::vector<Tensor> outputs = method.run(NamedTensors{{"list", list}}).get();
  EXPECT_THAT(elements_of<int64_t>(outputs[0]), ElementsAre(2));
  EXPECT_THAT(elements_of<bool>(outputs[1]), ElementsAre(false));
  EXPECT_THAT(elements_of<bool>(method.run(std::vector{list, list}).get()[1]), ElementsAre(true));
  EXPECT_THAT(failure_of(method.run(std::vector{Tensor::none(), list})),
              HasSubstr("input \"list\" has type none; expected sequence of float32"));
  EXPECT_THAT(failure_of(method.run(std::vector{list, Tensor::sequence({flag(true)}).get()})),
              HasSubstr("is a sequence of bool; expected optional sequence of float32"));
}

TEST(Values, EachKindSurvivesItsFile) {
  const Tensor words = Tensor::strings({2}, {"", "größe"}).get();
  const Tensor map = Tensor::map(words, floats({2}, {1, 2})).get();
  const Tensor maps = Tensor::sequence({map, map}).get();
  for (const Tensor& value : {words, map, maps, Tensor::sequence({words}).get()}) {
    for (const bool optional : {false, true}) {
      const SharedBytes file = shared(to_value_proto(value, "name", optional));
      const Result<Tensor> read = parse_value_proto(file, value.dtype(), {.optional = optional});
      ASSERT_OK(read);
      EXPECT_EQ(departure(*read, value, {}), std::nullopt);
    }
  }
  EXPECT_THAT(texts_of(parse_npy(shared(to_npy(words).get())).get()), ElementsAre("", "größe"));
  EXPECT_THAT(departure(maps, Tensor::sequence({map}).get(), {}).value(), HasSubstr("2 items"));
}

TEST(Values, AConstantOfAnyTypeThatNothingReadsIsIgnored) {
  const std::string complex = tensor_head("unused", {0}, static_cast<DType>(14));
  EXPECT_THAT(answer_of(model(initializer(complex) +
                              node("Constant", {}, {"idle"},
                                   attribute("value", text(AttributeField::Tensor, complex))) +
                              initializer(float_tensor("w", {1}, {3})) + output("w"))),
              ElementsAre(3));
}

TEST(Values, OnlyAProgramWithNewKindsLeavesFormatOneAndBothKeepTheMetadata) {
  const TempDir dir;
  const std::string about = text(ModelField::Producer, "maker") + number(ModelField::Version, 3) +
                            text(ModelField::Property, text(EntryField::Key, "alphabet") +
                                                           text(EntryField::Value, "abc"));
  for (const auto& [dtype, format] : {std::pair(DType::Float32, 1U), {DType::String, 2U}}) {
    const Program source = program_from(model(node("Transpose", {"x"}, {"y"}) +
                                              input("x", {2, 3}, dtype) + output("y")) +
                                        about)
                               .get();
    const auto file = dir.path() / "model.tenon";
    ASSERT_OK(compile(fallback_host(), {{source}}, file));
    EXPECT_EQ(static_cast<uint8_t>(read_file(file)[offsetof(ProgramHeader, format)]), format);
    const ModelMetadata metadata = Program::load(file).get().method_meta().get().metadata();
    EXPECT_EQ(metadata, source.method_meta().get().metadata());
    EXPECT_EQ(metadata.producer_name, "maker");
    EXPECT_EQ(metadata.version, 3);
    EXPECT_EQ(metadata.custom.at("alphabet"), "abc");
  }
}

std::string gain_model(int64_t ir_version) {
  return model(node("Neg", {"gain"}, {"negated"}) + node("Mul", {"x", "negated"}, {"y"}) +
                   initializer(float_tensor("gain", {2}, {10, 20})) + input("gain", {2}) +
                   input("x", {2}) + output("y"),
               kOpset, ir_version);
}

TEST(Initializers, OneThatIsAnInputMayBeFedAndStaysForOtherRuns) {
  const Method method = method_of(gain_model(10));
  ASSERT_EQ(method.meta().initializers().size(), 1);
  const Tensor x = floats({2}, {1, 2});
  const auto with_gain = [&](const Tensor& gain) {
    return method.run(NamedTensors{{"x", x}, {"gain", gain}});
  };
  EXPECT_THAT(elements_of(with_gain(floats({2}, {3, 4})).get()[0]), ElementsAre(-3, -8));
  EXPECT_THAT(elements_of(with_gain(floats({2}, {5, 6})).get()[0]), ElementsAre(-5, -12));
  EXPECT_THAT(elements_of(method.run(NamedTensors{{"x", x}}).get()[0]), ElementsAre(-10, -40));
  EXPECT_THAT(failure_of(with_gain(floats({1}, {3}))), HasSubstr("input \"gain\" has shape [1]"));
}

TEST(Initializers, BeforeIrFourTheyAreOnlyWeights) {
  const Tensor x = floats({2}, {1, 2});
  EXPECT_THAT(failure_of(method_of(gain_model(3)).run(NamedTensors{{"x", x}, {"gain", x}})),
              HasSubstr("there is no input \"gain\""));
}

TEST(Loops, WithNoTripAScanOutputKeepsItsRankPastAShapeThatDependsOnData) {
  for (const char* last : {"Identity", "Neg"}) {
    const std::string body = input("i", {}, DType::Int64) + input("go", {}, DType::Bool) +
                             node("Compress", {"x", "keep"}, {"kept"},
                                  attribute("axis", number(AttributeField::Int, 0))) +
                             node(last, {"kept"}, {"rows"}) + output("go") + output("rows");
    const std::string file = model(
        node("Loop", {"trips", ""}, {"y"}, attribute("body", text(AttributeField::Graph, body))) +
        input("trips", {}, DType::Int64) + input("x", {1, 3}) + input("keep", {1}, DType::Bool) +
        output("y"));
    const bool no = false;
    const auto outputs = run_on_fallback(
        program_from(file), {Tensor::copy<int64_t>({}, {0}).get(), floats({1, 3}, {1, 2, 3}),
                             Tensor::copy(DType::Bool, {1}, &no, 1).get()});
    ASSERT_OK(outputs);
    EXPECT_EQ(outputs->at(0).shape(), (Shape{0, 0, 3})) << last;
  }
}

TEST(Retired, FillOperatorsTakeTheirShapeFromAnAttributeOrAnInput) {
  const std::string value = attribute("value", number(AttributeField::Type, 1));
  const auto shape_of = [&](const std::string& filler) {
    return run_on_fallback(program_from(model(filler + input("x", {2}) + output("y"), 8)),
                           {floats({2}, {3, 1})})
        .get()[0]
        .shape();
  };
  const std::string four = number(AttributeField::Ints, 4);
  EXPECT_EQ(shape_of(node("ConstantFill", {}, {"y"}, value + attribute("shape", four))), Shape{4});
  EXPECT_EQ(shape_of(node("ConstantFill", {"x"}, {"y"}, attribute("extra_shape", four))),
            (Shape{2, 4}));
  EXPECT_EQ(shape_of(node("ConstantFill", {"x"}, {"y"},
                          attribute("input_as_shape", number(AttributeField::Int, 1)))),
            (Shape{3, 1}));
  EXPECT_EQ(shape_of(node("ConstantLike", {"x"}, {"y"})), Shape{2});
}

}  // namespace
}  // namespace tenon::test
