#include "support/model_builder.hpp"

#include "base/text.hpp"
#include "onnx/export.hpp"
#include "support/results.hpp"

namespace tenon::test {

ValueId ModelBuilder::input(std::string name, Shape shape, DType dtype) {
  graph_.inputs.push_back(graph_.add_value({std::move(name), dtype, std::move(shape)}));
  return graph_.inputs.back();
}

ValueId ModelBuilder::constant(const Tensor& tensor) {
  return graph_.add_constant(
      make_constant(tensor.dtype(), tensor.shape(), copy_bytes(tensor.data(), tensor.byte_size())),
      formatted("constant_{}", graph_.values.size()));
}

ValueId ModelBuilder::weights(const Shape& shape) {
  return constant(random_tensor(shape, static_cast<unsigned>(graph_.values.size()) + 100));
}

ValueId ModelBuilder::node(const std::string& op, std::vector<ValueId> inputs,
                           std::vector<Attribute> attributes, std::string name) {
  return node_with_outputs(1, op, std::move(inputs), std::move(attributes), std::move(name))[0];
}

std::vector<ValueId> ModelBuilder::node_with_outputs(size_t count, const std::string& op,
                                                     std::vector<ValueId> inputs,
                                                     std::vector<Attribute> attributes,
                                                     std::string name) {
  if (name.empty()) name = formatted("{}_{}", op, graph_.nodes.size());
  std::vector<ValueId> outputs(count);
  for (ValueId& output : outputs) {
    output = graph_.add_value({formatted("value_{}", graph_.values.size())});
  }
  graph_.nodes.push_back({.name = std::move(name),
                          .op = op,
                          .inputs = std::move(inputs),
                          .outputs = outputs,
                          .attributes = std::move(attributes)});
  return outputs;
}

ModelBuilder& ModelBuilder::output(ValueId value) {
  graph_.outputs.push_back(value);
  return *this;
}

std::string ModelBuilder::bytes() const { return export_onnx(graph_); }

Program ModelBuilder::program(std::string name) const {
  const std::string onnx = bytes();
  return Program::from_bytes(std::as_bytes(std::span(onnx)), std::move(name)).get();
}

}  // namespace tenon::test
