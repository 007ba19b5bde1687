// Runs small ONNX models on the portable backend alone.
#pragma once

#include <tenon/program.hpp>

namespace tenon::test {

/// One for the whole test program.
const Host& fallback_host();

Result<Program> program_from(std::string_view onnx);
Result<std::vector<Tensor>> run_on_fallback(const Result<Program>& program,
                                            const std::vector<Tensor>& inputs);

}  // namespace tenon::test
