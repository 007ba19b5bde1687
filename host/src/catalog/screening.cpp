#include "catalog/screening.hpp"

#include <openssl/evp.h>
#include <tenon/plugin_abi.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "platform/elf.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

bool is_this_architecture(std::string_view name) {
  if (name == "amd64" || name == "x86-64") name = "x86_64";
  if (name == "arm64") name = "aarch64";
  return name == machine_architecture();
}

std::vector<std::string> unmet_requirements(const ConfiguredPlugin& plugin, StatCache& files) {
  const Requirements& needs = plugin.manifest().requirements;
  if (!needs.arch.empty() && std::ranges::none_of(needs.arch, is_this_architecture)) {
    return {formatted("needs the architecture {}, and this machine is {}",
                      printable(join(needs.arch, " or ")), machine_architecture())};
  }
  std::vector<std::string> unmet;
  for (const std::string& feature : needs.cpu_features) {
    const std::optional<bool> enabled = has_cpu_feature(feature);
    if (enabled.value_or(false)) continue;
    unmet.push_back(formatted("needs the CPU feature {}, which {}", in_quotes(feature),
                              enabled ? "this CPU lacks or the OS does not enable"
                                      : formatted("is not known on {}", machine_architecture())));
  }
  for (const std::filesystem::path& file : needs.files) {
    if (plugin.compile_only || files.stamp(file).exists()) continue;
    unmet.push_back(formatted("needs {}, which does not exist", printable(file.native())));
  }
  for (const std::string& key : needs.unknown) {
    unmet.push_back(formatted("requires {}, which this Tenon cannot check", in_quotes(key)));
  }
  return unmet;
}

std::string sha256_of(const SharedBytes& bytes) {
  std::array<unsigned char, 32> sum = {};
  if (EVP_Digest(bytes.data(), bytes.size(), sum.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    raise(ErrorCode::Failed, "OpenSSL cannot compute SHA-256");
  }
  std::string hex;
  for (const unsigned byte : sum) hex += formatted("{:02x}", byte);
  return hex;
}

}  // namespace

Verdict screen(const ConfiguredPlugin& plugin, const HostSettings& settings, StatCache& files) {
  const Manifest& manifest = plugin.manifest();
  if (plugin.scanned->fault) return {BackendStatus::BadManifest, *plugin.scanned->fault};
  if (!plugin.settings.enabled) {
    return {BackendStatus::Disabled, R"(the config sets "enabled": false)"};
  }
  if (manifest.abi != TENON_ABI_VERSION) {
    return {BackendStatus::AbiMismatch,
            formatted("its manifest says ABI {}, and this Tenon speaks ABI {}", manifest.abi,
                      TENON_ABI_VERSION)};
  }
  if (const auto unmet = unmet_requirements(plugin, files); !unmet.empty()) {
    return {BackendStatus::UnmetRequirement, join(unmet, "; ")};
  }
  if (settings.allow_writable_plugins) return {};
  for (const auto* file : {&manifest.path, &manifest.library}) {
    const std::string writable_part = files.world_writable_part(*file);
    if (writable_part.empty()) continue;
    return {BackendStatus::BadLibrary,
            formatted("any user can replace {}, since {} is writable by all; change that "
                      "(chmod o-w), or set \"allow_writable_plugins\"",
                      printable(file->filename().native()), printable(writable_part))};
  }
  return {};
}

Result<LibraryFile> screen_library(const Manifest& manifest, const BackendSettings& settings) {
  const std::string name = printable(manifest.library.filename().native());
  const Result<SharedBytes> bytes = map_file(manifest.library);
  if (!bytes) {
    std::error_code not_a_link;
    const auto target = std::filesystem::read_symlink(manifest.library, not_a_link);
    if (not_a_link || bytes.error().code != ErrorCode::NotFound) return bytes.error();
    return make_error(ErrorCode::NotFound, "{} is a link to {}, which does not exist", name,
                      printable(target.native()));
  }
  if (const auto facts = inspect_library(manifest.library, *bytes); !facts) {
    return make_error(ErrorCode::Failed, "{} {}", name, facts.error().message);
  }
  LibraryFile file = {digest_of(bytes->data(), bytes->size()).hex()};
  if (manifest.sha256.empty() && settings.trust_sha256.empty()) return file;
  const std::string sum = sha256_of(*bytes);
  if (!manifest.sha256.empty() && manifest.sha256 != sum) {
    return make_error(ErrorCode::Failed, "{} has the sha256 {}, and its manifest says {}", name,
                      sum, manifest.sha256);
  }
  file.trusted = settings.trust_sha256 == sum;
  if (!file.trusted && !settings.trust_sha256.empty()) {
    file.pin_note = "the config pins another file: this one's sha256 is " + sum;
  }
  return file;
}

}  // namespace tenon
