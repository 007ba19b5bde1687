#include "session.hpp"

#include <openvino/runtime/properties.hpp>

#include "device.hpp"

namespace tenon::openvino {
namespace {

using plugin::DType;

ov::Tensor view_of(plugin::Tensor tensor) {
  const ov::Shape shape(tensor.shape().begin(), tensor.shape().end());
  if (tensor.byte_size() == 0) return {element_of(tensor.dtype()), shape};
  return {element_of(tensor.dtype()), shape, tensor.raw()->data};
}

// Its devices compute in 32 bits, and would silently drop the rest.
void require_32_bits(plugin::Tensor input, size_t index) {
  if (input.dtype() != DType::Int64) return;
  for (const int64_t number : plugin::Span(input.data<int64_t>(), input.size())) {
    // The two ends of the range are how a Slice says "all", and stay so when they are clamped.
    if (number == static_cast<int32_t>(number) || number == INT64_MAX || number == INT64_MIN) {
      continue;
    }
    throw plugin::Failure(plugin::fail("input " + std::to_string(index) + " holds " +
                                           std::to_string(number) +
                                           ", and OpenVINO computes int64 in 32 bits",
                                       plugin::Code::InvalidArgument));
  }
}

}  // namespace

ov::element::Type element_of(DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return ov::element::f32;
    case DType::Float16:
      return ov::element::f16;
    case DType::BFloat16:
      return ov::element::bf16;
    case DType::Bool:
      return ov::element::boolean;
    case DType::Int4:
      return ov::element::i4;
    case DType::UInt4:
      return ov::element::u4;
    case DType::Int8:
      return ov::element::i8;
    case DType::UInt8:
      return ov::element::u8;
    case DType::Int32:
      return ov::element::i32;
    case DType::Int64:
      return ov::element::i64;
    default:
      return ov::element::dynamic;
  }
}

Session::Session(ov::CompiledModel model)
    : model_(std::move(model)),
      has_streams_(model_.get_property(ov::optimal_number_of_infer_requests) > 1),
      idle_{model_.create_infer_request()} {}

ov::InferRequest Session::borrow_request() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return model_.create_infer_request();
  ov::InferRequest request = std::move(idle_.back());
  idle_.pop_back();
  return request;
}

void Session::infer(ov::InferRequest& request, const kit::OnnxRun& run) const {
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    require_32_bits(run.inputs[i], i);
    request.set_input_tensor(i, view_of(run.inputs[i]));
  }
  const size_t outputs = run.context.output_count();
  for (size_t i = 0; i < outputs; ++i) {
    if (run.has_memory(i)) request.set_output_tensor(i, view_of(run.output(i)));
  }
  if (has_streams_) {
    // Only this way are runs spread over the streams, and kept to their threads.
    request.start_async();
    request.wait();
  } else {
    request.infer();
  }
  for (size_t i = 0; i < outputs; ++i) {
    const ov::Tensor result = request.get_output_tensor(i);
    const ov::Shape& sizes = result.get_shape();
    const std::vector<int64_t> shape(sizes.begin(), sizes.end());
    const plugin::OutputTensor planned = run.output(i);
    if (result.data() == planned.data() && planned.shape() == shape) continue;
    run.set_output(i, planned.dtype(), shape, result.data());
  }
}

void Session::run(const kit::OnnxRun& run) {
  translated([&] {
    ov::InferRequest request = borrow_request();
    infer(request, run);
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(request));
  });
}

}  // namespace tenon::openvino
