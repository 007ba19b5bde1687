// Builds a model, and shows what backends are offered of it and whether its answers are kept.
#pragma once

#include <algorithm>
#include <tenon/module.hpp>

#include "onnx/export.hpp"
#include "runtime/inspection.hpp"
#include "support/counting.hpp"
#include "support/fallback_run.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

using ::testing::Contains;
using ::testing::ElementsAre;
using Names = std::vector<std::string>;

class RewriteCase : public ModelBuilder {
 public:
  explicit RewriteCase(int64_t opset = kOpset) : opset_(opset) {}

  /// An input that runs get `tensor` for. `declared` may have dynamic dimensions.
  ValueId given(const Tensor& tensor, const std::optional<Shape>& declared = {}) {
    tensors_.push_back(tensor);
    return input("input_" + std::to_string(tensors_.size()), declared.value_or(tensor.shape()),
                 tensor.dtype());
  }
  ValueId random(const Shape& shape, const std::optional<Shape>& declared = {}) {
    return given(random_tensor(shape, tensors_.size() + 1), declared);
  }
  ValueId real(float value) { return constant<float>({}, {value}); }
  ValueId list(const std::vector<int64_t>& values) {
    return constant({std::ssize(values)}, values);
  }
  ValueId reshape(ValueId x, const Shape& shape) { return node("Reshape", {x, list(shape)}); }
  ValueId transpose(ValueId x, const Shape& order) {
    return node("Transpose", {x}, {ints_attribute("perm", order)});
  }

  /// One dimension of `x`, as a list, the way exporters read it.
  ValueId measured(ValueId x, int64_t axis) {
    return node("Unsqueeze",
                {node("Gather", {node("Shape", {x}), constant<int64_t>({}, {axis})}), list({0})});
  }
  ValueId joined(std::vector<ValueId> parts) {
    return node("Concat", std::move(parts), {int_attribute("axis", 0)});
  }

  /// The first graph that the partitioner gets.
  Graph planned() {
    const Method method =
        load_unplanned(loaded(graph()).get(), fallback_host(), kDefaultMethod, {}).get();
    std::vector<Graph> stages;
    observe(method, tensors_,
            {[&](const Graph& stage, const Partition&) { stages.push_back(stage); }}, true)
        .get();
    return stages.at(0);
  }

  Names planned_operators() {
    Names names;
    for (const Node& each : planned().nodes) names.push_back(each.op);
    return names;
  }

  /// The reference is the same model with weights for inputs: it is folded node by node, before any
  /// rule can see two nodes together.
  ::testing::AssertionResult keeps_its_answers(double tolerance = 1e-5) {
    return gives_its_answers(run_on_fallback(loaded(graph()), tensors_), tensors_, tolerance);
  }

  /// Runs one module at each set of input shapes in turn, holds it to the same reference, and
  /// counts the placements that it took.
  size_t placements_for(const std::vector<std::vector<Shape>>& runs) {
    const Host& host = fallback_host();
    const Module module = Module::load(host, loaded(graph()).get()).get();
    size_t placements = 0;
    for (const std::vector<Shape>& shapes : runs) {
      std::vector<Tensor> inputs;
      inputs.reserve(shapes.size());
      for (const Shape& shape : shapes) inputs.push_back(random_tensor(shape, inputs.size() + 1));
      host.start_trace();
      const auto outputs = module.run(inputs);
      placements += count_of(R"("name":"plan")", host.stop_trace());
      EXPECT_TRUE(gives_its_answers(outputs, inputs, 1e-5)) << ::testing::PrintToString(shapes);
    }
    return placements;
  }

  ::testing::AssertionResult gives_its_answers(const Result<std::vector<Tensor>>& actual,
                                               const std::vector<Tensor>& inputs,
                                               double tolerance) {
    Graph frozen = graph();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& tensor = inputs[i];
      frozen.value(frozen.inputs[i])
          .set_constant(make_constant(tensor.dtype(), tensor.shape(),
                                      copy_bytes(tensor.data(), tensor.byte_size())));
    }
    frozen.inputs.clear();
    const auto expected = run_on_fallback(loaded(frozen), {});
    if (!expected || !actual) {
      return ::testing::AssertionFailure()
             << "reference: " << failure_of(expected) << "; rewritten: " << failure_of(actual);
    }
    for (size_t i = 0; i < expected->size(); ++i) {
      if (auto same = same_answer((*actual)[i], (*expected)[i], tolerance); !same)
        return same << " in output " << i;
    }
    return ::testing::AssertionSuccess();
  }

  /// Also checks the answers, and that each node of the file is in the one that is left.
  void expect_only(const std::string& op) {
    EXPECT_TRUE(keeps_its_answers());
    ASSERT_THAT(planned_operators(), ElementsAre(op));
    EXPECT_EQ(planned().nodes[0].origins.size(), graph().nodes.size());
  }

  void expect_none(const std::string& op) {
    EXPECT_TRUE(keeps_its_answers());
    EXPECT_THAT(planned_operators(), ::testing::Not(Contains(op)));
  }

 private:
  Result<Program> loaded(const Graph& model) const {
    return program_from(export_onnx(model, opset_));
  }

  int64_t opset_;
  std::vector<Tensor> tensors_;
};

}  // namespace tenon::test
