// An application that uses the C++ API broadly: `application FIXTURES PLUGIN_FOLDER`.
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <source_location>
#include <tenon/tenon.hpp>

namespace {

namespace fs = std::filesystem;
using tenon::ErrorCode;
using tenon::Tensor;
using Tensors = std::vector<Tensor>;

void expect(bool holds, std::source_location place = std::source_location::current()) {
  if (!holds) throw std::runtime_error("line " + std::to_string(place.line()) + " does not hold");
}

std::string read(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

struct Case {
  Case(const std::string& name, const tenon::Shape& in, const tenon::Shape& out)
      : x(load(name + ".x.npy", in)), y(load(name + ".y.npy", out)) {}

  // The elements are the end of a .npy file.
  static Tensor load(const std::string& name, const tenon::Shape& shape) {
    const std::string bytes = read("models/" + name);
    Tensor tensor = Tensor::allocate(tenon::DType::Float32, shape).get();
    std::memcpy(tensor.data(), &bytes.at(bytes.size() - tensor.byte_size()), tensor.byte_size());
    return tensor;
  }

  bool answered_by(const Tensor& made) const {
    if (made.shape() != y.shape() || made.dtype() != tenon::dtype_of<float>) return false;
    float largest = 0;
    for (const float value : y.elements<float>()) largest = std::max(largest, std::abs(value));
    return std::ranges::equal(made.elements<float>(), y.elements<float>(),
                              [=](float a, float b) { return std::abs(a - b) <= 1e-4F * largest; });
  }
  template <class Runner>
  bool passes_on(const Runner& runner) const {
    return answered_by(runner.run(Tensors{x}).get().at(0));
  }

  Tensor x;
  Tensor y;
};

Case image() { return {"image", {1, 3, 12, 12}, {1, 5}}; }
Case short_text() { return {"short", {1, 4, 16}, {1, 4, 16}}; }
Case long_text() { return {"long", {2, 9, 16}, {2, 9, 16}}; }
Case unplanned_text() { return {"unplanned", {3, 6, 16}, {3, 6, 16}}; }

void list_backends(const tenon::Host& host) {
  const std::vector<tenon::BackendInfo> all = host.backends();
  const auto vendor = std::ranges::find(all, "vendor", &tenon::BackendInfo::id);
  expect(vendor != all.end() && vendor->status == tenon::BackendStatus::Available);
  expect(tenon::status_name(vendor->status) == "available" && vendor->reason.empty());
  expect(vendor->version == "2.1.0" && vendor->priority == 80 && vendor->notes.empty());
  expect(vendor->manifest.filename() == "vendor.json" && !vendor->description.empty());
  const auto card = std::ranges::find(vendor->options, "card", &tenon::OptionSpec::key);
  expect(card->type == tenon::OptionType::Int && card->stage == tenon::OptionStage::Open);
  expect(std::get<int64_t>(*card->default_value) == 1 && std::get<int64_t>(*card->max) == 9);
  expect(host.is_available("vendor@2.1") && !host.is_available("vendor@3"));
  expect(host.available_backends().at(0) == "onednn" && host.threads() == 2);
  expect(!tenon::version().empty());
}

void run_models(const tenon::Host& host) {
  for (const std::string kind : {".onnx", ".tenon"}) {
    for (const bool replan : {false, true}) {
      const tenon::LoadSettings settings{"", replan};
      const auto convnet = tenon::Module::load(host, "models/convnet" + kind, {}, settings);
      expect(image().passes_on(convnet.get()));
      const auto encoder = tenon::Module::load(host, "models/encoder" + kind, {}, settings);
      for (const Case& text : {short_text(), long_text(), unplanned_text()}) {
        expect(text.passes_on(*encoder));
      }
    }
  }
}

void run_every_way(const tenon::Host& host) {
  const std::string bytes = read("models/encoder.onnx");
  const auto program = tenon::Program::from_bytes(std::as_bytes(std::span(bytes)), "encoder").get();
  const auto [name, dtype, shape] = program.method_meta().get().inputs().at(0);
  expect(name == "x" && tenon::dtype_name(dtype) == "float32" && tenon::dtype_bits(dtype) == 32);
  expect(shape->at(0).name == "batch" && shape->at(0).size == -1 && shape->at(2).size == 16);

  tenon::LoadBackendOptionsMap options;
  options.set("portable", "trap_nan", true);
  expect(options.contains("portable") && options.get("portable", "threads") == nullptr);
  for (const auto& [id, own] : options) expect(own == options.options(id) && options.size() == 1);
  const tenon::Method method = program.load_method(host, tenon::kDefaultMethod, options).get();
  expect(method.backends().at(0).id == "onednn" && method.meta().name() == "forward");
  expect(std::get<bool>(method.get_option("portable", "trap_nan").get()));

  const Case text = long_text();
  method.prepare(std::vector<tenon::Shape>{text.x.shape()}).get();
  const Tensor view = Tensor::view(text.x.dtype(), text.x.shape(), text.x.data()).get();
  expect(!view.owner() && text.answered_by(method.run(tenon::NamedTensors{{"x", view}})->at(0)));
  Tensors buffers{Tensor::copy(text.y.shape(), std::vector<float>(text.y.size())).get()};
  method.run(Tensors{view}, buffers).get();
  expect(text.answered_by(buffers[0]));
  auto beside = std::async(std::launch::async, [&] { return short_text().passes_on(method); });
  expect(text.passes_on(method) && beside.get());

  expect(method.run(Tensors{image().x}).error().code == ErrorCode::InvalidArgument);
  expect(tenon::Program::load("absent.onnx").error().code == ErrorCode::NotFound);
  try {
    tenon::Program::load("deploy.json").get();
    expect(false);
  } catch (const tenon::Exception& error) {
    expect(error.error().code == ErrorCode::InvalidModel);
  }
}

void run_methods(const tenon::Host& host, const fs::path& file) {
  const tenon::Module module = tenon::Module::load(host, tenon::Program::load(file).get()).get();
  expect(module.program().method_names() == std::vector<std::string>{"classify", "encode"});
  expect(module.program().default_method() == "classify" && module.program().name() == "both");
  expect(image().passes_on(module) && long_text().passes_on(module.method("encode").get()));
  module.load_method("encode", {}).get();
  expect(short_text().answered_by(module.run("encode", Tensors{short_text().x})->at(0)));
}

void compile_again(const tenon::Host& host) {
  const fs::path file = fs::temp_directory_path() / ("both-" + std::to_string(getpid()) + ".tenon");
  const tenon::Program both = tenon::Program::load("models/both.tenon").get();
  const std::vector<tenon::CompileMethod> methods = {
      {.source = tenon::Program::load("models/convnet.onnx").get(), .name = "classify"},
      {both, "encode", {{{2, 9, 16}}}, "encode"}};
  tenon::compile(host, methods, file, "both").get();
  run_methods(host, file);
  fs::remove(file);
}

// The vendor's compiler is not installed, so only the stored blobs can serve.
void run_offline(const tenon::Host& host) {
  const tenon::MethodMeta meta = tenon::Program::load("models/offline.tenon")->method_meta().get();
  expect(meta.num_backends() == 1 && meta.backend_name(0) == "vendor");
  expect(meta.uses_backend("vendor") && tenon::all_required_backends_present(meta, host));
  const tenon::Selection choice = tenon::select(host, {"absent.tenon", "models/offline.tenon"});
  expect(choice.selected == "models/offline.tenon" && choice.passed_over.size() == 1);

  for (const char* name : {"offline", "isolated"}) {
    host.start_trace();
    const auto module = tenon::Module::load(host, *choice.selected, {}, {.name = name}).get();
    expect(short_text().passes_on(module) && long_text().passes_on(module));
    expect(host.stop_trace().find("vendor layers") != std::string::npos);
    expect(!module.run(Tensors{unplanned_text().x}).ok());
    host.rescan().get();
    module.reload().get();
    expect(long_text().passes_on(module));
    module.set_option("vendor", "gain", 2.0).get();
    expect(!long_text().passes_on(module) && !module.set_option("vendor", "unit", "all"));
  }
}

}  // namespace

int main(int count, char** arguments) try {
  expect(count == 3);
  fs::current_path(arguments[1]);
  static std::string log;
  const tenon::LogCallback keep = [](tenon::LogLevel, std::string_view message) { log += message; };
  const tenon::Host host =
      tenon::Host::open({"deploy.json", {arguments[2]}, {}, {}, {}, {"onednn.threads=2"}, 0, keep})
          .get();
  list_backends(host);
  run_models(host);
  run_every_way(host);
  run_methods(host, "models/both.tenon");
  compile_again(host);
  run_offline(host);
  expect(log.find("offline.forward runs on dsp") != std::string::npos);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
