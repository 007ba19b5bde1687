// A compiled model, and the requests that run it.
#pragma once

#include <openvino/runtime/compiled_model.hpp>
#include <tenon/kit/onnx_backend.hpp>

namespace tenon::openvino {

/// ov::element::dynamic for a type that OpenVINO lacks.
ov::element::Type element_of(plugin::DType dtype);

class Session final : public kit::OnnxSession {
 public:
  explicit Session(ov::CompiledModel model);

  void run(const kit::OnnxRun& run) override;

 private:
  ov::InferRequest borrow_request();
  void infer(ov::InferRequest& request, const kit::OnnxRun& run) const;

  ov::CompiledModel model_;
  bool has_streams_;
  std::mutex mutex_;
  std::vector<ov::InferRequest> idle_;
};

}  // namespace tenon::openvino
