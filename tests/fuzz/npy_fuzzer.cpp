// The files of tensors and of containers.
#include <cstdlib>

#include "onnx/tensor_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tenon;
  const SharedBytes bytes = copy_bytes(data, size);
  for (const DType kind : {DType::Sequence, DType::Map}) {
    const Result<Tensor> container = parse_value_proto(bytes, kind, {.optional = size % 2 == 0});
    if (container) to_value_proto(*container, "", false);
  }
  const Result<Tensor> tensor =
      bytes.text().starts_with('\x93') ? parse_npy(bytes) : parse_tensor_proto(bytes);
  const Result<std::string> written = tensor ? to_npy(*tensor) : tensor.error();
  if (!written) return 0;
  const Tensor again = parse_npy(copy_bytes(written->data(), written->size())).get();
  // NumPy keeps neither invalid UTF-8 nor NULs at the end of a string.
  if (tensor->dtype() == DType::String) return 0;
  if (to_tensor_proto(again, "") != to_tensor_proto(*tensor, "")) std::abort();
  return 0;
}
