// Copies of the mimic fixture, each under an id of its own.
#pragma once

#include <tenon/host.hpp>

#include "support/files.hpp"

namespace tenon::test {

class Mimics {
 public:
  explicit Mimics(const std::vector<std::string>& ids = {"alpha", "beta"}) : ids_(ids) {
    const std::filesystem::path built = fixture_dir("mimic");
    for (const std::string& id : ids) {
      std::string text = read_file(built / "mimic.json");
      folder_.write(id + ".json", text.replace(text.find("\"mimic\""), 7, '"' + id + '"'));
    }
    std::filesystem::copy(built / "libfixture_mimic.so", folder_.path());
  }

  const TempDir& folder() const { return folder_; }

  /// They serve in their order, and then portable, with none of the other installed backends.
  HostOptions host_options(std::vector<std::string> set = {}) const {
    return {.plugin_dirs = {folder_.path()}, .use = ids_, .set = std::move(set)};
  }

 private:
  std::vector<std::string> ids_;
  TempDir folder_;
};

}  // namespace tenon::test
