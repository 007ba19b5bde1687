// NaNs, infinities, ties and empty tensors: a shipped backend must answer as portable does.
#include <array>
#include <cmath>
#include <random>
#include <tenon/tenon.hpp>

#include "base/answers.hpp"
#include "base/elements.hpp"
#include "graph/operators.hpp"
#include "onnx/export.hpp"
#include "support/results.hpp"
#include "tools/check/sketch.hpp"

namespace tenon::test {
namespace {

constexpr int kDrawsOfEach = 8;

// Every operator alone, and the chains that backends fuse.
std::vector<std::string> expressions() {
  std::vector<std::string> all = {"Relu(Add?{Conv(x, const w), y})",
                                  "Clip(Conv(x, const w))",
                                  "Gelu(Add{MatMul(x, const w), const b})",
                                  "Sigmoid(Gemm)",
                                  "MaxPool(Relu)",
                                  "Softmax(Transpose)",
                                  "Relu(Add)"};
  for (const ops::Operator& op : ops::operator_table()) {
    if (op.domain.empty()) all.emplace_back(op.name);
  }
  return all;
}

void make_awkward(Tensor& tensor, int round, std::mt19937& random) {
  const std::span<float> elements = tensor.elements<float>();
  if (elements.empty()) return;
  const float special = std::array{NAN, INFINITY, -INFINITY, 0.0F}[round % 4];
  if (special == 0) {
    for (float& element : elements) element = std::round(element);
  } else if (round < 4) {
    elements[random() % elements.size()] = special;
  } else {  // enough to fill whole windows and rows
    std::fill_n(elements.begin(), (elements.size() + 1) / 2, special);
  }
}

// Makes an input's first axis empty, if that leaves the nodes valid.
void empty_first_axis(Graph& graph) {
  Graph emptied = graph;
  Shape& shape = *emptied.value(emptied.inputs[0]).shape;
  if (shape.empty()) return;
  shape[0] = 0;
  for (Node& node : emptied.nodes) {
    if (!attempt([&] { infer(emptied, node); })) return;
  }
  graph = std::move(emptied);
}

[[maybe_unused]] void expect_portables_answers(const std::string& id) {
  const Host reference = Host::open({.use = {"portable"}}).get();
  const Host host = Host::open({.use = {id}}).get();
  int compared = 0;
  for (const std::string& expression : expressions()) {
    std::mt19937 random(1);
    const Pattern pattern = parse_pattern({"p", expression}).get();
    for (int round = 0; round <= kDrawsOfEach; ++round) {
      Result<check::Drawing> drawing = check::draw(pattern, DType::Float32, random);
      if (!drawing || drawing->graph.inputs.empty()) continue;
      Graph& graph = drawing->graph;
      if (round == kDrawsOfEach) empty_first_axis(graph);
      std::vector<Tensor> inputs;
      for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const Value& input = graph.value(graph.inputs[i]);
        const check::Range range = drawing->ranges[i];
        inputs.push_back(random_elements(input.dtype, *input.shape, range.low, range.high, random));
      }
      make_awkward(inputs[0], round, random);
      const std::string bytes = export_onnx(graph);
      const Program program = Program::from_bytes(std::as_bytes(std::span(bytes))).get();
      const auto run = [&](const Host& on) -> Result<std::vector<Tensor>> {
        const Result<Module> module = Module::load(on, program);
        return module ? module->run(inputs) : module.error();
      };
      const auto expected = run(reference);
      if (!expected) continue;  // such as an index that is now NaN
      const auto actual = run(host);
      ASSERT_OK(actual) << expression;
      for (size_t i = 0; i < expected->size(); ++i) {
        EXPECT_EQ(departure((*actual)[i], (*expected)[i], Tolerance::same_answer()).value_or(""),
                  "")
            << expression << ", round " << round << ", " << type_and_shape(inputs[0]);
      }
      ++compared;
    }
  }
  EXPECT_GT(compared, 1000);
}

#ifdef WITH_ONEDNN
TEST(SpecialValues, OnednnAnswersAsPortableDoes) { expect_portables_answers("onednn"); }
#endif

}  // namespace
}  // namespace tenon::test
