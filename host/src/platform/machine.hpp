// Facts about this machine and this process.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

/// "x86_64" or "aarch64".
std::string_view machine_architecture();

/// Whether the CPU has the feature and the OS enables it. Nothing for a name that is not known on
/// this architecture. Names are those of /proc/cpuinfo; case, '_', '-' and '.' are ignored.
std::optional<bool> has_cpu_feature(std::string_view name);

/// The CPUs that affinity and the cgroup quota leave to this process; at least 1.
int usable_cpus();
/// The tightest quota of this process's cgroup and those above it, rounded up; 0 for none. `root`
/// stands for "/".
int cgroup_cpu_quota(const std::filesystem::path& root = "/");

/// Empty if it is not set, and always in a setuid process.
std::string environment_variable(const char* name);
/// Each as "NAME=value"; none in a setuid process.
std::vector<std::string> environment_variables();

/// Changes at a reboot, and with the user and groups of this process.
std::string boot_and_user();

std::vector<int> child_processes(int parent);

/// Which ways of restricting this process are on, as a number: seccomp, and the ban on making
/// memory executable.
uint64_t process_restrictions();

/// The running program's file, with no links in it; empty if it cannot be told.
std::filesystem::path path_of_program();

/// The qemu-user that runs this process, with its flags; empty on real hardware. The kernel cannot
/// start our programs by itself there, unless root has told it how.
std::vector<std::string> emulator_command();

/// The lib/tenon folder of the installation that holds this code, wherever that was moved to.
const std::filesystem::path& installation_folder();
std::filesystem::path worker_program();

}  // namespace tenon
