// A small model, and the mimic alpha to run some of it.
#pragma once

#include "onnx/tensor_file.hpp"
#include "support/command_json.hpp"
#include "support/mimics.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

using Words = std::vector<std::string>;

class CommandTest : public ::testing::Test {
 protected:
  // Alpha takes all but the Sigmoid.
  CommandTest() {
    const ValueId x = model.input("x", {-1, 3});
    const ValueId tanh = model.node("Tanh", {model.node("Abs", {x}, {}, "abs")}, {}, "tanh");
    model.output(model.node("Sigmoid", {model.node("Neg", {tanh}, {}, "neg")}, {}, "squash"));
  }

  /// `tenon NAME MODEL MORE...`, with alpha in use.
  Words command(const std::string& name, const Words& more = {}) const {
    Words words = {name, files.write("model.onnx", model.bytes())};
    words.insert(words.end(), {"--plugin-dir", mimics.folder().path(), "--use", "alpha"});
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  void write_case(const std::string& name, const ModelBuilder& graph, const Tensor& input,
                  const Tensor& output) const {
    files.write(name + "/model.onnx", graph.bytes());
    files.write(name + "/test_data_set_0/input_0.pb", to_tensor_proto(input, "x"));
    files.write(name + "/test_data_set_0/output_0.pb", to_tensor_proto(output, "y"));
  }

  /// One node on two floats. Operators of the domain "acme" keep their input's type and shape.
  static ModelBuilder single(const std::string& op, const std::string& domain = "") {
    ModelBuilder one;
    const ValueId y = one.node(op, {one.input("x", {2})});
    one.graph().value(y) = {"y", DType::Float32, Shape{2}};
    one.graph().nodes[0].domain = domain;
    if (!domain.empty()) one.graph().nodes[0].version = 1;
    return one.output(y);
  }

  static Tensor pair_of(float a, float b) { return Tensor::copy<float>({2}, {a, b}).get(); }

  Mimics mimics = Mimics({"alpha"});
  TempDir files;
  ModelBuilder model;
};

}  // namespace tenon::test
