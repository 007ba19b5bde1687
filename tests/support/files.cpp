#include "support/files.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "platform/machine.hpp"

namespace tenon::test {

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "tenon-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempDir::write(const std::filesystem::path& name,
                                     std::string_view bytes) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string read_file(const std::filesystem::path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

std::filesystem::path source_dir() { return TENON_SOURCE_DIR; }

std::filesystem::path build_dir() { return TENON_BUILD_DIR; }

std::filesystem::path fixture_dir(std::string_view name) { return build_dir() / "fixtures" / name; }

Finished run_program(std::vector<std::string> command) {
  // Under an emulator our own programs need it too, also behind a shell or `env`.
  const auto own = std::ranges::find_if(command, [](const std::filesystem::path& word) {
    return word.native().starts_with((build_dir() / "bin").native()) ||
           (word.is_absolute() &&
            (word.filename() == "tenon" || word.filename() == "tenon-worker"));
  });
  const std::vector<std::string> emulator = emulator_command();
  if (own != command.end()) command.insert(own, emulator.begin(), emulator.end());
  const TempDir dir;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, (dir / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, (dir / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw std::runtime_error("cannot run " + command[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(dir / "out"),
          read_file(dir / "err")};
}

Finished run_tenon(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), build_dir() / "bin" / "tenon");
  return run_program(std::move(arguments));
}

}  // namespace tenon::test
