// Two models, for the packer and the NPU fixtures, and hosts to run them on.
#pragma once

#include <tenon/tenon.hpp>

#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

class Programs : public ::testing::Test {
 protected:
  static constexpr int64_t kWidth = 2048;

  /// Serves with `first`, then portable. Clears the log.
  Host open(const std::string& first, const std::vector<std::string>& set = {},
            const std::string& config = "") {
    log.text.clear();
    const std::string others = R"("onednn": {"enabled": false}, "vulkan": {"enabled": false})";
    const bool has_backends = config.find("\"backends\": {") != std::string::npos;
    std::string text = has_backends ? config : R"("backends": {}, )" + config;
    text.insert(text.find("\"backends\": {") + 13, others + ',');
    HostOptions options{.config_file = dir.write("config.json", '{' + text + '}'),
                        .set = set,
                        .log = log.callback()};
    if (first != "portable") options.plugin_dirs = {fixture_dir(first)};
    return Host::open(options).get();
  }

  /// x * weights + 1, where the weights are folded from a stored tensor.
  static ModelBuilder scaling(float first_weight = 0) {
    std::vector<float> weights(kWidth);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = -first_weight - static_cast<float>(i);
    ModelBuilder model;
    const ValueId x = model.input("x", {-1, kWidth});
    const ValueId product =
        model.node("Mul", {x, model.node("Neg", {model.constant({kWidth}, weights)})}, {}, "scale");
    model.output(model.node("Add", {product, model.constant<float>({}, {1})}));
    return model;
  }

  static ::testing::AssertionResult scales(const Result<Module>& module, int64_t rows = 1,
                                           float first_weight = 0) {
    if (!module) return ::testing::AssertionFailure() << module.error().message;
    const auto outputs = module->run(
        std::vector{Tensor::copy({rows, kWidth}, std::vector<float>(rows * kWidth, 3)).get()});
    if (!outputs) return ::testing::AssertionFailure() << outputs.error().message;
    std::vector<float> expected(rows * kWidth);
    for (size_t i = 0; i < expected.size(); ++i)
      expected[i] = (3 * (first_weight + static_cast<float>(i % kWidth))) + 1;
    return same_answer(outputs->at(0), Tensor::copy({rows, kWidth}, expected).get(), 0);
  }

  /// A quantised 2x2 convolution of a 3x3 image.
  static ModelBuilder quantised() {
    ModelBuilder model;
    const auto with_scale = [&](const std::string& op, ValueId value, float scale, int8_t zero) {
      return model.node(
          op, {value, model.constant<float>({}, {scale}), model.constant<int8_t>({}, {zero})});
    };
    const ValueId x =
        with_scale("DequantizeLinear", model.input("x", {-1, 1, 3, 3}, DType::Int8), 0.5F, 1);
    const ValueId w = with_scale("DequantizeLinear",
                                 model.constant<int8_t>({1, 1, 2, 2}, {1, 2, 3, -4}), 0.25F, 0);
    model.output(with_scale("QuantizeLinear", model.node("Conv", {x, w}), 0.125F, 5));
    return model;
  }

  static ::testing::AssertionResult convolves(const Result<Module>& module,
                                              std::string_view method = {}) {
    if (!module) return ::testing::AssertionFailure() << module.error().message;
    const auto outputs = module->run(
        method, std::vector{Tensor::copy<int8_t>({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}).get()});
    if (!outputs) return ::testing::AssertionFailure() << outputs.error().message;
    return same_answer(outputs->at(0), Tensor::copy<int8_t>({1, 1, 2, 2}, {0, 2, 6, 8}).get());
  }

  std::filesystem::path compiled(const Host& host, const ModelBuilder& model,
                                 const std::string& name = "model.tenon") {
    compile(host, {{model.program()}}, dir / name).get();
    return dir / name;
  }

  bool logged(std::string_view text) const { return log.text.find(text) != std::string::npos; }

  TempDir dir;
  CapturedLog log;
};

}  // namespace tenon::test
