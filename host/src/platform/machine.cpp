#include "platform/machine.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.hpp"
#include "platform/affinity.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

constexpr std::string_view kWorkerName = "tenon-worker";

/// For files under /proc and /sys, which cannot be mapped. Empty if it cannot be read.
std::string read_kernel_file(const std::filesystem::path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block;
  for (ssize_t got = 0; file && (got = read(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<size_t>(got));
  }
  return text;
}

/// Removes and returns what comes before the next separator.
std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

/// 0 if it does not start with one.
int64_t leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

int64_t quota_in(const std::filesystem::path& group, bool unified) {
  const std::string text = read_kernel_file(group / (unified ? "cpu.max" : "cpu.cfs_quota_us"));
  const int64_t quota = leading_number(text);
  if (quota <= 0) return 0;
  const int64_t period = leading_number(unified ? text.substr(text.find(' ') + 1)
                                                : read_kernel_file(group / "cpu.cfs_period_us"));
  return period <= 0 ? 0 : (quota + period - 1) / period;
}

std::filesystem::path file_of_this_code() {
  Dl_info info = {};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&file_of_this_code), &info, reinterpret_cast<void**>(&map),
          RTLD_DL_LINKMAP);
  std::error_code ignored;
  if (map == nullptr || map->l_name[0] == '\0') return path_of_program();
  // The loader made this absolute when it loaded the library, before any change of directory.
  std::string origin(PATH_MAX, '\0');
  std::filesystem::path file = map->l_name;
  if (file.is_relative() && dlinfo(map, RTLD_DI_ORIGIN, origin.data()) == 0) {
    file = origin.c_str() / file.filename();
  }
  return std::filesystem::weakly_canonical(file, ignored);
}

std::filesystem::path find_installation() {
  const std::filesystem::path here = file_of_this_code().parent_path();
  const std::filesystem::path above = here.parent_path();
  struct stat own = {};
  stat(here.c_str(), &own);
  // This code may be in bin/ or lib/, in lib64/, in a Python package's root, or two levels down.
  for (const auto& folder : {above / "lib/tenon", here / "tenon", here / "lib/tenon",
                             above.parent_path() / "lib/tenon"}) {
    struct stat worker = {};
    if (stat((folder / kWorkerName).c_str(), &worker) != 0) continue;
    // Above an installation there may be a folder such as /tmp, where anyone can leave a file.
    if (worker.st_uid == own.st_uid || worker.st_uid == 0 || worker.st_uid == geteuid()) {
      return folder;
    }
  }
  return here.filename() == "bin" ? above / "lib/tenon" : here / "tenon";
}

}  // namespace

std::string_view machine_architecture() {
#if defined(__x86_64__)
  return "x86_64";
#elif defined(__aarch64__)
  return "aarch64";
#else
#error "Tenon runs on x86-64 and aarch64"
#endif
}

int cgroup_cpu_quota(const std::filesystem::path& root) {
  const std::string groups = read_kernel_file(root / "proc/self/cgroup");
  int64_t tightest = 0;
  for (std::string_view rest = groups; !rest.empty();) {
    std::string_view line = take_field(rest, '\n');
    take_field(line, ':');
    const std::string controllers(take_field(line, ':'));
    const bool unified = controllers.empty();
    if (!unified && formatted(",{},", controllers).find(",cpu,") == std::string::npos) continue;
    // In a container the mount's root is the group itself, which the walk upwards also reaches.
    const std::filesystem::path mount = root / "sys/fs/cgroup" / controllers;
    for (auto group = std::filesystem::path(line).relative_path();; group = group.parent_path()) {
      const int64_t quota = quota_in(mount / group, unified);
      if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return static_cast<int>(std::min<int64_t>(tightest, INT_MAX));
}

int usable_cpus() {
  const int cpus = std::max(1, CpuSet::usable().count());
  const int quota = cgroup_cpu_quota();
  return quota > 0 ? std::min(cpus, quota) : cpus;
}

std::string environment_variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> environment_variables() {
  std::vector<std::string> variables;
  if (getauxval(AT_SECURE) != 0 || environ == nullptr) return variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

std::string boot_and_user() {
  std::string text = read_kernel_file("/proc/sys/kernel/random/boot_id");
  std::vector<gid_t> groups(static_cast<size_t>(std::max(0, getgroups(0, nullptr))));
  if (getgroups(static_cast<int>(groups.size()), groups.data()) < 0) groups.clear();
  groups.push_back(getegid());
  for (const gid_t group : groups) text += formatted(" {}", group);
  return formatted("{} {}", text, geteuid());
}

std::vector<int> child_processes(int parent) {
  std::vector<int> children;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc", failure), end; entry != end;
       entry.increment(failure)) {
    const auto id = static_cast<int>(leading_number(entry->path().filename().native()));
    if (id == 0) continue;
    // "pid (name) state parent ...", where the name may hold anything.
    const std::string facts = read_kernel_file(entry->path() / "stat");
    const size_t name_end = facts.rfind(") ");
    if (name_end == std::string::npos || name_end + 4 >= facts.size()) continue;
    if (leading_number(facts.substr(name_end + 4)) == parent) children.push_back(id);
  }
  return children;
}

uint64_t process_restrictions() {
  constexpr int kGetMdwe = 66;  // PR_GET_MDWE, since Linux 6.3
  const auto seccomp = static_cast<uint32_t>(prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L));
  return (uint64_t{seccomp} << 32U) | static_cast<uint32_t>(prctl(kGetMdwe, 0L, 0L, 0L, 0L));
}

std::filesystem::path path_of_program() {
  std::error_code failure;
  std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", failure);
  // Without /proc, use the path given to exec. A setuid program must not trust that one.
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number
  const auto* started_as = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (!failure || started_as == nullptr || getauxval(AT_SECURE) != 0) return program;
  return std::filesystem::canonical(started_as, failure);
}

// qemu shows the guest's own under /proc/self, and leaves /proc/thread-self as it is.
std::vector<std::string> emulator_command() {
  std::error_code failure;
  const std::filesystem::path real =
      std::filesystem::read_symlink("/proc/thread-self/exe", failure);
  if (!real.filename().native().starts_with("qemu-") || real == path_of_program() ||
      access(real.c_str(), X_OK) != 0) {
    return {};
  }
  const std::string whole = read_kernel_file("/proc/thread-self/cmdline");
  const std::string guest = read_kernel_file("/proc/self/cmdline");
  std::string_view flags(whole.data(), whole.size() - std::min(guest.size(), whole.size()));
  take_field(flags, '\0');
  std::vector<std::string> command = {real};
  if (!flags.starts_with('-')) return command;
  while (!flags.empty()) command.emplace_back(take_field(flags, '\0'));
  return command;
}

const std::filesystem::path& installation_folder() {
  static const std::filesystem::path folder = find_installation();
  return folder;
}

std::filesystem::path worker_program() { return installation_folder() / kWorkerName; }

}  // namespace tenon
