#include "running.hpp"

#include <tenon/tenon.hpp>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "onnx/export.hpp"
#include "tools/inputs.hpp"

namespace tenon::fuzz {
namespace {

// A sound model may ask for gigabytes, or loop for ever. Tensors and scratch memory are the host's
// only aligned allocations, so refusing those ends both. Any other large one is still a finding.
struct Allowance {
  size_t bytes = SIZE_MAX;
  size_t count = SIZE_MAX;
} allowance;

const std::vector<Host>& hosts() {
  static const std::vector<Host> opened = [] {
    const LogCallback silent = [](LogLevel, std::string_view) {};
    return std::vector{Host::open({.use = {"portable"}, .threads = 1, .log = silent}).get(),
                       Host::open({.prefer = {"onednn"}, .threads = 1, .log = silent}).get()};
  }();
  return opened;
}

std::vector<Tensor> inputs_for(const MethodMeta& meta) {
  std::mt19937 random(1);
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : meta.inputs()) {
    if (is_container(info.dtype)) {
      inputs.push_back(random_input(info.dtype, meta.content_of(info.name), {}, random));
      continue;
    }
    Shape shape;
    for (const Dimension& dim : info.shape.value_or(std::vector<Dimension>(1))) {
      shape.push_back(dim.size < 0 ? 2 : dim.size);
    }
    inputs.push_back(
        random_elements(info.dtype, shape, is_floating(info.dtype) ? -2 : 0, 2, random));
  }
  return inputs;
}

Status run_on(const Host& host, const Program& program) {
  allowance = {size_t{1} << 20U, 1000};
  Status status = guarded([&]() -> Status {
    const Method method = program.load_method(host, program.default_method()).get();
    method.run(inputs_for(method.meta())).get();
    return {};
  });
  allowance = {};
  return status;
}

}  // namespace

// libFuzzer counts coverage only in the libraries that are loaded before it starts.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  Graph graph;
  graph.inputs = graph.outputs = {graph.add_value({"x", DType::Float32, Shape{}})};
  const std::string onnx = export_onnx(graph);
  const Program program = Program::from_bytes(std::as_bytes(std::span(onnx))).get();
  // A backend stays open while a method holds it.
  static std::vector<Method> methods;
  for (const Host& host : hosts()) methods.push_back(program.load_method(host).get());
  return 0;
}

void run(const SharedBytes& file) {
  const Result<Program> program = Program::from_bytes({file.data(), file.size()});
  if (!program) return;
  for (const Host& host : hosts()) {
    if (!run_on(host, *program)) return;
  }
}

// The linker sends the host's calls of operator new(size_t, align_val_t) here.
extern "C" void* __real__ZnwmSt11align_val_t(size_t size, std::align_val_t alignment);
extern "C" void* __wrap__ZnwmSt11align_val_t(size_t size, std::align_val_t alignment) {
  if (size > allowance.bytes || allowance.count == 0) throw std::bad_alloc();
  allowance.bytes -= size;
  --allowance.count;
  return __real__ZnwmSt11align_val_t(size, alignment);
}

}  // namespace tenon::fuzz
