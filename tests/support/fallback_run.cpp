#include "support/fallback_run.hpp"

#include "base/error.hpp"

namespace tenon::test {

const Host& fallback_host() {
  static const Host host = Host::open({.use = {"portable"}, .threads = 1}).get();
  return host;
}

Result<Program> program_from(std::string_view onnx) {
  return Program::from_bytes(std::as_bytes(std::span(onnx)));
}

Result<std::vector<Tensor>> run_on_fallback(const Result<Program>& program,
                                            const std::vector<Tensor>& inputs) {
  if (!program) return program.error();
  const Result<Method> method = program->load_method(fallback_host());
  if (!method) return method.error();
  return method->run(inputs);
}

}  // namespace tenon::test
