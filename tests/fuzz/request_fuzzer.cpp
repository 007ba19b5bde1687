// The bodies of inference requests. What follows the first NUL is tensors' bytes.
#include <cstdlib>

#include "base/answers.hpp"
#include "server/protocol.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tenon;
  using namespace tenon::server;
  // Each input is also an output, so a response has the form of a request.
  const std::vector<TensorInfo> values = {{"x", DType::Undefined, {}}, {"y", DType::Float32, {}}};
  MethodMeta::Details details;
  details.contents["y"].optional = true;
  const MethodMeta meta("forward", values, values, {}, details);
  std::string body(reinterpret_cast<const char*>(data), size);
  std::optional<std::string> json_length;
  if (const size_t end = body.find('\0'); end != std::string::npos) {
    json_length = std::to_string(end);
    body.erase(end, 1);
  }
  InferRequest request;
  try {
    request = read_request(meta, body, json_length, {});
  } catch (const Exception& exception) {
    if (exception.error().code != ErrorCode::InvalidArgument) std::abort();
    return 0;
  }
  // JSON cannot keep the bytes of a string that is not UTF-8.
  const bool binary = size % 2 == 0 || request.inputs[0].dtype() == DType::String;
  request.outputs = {{0, binary}, {1, binary}};
  request.id.reset();
  InferResponse echo = write_response("m", meta, request, request.inputs);
  echo.body.replace(echo.body.find("\"outputs"), 4, " \"in");
  json_length = echo.json_length ? std::optional(std::to_string(*echo.json_length)) : std::nullopt;
  const InferRequest again = read_request(meta, echo.body, json_length, {});
  for (size_t i = 0; i < values.size(); ++i) {
    if (departure(again.inputs[i], request.inputs[i], {0, 0})) std::abort();
  }
  return 0;
}
