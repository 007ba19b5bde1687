// A model that ONNX Runtime has loaded.
#pragma once

#include <tenon/kit/onnx_backend.hpp>

#include "runtime.hpp"

namespace tenon::ort {

class Session final : public kit::OnnxSession {
 public:
  /// Adds the model's weights to `options`.
  Session(const Runtime& runtime, OrtSessionOptions* options, const kit::OnnxModel& model);

  void run(const kit::OnnxRun& run) override;

  /// How many nodes of each operator the CPU provider got. The options must have asked for a
  /// record.
  std::map<std::string, size_t> operators_on_cpu() const;

 private:
  Owned<OrtValue> view(plugin::DType dtype, plugin::Shape shape, const void* data,
                       size_t bytes) const;
  Owned<OrtValue> copy_of_strings(plugin::Tensor tensor) const;
  void copy_output(const kit::OnnxRun& run, size_t index, OrtValue* value) const;

  const Runtime& runtime_;
  const OrtApi& api_;
  std::vector<std::string> names_;
  /// The inputs', then the outputs'.
  std::vector<const char*> name_pointers_;
  std::vector<Owned<OrtValue>> weights_;
  Owned<OrtSession> session_;
};

}  // namespace tenon::ort
