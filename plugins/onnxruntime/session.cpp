#include "session.hpp"

#include "providers.hpp"

namespace tenon::ort {

using plugin::DType;

Session::Session(const Runtime& runtime, OrtSessionOptions* options, const kit::OnnxModel& model)
    : runtime_(runtime), api_(runtime.api()), session_(nullptr, api_.ReleaseSession) {
  for (const plugin::Value value : model.inputs) names_.push_back(kit::onnx_name(value));
  for (const plugin::Value value : model.outputs) names_.push_back(kit::onnx_name(value));
  for (const std::string& name : names_) name_pointers_.push_back(name.c_str());
  for (const plugin::Value weight : model.weights) {
    const std::string name = kit::onnx_name(weight);
    const char* pointer = name.c_str();
    weights_.push_back(view(weight.dtype(), weight.shape(), weight.data(), weight.byte_size()));
    const OrtValue* value = weights_.back().get();
    runtime_.check(api_.AddExternalInitializers(options, &pointer, &value, 1));
  }
  session_ = runtime_.make(api_.ReleaseSession, api_.CreateSessionFromArray, runtime_.env(),
                           model.bytes.data(), model.bytes.size(), options);
}

Owned<OrtValue> Session::view(DType dtype, plugin::Shape shape, const void* data,
                              size_t bytes) const {
  return runtime_.make(api_.ReleaseValue, api_.CreateTensorWithDataAsOrtValue,
                       runtime_.host_memory(), const_cast<void*>(data), bytes, shape.data(),
                       shape.size(), static_cast<ONNXTensorElementDataType>(dtype));
}

Owned<OrtValue> Session::copy_of_strings(plugin::Tensor tensor) const {
  OrtAllocator* allocator = nullptr;
  runtime_.check(api_.GetAllocatorWithDefaultOptions(&allocator));
  Owned<OrtValue> value = runtime_.make(api_.ReleaseValue, api_.CreateTensorAsOrtValue, allocator,
                                        tensor.shape().data(), tensor.shape().size(),
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (size_t i = 0; i < tensor.size(); ++i) {
    const TenonString text = tensor.data<TenonString>()[i];
    char* into = nullptr;
    runtime_.check(api_.GetResizedStringTensorElementBuffer(value.get(), i, text.size, &into));
    std::copy_n(text.data, text.size, into);
  }
  return value;
}

void Session::copy_output(const kit::OnnxRun& run, size_t index, OrtValue* value) const {
  const auto info =
      runtime_.make(api_.ReleaseTensorTypeAndShapeInfo, api_.GetTensorTypeAndShape, value);
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  size_t rank = 0;
  runtime_.check(api_.GetTensorElementType(info.get(), &type));
  runtime_.check(api_.GetDimensionsCount(info.get(), &rank));
  std::vector<int64_t> shape(rank);
  runtime_.check(api_.GetDimensions(info.get(), shape.data(), rank));
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    void* data = nullptr;
    runtime_.check(api_.GetTensorMutableData(value, &data));
    return run.set_output(index, static_cast<DType>(type), shape, data);
  }
  std::vector<TenonString> texts(plugin::element_count(shape));
  size_t total = 0;
  runtime_.check(api_.GetStringTensorDataLength(value, &total));
  char* characters = run.context.scratch<char>(total + 1);
  std::vector<size_t> starts(texts.size() + 1, total);
  runtime_.check(
      api_.GetStringTensorContent(value, characters, total, starts.data(), texts.size()));
  for (size_t i = 0; i < texts.size(); ++i) {
    texts[i] = {characters + starts[i], starts[i + 1] - starts[i]};
  }
  run.set_output(index, DType::String, shape, texts.data());
}

void Session::run(const kit::OnnxRun& run) {
  const auto view_of = [&](plugin::Tensor tensor) {
    return view(tensor.dtype(), tensor.shape(), tensor.data(), tensor.byte_size());
  };
  const size_t inputs = run.inputs.size();
  std::vector<Owned<OrtValue>> owned;
  owned.reserve(names_.size());
  std::vector<OrtValue*> values(names_.size());
  for (size_t i = 0; i < inputs; ++i) {
    const plugin::Tensor input = run.inputs[i];
    owned.push_back(input.dtype() == DType::String ? copy_of_strings(input) : view_of(input));
    values[i] = owned.back().get();
  }
  std::vector<size_t> allocated;
  for (size_t i = 0; inputs + i < values.size(); ++i) {
    if (run.has_memory(i) && run.output(i).dtype() != DType::String) {
      values[inputs + i] = owned.emplace_back(view_of(run.output(i))).get();
    } else {
      allocated.push_back(i);
    }
  }
  runtime_.check(api_.Run(session_.get(), nullptr, name_pointers_.data(), values.data(), inputs,
                          name_pointers_.data() + inputs, values.size() - inputs,
                          values.data() + inputs));
  for (const size_t i : allocated) owned.emplace_back(values[inputs + i], api_.ReleaseValue);
  for (const size_t i : allocated) copy_output(run, i, values[inputs + i]);
}

std::map<std::string, size_t> Session::operators_on_cpu() const {
  std::map<std::string, size_t> operators;
  const OrtEpAssignedSubgraph* const* subgraphs = nullptr;
  size_t count = 0;
  runtime_.check(api_.Session_GetEpGraphAssignmentInfo(session_.get(), &subgraphs, &count));
  for (const OrtEpAssignedSubgraph* subgraph : plugin::Span(subgraphs, count)) {
    const char* name = nullptr;
    runtime_.check(api_.EpAssignedSubgraph_GetEpName(subgraph, &name));
    if (name != kCpuProvider) continue;
    const OrtEpAssignedNode* const* nodes = nullptr;
    size_t node_count = 0;
    runtime_.check(api_.EpAssignedSubgraph_GetNodes(subgraph, &nodes, &node_count));
    for (const OrtEpAssignedNode* node : plugin::Span(nodes, node_count)) {
      runtime_.check(api_.EpAssignedNode_GetOperatorType(node, &name));
      ++operators[name];
    }
  }
  return operators;
}

}  // namespace tenon::ort
