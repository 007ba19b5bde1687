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
  TENON_TRY(program);
  const Result<Method> method = program->load_method(fallback_host());
  TENON_TRY(method);
  return method->run(inputs);
}

}  // namespace tenon::test
