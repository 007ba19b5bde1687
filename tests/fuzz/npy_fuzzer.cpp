// Both tensor formats.
#include <cstdlib>

#include "onnx/tensor_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tenon;
  const SharedBytes bytes = copy_bytes(data, size);
  const Result<Tensor> tensor =
      bytes.text().starts_with('\x93') ? parse_npy(bytes) : parse_tensor_proto(bytes);
  const Result<std::string> written = tensor ? to_npy(*tensor) : tensor.error();
  if (!written) return 0;
  const Tensor again = parse_npy(copy_bytes(written->data(), written->size())).get();
  if (to_tensor_proto(again, "") != to_tensor_proto(*tensor, "")) std::abort();
  return 0;
}
