// Scratch folders and child processes for tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tenon::test {

/// Removed, with its contents, at the end of the test.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }
  /// Makes the folders on the way, and returns the file's path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& file);

std::filesystem::path source_dir();
std::filesystem::path build_dir();
/// Where the build leaves the fixture plugin of this name.
std::filesystem::path fixture_dir(std::string_view name);

struct Finished {
  /// 128 plus the signal if one ended it.
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs a program, found on PATH, with no shell. Start with "env" to set variables.
Finished run_program(std::vector<std::string> command);
/// Runs the built `tenon`.
Finished run_tenon(std::vector<std::string> arguments);

}  // namespace tenon::test
