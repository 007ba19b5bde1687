// The border with ONNX Runtime, which no exception crosses.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <tenon/result.hpp>

namespace tenon::provider {

inline OrtErrorCode code_of(ErrorCode code) {
  if (code == ErrorCode::InvalidArgument || code == ErrorCode::InvalidConfig) {
    return ORT_INVALID_ARGUMENT;
  }
  return code == ErrorCode::Unsupported ? ORT_NOT_IMPLEMENTED : ORT_EP_FAIL;
}

/// Null if `work` throws nothing.
template <class Work>
OrtStatus* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Exception& exception) {
    Error error = exception.error();
    // ONNX Runtime has no code for it.
    if (error.code == ErrorCode::BackendLost) error.message.insert(0, "device lost: ");
    return Ort::GetApi().CreateStatus(code_of(error.code), error.message.c_str());
  } catch (const std::exception& exception) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, exception.what());
  }
}

}  // namespace tenon::provider
