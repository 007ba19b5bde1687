// Pieces of models in the form that ONNX Runtime's tools write.
#pragma once

#include <random>

#include "support/model_builder.hpp"

namespace tenon::test {

/// Seeded random bytes.
inline Tensor random_codes(const Shape& shape, DType dtype = DType::UInt8) {
  Tensor codes = Tensor::allocate(dtype, shape).get();
  std::mt19937 random(codes.size());
  for (size_t i = 0; i < codes.byte_size(); ++i) static_cast<uint8_t*>(codes.data())[i] = random();
  return codes;
}

inline std::vector<ValueId> microsoft_node(ModelBuilder& model, size_t outputs,
                                           const std::string& op, std::vector<ValueId> inputs,
                                           std::vector<Attribute> attributes) {
  std::vector<ValueId> made =
      model.node_with_outputs(outputs, op, std::move(inputs), std::move(attributes));
  model.graph().nodes.back().domain = "com.microsoft";
  model.graph().nodes.back().version = 1;
  return made;
}

}  // namespace tenon::test
