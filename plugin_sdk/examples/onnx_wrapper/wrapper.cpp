// A whole backend made of a runtime that reads ONNX. ONNX Runtime stands in for yours.
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <tenon/kit/onnx_backend.hpp>
#include <tenon/plugin.hpp>

namespace {

using namespace tenon;

class Session final : public kit::OnnxSession {
 public:
  Session(const Ort::Env& env, const kit::OnnxModel& model, size_t threads) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(static_cast<int>(threads));
    session_ = Ort::Session(env, model.bytes.data(), model.bytes.size(), options);
    for (const plugin::Value value : model.inputs) inputs_.push_back(kit::onnx_name(value));
    for (const plugin::Value value : model.outputs) outputs_.push_back(kit::onnx_name(value));
  }

  void run(const kit::OnnxRun& run) override {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    Ort::IoBinding binding(session_);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const TenonTensor& input = *run.inputs[i].raw();
      binding.BindInput(
          inputs_[i].c_str(),
          Ort::Value::CreateTensor(memory, input.data, input.byte_size, input.dims, input.rank,
                                   static_cast<ONNXTensorElementDataType>(input.dtype)));
    }
    for (const std::string& name : outputs_) binding.BindOutput(name.c_str(), memory);
    session_.Run(Ort::RunOptions(), binding);
    size_t index = 0;
    for (const Ort::Value& result : binding.GetOutputValues()) {
      const auto info = result.GetTensorTypeAndShapeInfo();
      run.set_output(index++, static_cast<plugin::DType>(info.GetElementType()), info.GetShape(),
                     result.GetTensorRawData());
    }
  }

 private:
  Ort::Session session_{nullptr};
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

Ort::Env open_runtime() {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  return Ort::Env(ORT_LOGGING_LEVEL_FATAL);
}

class Wrapper final : public kit::OnnxBackend {
 public:
  plugin::Description describe() const override {
    plugin::Description description = {"ONNX Runtime " + Ort::GetVersionString()};
    description.dynamic_shapes = true;
    description.check_ignores_shapes = true;
    description.reentrant = true;
    return description;
  }

  // Throwing here is how the kit learns which nodes the runtime does not take.
  std::unique_ptr<kit::OnnxSession> load(const kit::OnnxModel& model,
                                         const kit::OnnxLoad& how) override {
    return std::make_unique<Session>(env_, model, how.threads);
  }

 private:
  Ort::Env env_ = open_runtime();
};

}  // namespace

TENON_PLUGIN(Wrapper)
