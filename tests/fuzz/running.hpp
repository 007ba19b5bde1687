// What happens to a model from its file to its outputs, on the real CPU backends.
#pragma once

#include "base/bytes.hpp"

namespace tenon::fuzz {

/// Runs an ONNX model or a program on each backend order, with made-up inputs. Errors are expected.
void run(const SharedBytes& file);

}  // namespace tenon::fuzz
