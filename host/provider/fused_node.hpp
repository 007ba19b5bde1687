// Runs one claim for ONNX Runtime.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <tenon/method.hpp>

namespace tenon::provider {

/// Any number of threads may run it at once.
class FusedNode final : public OrtNodeComputeInfo {
 public:
  /// `node` is what ONNX Runtime made of the method's nodes.
  FusedNode(const Ort::ConstNode& node, Method method);

 private:
  void run(Ort::KernelContext context) const;

  Method method_;
  /// For each of the method's inputs, the node's; for each of the node's outputs, the method's.
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
};

}  // namespace tenon::provider
