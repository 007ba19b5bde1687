#include "config/config.hpp"

namespace {

using namespace tenon;

ManifestPtr installed(std::string_view id, std::string_view version) {
  const std::string text = R"({"manifest_version": 1, "abi": 1, "library": "a.so", "options": {
      "threads": {"type": "int", "default": 0, "min": 0}, "winograd": {"type": "bool", "default": true},
      "gain": {"type": "float", "default": 1}, "fpmath": {"type": "string", "default": "strict"}},
      "id": ")" + std::string(id) +
                           R"(", "version": ")" + std::string(version) + "\"}";
  return std::make_shared<const Manifest>(parse_manifest(text, "/plugins/a.json").manifest);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<ManifestPtr> manifests = {
      installed("onednn", "2.1.0"), installed("onednn", "2.2.0"), installed("portable", "1.0.0")};
  const Logger log([](LogLevel, std::string_view) {});
  const Result<Config> config = Config::parse({reinterpret_cast<const char*>(data), size},
                                              {.config_file = "/etc/deploy.json"});
  if (!config || !config->check(manifests, log)) return 0;
  for (const Scope& scope : config->scopes()) {
    config->order(scope);
    for (const ManifestPtr& manifest : manifests) {
      config->backend(*manifest, scope);
      config->options(*manifest, scope, {}, log);
    }
  }
  return 0;
}
