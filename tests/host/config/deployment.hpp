// A folder with a config file and copies of the echo fixture, which logs what its init is given.
#pragma once

#include <sstream>
#include <tenon/tenon.hpp>

#include "support/files.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

class Deployment : public ::testing::Test {
 protected:
  Deployment() { install("echo", "1.0.0"); }

  /// Rewrites the fixture's manifest. `options` and `members` are added to it, with commas after.
  std::filesystem::path install(const std::string& id, const std::string& version,
                                const std::string& options = "", const std::string& members = "") {
    std::string text = read_file(fixture_dir("echo") / "echo.json");
    const auto replace = [&](const std::string& old, const std::string& with) {
      text.replace(text.find(old), old.size(), with);
    };
    replace(R"("echo")", '"' + id + '"');
    replace("1.0.0", version);
    replace(R"("options": {)", members + R"("options": {)" + options);
    const auto manifest = dir.write("mes plugins é/" + id + version + "/plugin.json", text);
    std::filesystem::copy_file(fixture_dir("echo") / "libfixture_echo.so",
                               manifest.parent_path() / "libfixture_echo.so");
    return manifest;
  }

  /// `members` start on line 2.
  std::filesystem::path write_config(const std::string& members) const {
    return dir.write("deploy.json", R"({"plugin_dirs": ["mes plugins é"], "cache_dir": "cache",)" +
                                        ('\n' + members) + '}');
  }

  Result<Host> open(const std::string& members, HostOptions overrides = {}) {
    log.text.clear();
    overrides.config_file = write_config(members);
    overrides.log = log.callback();
    return Host::open(overrides);
  }

  /// The two Relus differ in shape, so each gets a delegate of its own.
  static ModelBuilder three_nodes() {
    ModelBuilder model;
    const ValueId first = model.node("Relu", {model.input("x", {2})}, {}, "/body/Relu");
    const ValueId repeats = model.constant<int64_t>({1}, {2});
    const ValueId longer = model.node("Tile", {first, repeats}, {}, "/body/Tile");
    model.output(model.node("Relu", {longer}, {}, "/fc/Relu"));
    return model;
  }

  Result<Module> load(const std::string& members, const HostOptions& overrides = {},
                      const LoadBackendOptionsMap& options = {},
                      const LoadSettings& settings = {}) {
    const Result<Host> host = open(members, overrides);
    if (!host) return host.error();
    return Module::load(host.get(), dir.write("net.onnx", three_nodes().bytes()), options,
                        settings);
  }

  /// The line logged by each init of that backend.
  std::vector<std::string> inits(const std::string& id = "echo") const {
    std::vector<std::string> found;
    std::istringstream lines(log.text);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(id + ": init ")) found.push_back(line);
    }
    return found;
  }

  TempDir dir;
  CapturedLog log;
};

}  // namespace tenon::test
