// fuzz_seeds CORPORA [CASES...]: writes the first inputs of the binary readers' fuzzers. CASES is a
// folder in ONNX's test layout, whose small models are added.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/error.hpp"
#include "onnx/export.hpp"
#include "onnx/import.hpp"
#include "onnx/tensor_file.hpp"
#include "onnx/wire.hpp"
#include "platform/files.hpp"
#include "store/container.hpp"
#include "store/program_file.hpp"
#include "tools/check/sketch.hpp"
#include "wire_tree.hpp"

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

Attribute texts_attribute(std::string name, std::vector<std::string> texts) {
  return {.name = std::move(name), .type = AttributeType::Strings, .strings = std::move(texts)};
}

// The operators of text and of maps that ONNX's own tests leave out.
std::string text_model() {
  Graph graph;
  const auto add = [&](const char* domain, const char* op, ValueId input,
                       std::vector<Attribute> attributes) {
    const ValueId output = graph.add_value({});
    graph.nodes.push_back({.op = op,
                           .domain = domain,
                           .version = 1,
                           .inputs = {input},
                           .outputs = {output},
                           .attributes = std::move(attributes)});
    return graph.outputs.emplace_back(output);
  };
  graph.inputs = {
      graph.add_value({"text", DType::String, Shape{2}}),
      graph.add_value(
          {.name = "map", .dtype = DType::Map, .content = {DType::Float32, DType::Int64}})};
  for (const Attribute& rule :
       {texts_attribute("separators", {" ", "[1-4]"}), string_attribute("tokenexp", "\\d")}) {
    const ValueId tokens = add("com.microsoft", "Tokenizer", graph.inputs[0],
                               {rule, int_attribute("mark", 1), int_attribute("mincharnum", 1),
                                string_attribute("pad_value", "#")});
    add("com.microsoft", "MurmurHash3", tokens, {int_attribute("seed", 1)});
    add("ai.onnx.ml", "CategoryMapper", tokens,
        {texts_attribute("cats_strings", {"5", "#"}), ints_attribute("cats_int64s", {1, 2})});
  }
  add("ai.onnx.ml", "CastMap", graph.inputs[1], {string_attribute("map_form", "SPARSE")});
  const ValueId row = add("ai.onnx.ml", "DictVectorizer", graph.inputs[1],
                          {ints_attribute("int64_vocabulary", {1, 7})});
  add("ai.onnx.ml", "ZipMap", row, {texts_attribute("classlabels_strings", {"a", "b"})});
  return export_onnx(graph);
}

// Most of a small program is the padding before its sections, where a mutation is wasted.
void remove_padding(const fs::path& file) {
  std::string bytes(map_file(file).get().text());
  ProgramHeader header;
  std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof(header));
  const size_t start = round_up(sizeof(header) + header.index_size, kAlignment);
  bytes.erase(start, header.data_offset - start);
  header.data_offset = start;
  std::memcpy(bytes.data(), &header, sizeof(header));
  write_file(file, bytes).get();
}

void add_model(const fs::path& corpora, const std::string& name, std::string_view onnx) {
  constexpr size_t kLargestSeed = 4096;
  if (onnx.size() > kLargestSeed) return;
  Result<Model> model = import_onnx(copy_bytes(onnx.data(), onnx.size()), {});
  write_file(corpora / "onnx" / name, onnx).get();
  if (!model) return;
  write_file(corpora / "kernels" / name, onnx).get();
  SavedWork saved{{{"portable", "0.1.0", "build", "device", {}}}, {{{{2, 2, 2}}, {}, {0}}}, {}};
  saved.backends[0].blobs[{}] = {{copy_bytes("blob", 4), {}}, "tag"};
  write_program_file({name, {{"forward", std::move(*model), std::move(saved)}}},
                     corpora / "program" / name)
      .get();
  remove_padding(corpora / "program" / name);
}

// The plugin check's drawings of ai.onnx.ml and com.microsoft, of which ONNX's tests have few.
void add_drawn_models(const fs::path& corpora) {
  std::mt19937 random(1);
  for (const ops::Operator& op : ops::operator_table()) {
    if (op.domain.empty() || op.infer == nullptr) continue;
    const Pattern pattern = parse_pattern({"p", formatted("{}::{}", op.domain, op.name)}).get();
    if (!check::foreign_operators(pattern).empty()) continue;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const Result<check::Drawing> drawing = check::draw(pattern, DType::Float32, random);
      if (drawing)
        add_model(corpora, formatted("{}.{}-{}", op.domain, op.name, attempt),
                  export_onnx(drawing->graph));
    }
  }
}

