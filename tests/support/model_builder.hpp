// Small models, written in a test and loaded as real ONNX bytes.
#pragma once

#include <tenon/program.hpp>

#include "graph/graph.hpp"

namespace tenon::test {

class ModelBuilder {
 public:
  /// A dimension of -1 is dynamic.
  ValueId input(std::string name, Shape shape, DType dtype = DType::Float32);
  ValueId constant(const Tensor& tensor);
  template <class T>
  ValueId constant(Shape shape, const std::vector<T>& elements) {
    return constant(Tensor::copy(std::move(shape), elements).get());
  }
  /// Seeded random float32 weights.
  ValueId weights(const Shape& shape);
  /// Adds a node of one output, named "<op>_<index>" unless `name` is given.
  ValueId node(const std::string& op, std::vector<ValueId> inputs,
               std::vector<Attribute> attributes = {}, std::string name = {});
  std::vector<ValueId> node_with_outputs(size_t count, const std::string& op,
                                         std::vector<ValueId> inputs,
                                         std::vector<Attribute> attributes = {},
                                         std::string name = {});
  ModelBuilder& output(ValueId value);

  Graph& graph() { return graph_; }
  std::string bytes() const;
  Program program(std::string name = "model") const;

 private:
  Graph graph_;
};

}  // namespace tenon::test
