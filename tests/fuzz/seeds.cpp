// fuzz_seeds CORPORA [CASES]: writes the first inputs of the binary readers' fuzzers. CASES is a
// folder in ONNX's test layout, whose small models are added.
#include <cstdio>

#include "onnx/export.hpp"
#include "onnx/import.hpp"
#include "onnx/tensor_file.hpp"
#include "platform/files.hpp"
#include "store/program_file.hpp"

namespace {

using namespace tenon;
namespace fs = std::filesystem;

// A chain of what the rewrites look for.
std::string small_model() {
  Graph graph;
  const ValueId x =
      graph.inputs.emplace_back(graph.add_value({"x", DType::Float32, Shape{-1, 2, 2}}));
  const auto add = [&](const char* op, std::vector<ValueId> inputs,
                       std::vector<Attribute> attributes = {}) {
    const ValueId output = graph.add_value({});
    graph.nodes.push_back({.op = op,
                           .inputs = std::move(inputs),
                           .outputs = {output},
                           .attributes = std::move(attributes)});
    return output;
  };
  const ValueId half = graph.add_constant(make_constant<float>({}, {0.5F}));
  const ValueId scores =
      add("MatMul", {x, add("Transpose", {x}, {ints_attribute("perm", {0, 2, 1})})});
  const ValueId weights = add("Softmax", {add("Add", {add("Mul", {scores, half}), x})});
  const ValueId mixed = add("Reshape", {add("MatMul", {weights, x}), add("Shape", {x})});
  const ValueId mean = add("ReduceMean", {add("Mul", {mixed, mixed}),
                                          graph.add_constant(make_constant<int64_t>({1}, {-1}))});
  graph.outputs = {add("Div", {mixed, add("Sqrt", {add("Add", {mean, half})})})};
  return export_onnx(graph);
}

void add_model(const fs::path& corpora, const std::string& name, const SharedBytes& onnx) {
  write_file(corpora / "onnx" / name, onnx.text()).get();
  Result<Model> model = import_onnx(onnx, {});
  if (!model) return;
  SavedWork saved{{{"acme", "1.0.0", "build", "device", {}}}, {{{{2, 2, 2}}, {}, {0}}}};
  saved.backends[0].blobs[{}] = {{copy_bytes("blob", 4), {}}, "tag"};
  write_program_file({name, {{"forward", std::move(*model), std::move(saved)}}},
                     corpora / "program" / name)
      .get();
}

void write_seeds(const fs::path& corpora, const fs::path& cases) {
  for (const char* reader : {"onnx", "npy", "program"}) fs::create_directories(corpora / reader);
  const Tensor tensor = Tensor::copy<int16_t>({2, 1, 2}, {1, 2, 3, 4}).get();
  std::string npy = to_npy(tensor).get();
  write_file(corpora / "npy/plain", npy).get();
  write_file(corpora / "npy/fortran", npy.replace(npy.find("False"), 5, "True ")).get();
  write_file(corpora / "npy/proto", to_tensor_proto(tensor, "t")).get();

  const std::string model = small_model();
  add_model(corpora, "small", copy_bytes(model.data(), model.size()));
  if (cases.empty()) return;
  constexpr size_t kLargestSeed = 2048;
  for (const fs::directory_entry& entry : fs::directory_iterator(cases)) {
    const Result<SharedBytes> onnx = map_file(entry.path() / "model.onnx");
    if (onnx && onnx->size() <= kLargestSeed) add_model(corpora, entry.path().filename(), *onnx);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: fuzz_seeds CORPORA [CASES]\n", stderr);
    return 2;
  }
  try {
    write_seeds(argv[1], argc > 2 ? argv[2] : "");
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "fuzz_seeds: %s\n", exception.what());
    return 1;
  }
  return 0;
}