// A model for each operator that has no drawing and is not among ONNX's tests.
void add_rare_operators(const fs::path& corpora) {
  const Attribute shape = ints_attribute("shape", {2, 3});
  const Attribute seed = float_attribute("seed", 1);
  const Attribute alpha = float_attribute("alpha", 2);
  const auto add = [&](Node node, const std::vector<ConstantPtr>& others = {}) {
    Graph graph;
    graph.inputs = {graph.add_value({"x", DType::Float32, Shape{2, 3}})};
    if (node.find("shape") == nullptr) node.inputs = graph.inputs;
    for (const ConstantPtr& other : others) node.inputs.push_back(graph.add_constant(other));
    node.outputs = graph.outputs = {graph.add_value({})};
    node.version = 1;
    graph.nodes = {node};
    add_model(corpora, node.op, export_onnx(graph));
  };
  add({.op = "RandomNormal", .attributes = {shape, seed, float_attribute("scale", 2)}});
  add({.op = "RandomUniform", .attributes = {shape, seed, float_attribute("low", -1)}});
  add({.op = "RandomNormalLike", .attributes = {seed, int_attribute("dtype", 1)}});
  add({.op = "RandomUniformLike", .attributes = {seed, float_attribute("high", 2)}});
  add({.op = "Multinomial", .attributes = {seed, int_attribute("sample_size", 2)}});
  add({.op = "ConstantFill", .attributes = {shape, float_attribute("value", 2)}});
  add({.op = "ParametricSoftplus", .attributes = {alpha}});
  add({.op = "ScaledTanh", .attributes = {alpha}});
  add({.op = "Unique", .domain = "com.microsoft"});
  add({.op = "Pad", .domain = "com.microsoft"}, {make_constant<int64_t>({1, 4}, {0, 1, 1, 0})});
}

// With a case's inputs as weights, mutations reach the data that kernels read. The first is left an
// input where there are others, so that the node is not folded and other backends are offered it.
void add_case(const fs::path& corpora, const fs::path& folder) {
  const Result<SharedBytes> onnx = map_file(folder / "model.onnx");
  std::optional<fuzz::WireTree> model = onnx ? fuzz::read_tree(onnx->text()) : std::nullopt;
  if (!model) return;
  const auto graph = std::ranges::find(*model, onnx::ModelField::Graph, &fuzz::WireField::tag);
  if (graph == model->end()) return;
  const auto add_weight = [&](int index) {
    const auto tensor = map_file(folder / formatted("test_data_set_0/input_{}.pb", index));
    if (!tensor) return false;
    graph->fields.push_back(
        {.tag = onnx::GraphField::Initializer, .bytes = std::string(tensor->text())});
    return true;
  };
  for (int index = 1; add_weight(index);) ++index;
  add_model(corpora, folder.filename(), fuzz::write_tree(*model));
  if (add_weight(0)) {
    add_model(corpora, folder.filename().string() + "-folded", fuzz::write_tree(*model));
  }
}

void write_seeds(const fs::path& corpora, const std::vector<fs::path>& folders) {
  for (const char* target : {"onnx", "kernels", "npy", "program"}) {
    fs::create_directories(corpora / target);
  }
  const Tensor tensor = Tensor::copy<int16_t>({2, 1, 2}, {1, 2, 3, 4}).get();
  std::string npy = to_npy(tensor).get();
  write_file(corpora / "npy/plain", npy).get();
  write_file(corpora / "npy/fortran", npy.replace(npy.find("False"), 5, "True ")).get();
  write_file(corpora / "npy/proto", to_tensor_proto(tensor, "t")).get();

  const Tensor words = Tensor::strings({2}, {"a", "\xc3\xa9t\xc3\xa9"}).get();
  const Tensor map = Tensor::map(words, words).get();
  write_file(corpora / "npy/strings", to_npy(words).get()).get();
  write_file(corpora / "npy/map", to_value_proto(map, "m", false)).get();
  write_file(corpora / "npy/sequence", to_value_proto(Tensor::sequence({map}).get(), "s", true))
      .get();

  add_model(corpora, "small", small_model());
  add_model(corpora, "text", text_model());
  add_drawn_models(corpora);
  add_rare_operators(corpora);
  for (const fs::path& cases : folders) {
    for (const fs::directory_entry& entry : fs::directory_iterator(cases)) add_case(corpora, entry);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: fuzz_seeds CORPORA [CASES...]\n", stderr);
    return 2;
  }
  try {
    write_seeds(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "fuzz_seeds: %s\n", exception.what());
    return 1;
  }
  return 0;
}
