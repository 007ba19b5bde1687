// A host with the echo fixtures, and its log.
#pragma once

#include <tenon/tenon.hpp>

#include "support/counting.hpp"
#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

class EchoHost : public ::testing::Test {
 protected:
  /// The installed backends other than portable stay out of it.
  Host open(const std::string& config = "{}", HostOptions options = {}) {
    options.config_file = dir.write("config.json", config);
    options.plugin_dirs = {fixture_dir("echo"), fixture_dir("echo_c")};
    if (options.use.empty() && options.prefer.empty())
      options.prefer = {"echo", "echo_c", "portable"};
    options.log = log.callback();
    return Host::open(options).get();
  }

  static Program relu(const Shape& shape = {2}) {
    ModelBuilder model;
    return model.output(model.node("Relu", {model.input("x", shape)}, {}, "relu")).program();
  }

  static LoadBackendOptionsMap echo_options(const LoadBackendOptionsMap::Options& options) {
    LoadBackendOptionsMap map;
    for (const auto& [key, value] : options) map.set("echo", key, value);
    return map;
  }

  static std::vector<Tensor> floats(const std::vector<float>& elements) {
    return {Tensor::copy({static_cast<int64_t>(elements.size())}, elements).get()};
  }

  static std::vector<float> answer(const Module& module,
                                   const std::vector<float>& input = {-1, 2}) {
    return elements_of(module.run(floats(input)).get().at(0));
  }

  size_t logged(std::string_view text) const { return count_of(text, log.text); }

  TempDir dir;
  CapturedLog log;
};

using ::testing::ElementsAre;
using ::testing::Not;

}  // namespace tenon::test
