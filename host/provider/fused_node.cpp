#include "fused_node.hpp"

#include <algorithm>
#include <cstring>

#include "status.hpp"

namespace tenon::provider {
namespace {

template <class Items, class Name>
size_t index_of(const std::string& wanted, const Items& items, Name name) {
  const auto found = std::ranges::find(items, wanted, name);
  if (found != items.end()) return static_cast<size_t>(found - items.begin());
  throw Exception({ErrorCode::Failed, "the fused node and its model disagree about " + wanted});
}

Tensor tensor_of(const Ort::ConstValue& value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const auto dtype = static_cast<DType>(info.GetElementType());
  if (dtype != DType::String)
    return Tensor::view(dtype, info.GetShape(), value.GetTensorRawData()).get();
  std::vector<std::string> texts(info.GetElementCount());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = value.GetStringTensorElement(i);
  return Tensor::strings(info.GetShape(), texts).get();
}

void copy_into(Ort::UnownedValue value, const Tensor& tensor) {
  if (static_cast<DType>(value.GetTensorTypeAndShapeInfo().GetElementType()) != tensor.dtype()) {
    throw Exception({ErrorCode::Failed, "Tenon and ONNX Runtime disagree about an output's type"});
  }
  if (tensor.dtype() != DType::String) {
    if (tensor.byte_size() > 0)
      std::memcpy(value.GetTensorMutableRawData(), tensor.data(), tensor.byte_size());
    return;
  }
  size_t index = 0;
  for (const StringElement& text : tensor.elements<StringElement>()) {
    std::copy_n(text.data, text.size,
                value.GetResizedStringTensorElementBuffer(index++, text.size));
  }
}

}  // namespace

FusedNode::FusedNode(const Ort::ConstNode& node, Method method)
    : OrtNodeComputeInfo{}, method_(std::move(method)) {
  const std::vector<Ort::ConstValueInfo> given = node.GetInputs();
  for (const TensorInfo& input : method_.meta().inputs()) {
    inputs_.push_back(index_of(input.name, given, &Ort::ConstValueInfo::GetName));
  }
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
    outputs_.push_back(index_of(output.GetName(), method_.meta().outputs(), &TensorInfo::name));
  }
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of(
        [&] { static_cast<const FusedNode*>(self)->run(Ort::KernelContext(context)); });
  };
}

void FusedNode::run(Ort::KernelContext context) const {
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const size_t index : inputs_) inputs.push_back(tensor_of(context.GetInput(index)));
  const std::vector<Tensor> results = method_.run(inputs).get();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& result = results[outputs_[i]];
    copy_into(context.GetOutput(i, result.shape()), result);
  }
}

}  // namespace tenon::provider
