#include "platform/file_facts.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "base/text.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

int64_t nanoseconds_of(const timespec& time) {
  return static_cast<int64_t>((static_cast<uint64_t>(time.tv_sec) * 1'000'000'000) +
                              static_cast<uint64_t>(time.tv_nsec));
}

FileStamp stamp_from(const struct stat& facts) {
  return {facts.st_dev, facts.st_ino, facts.st_size, nanoseconds_of(facts.st_mtim),
          nanoseconds_of(facts.st_ctim)};
}

}  // namespace

FileStamp stamp_of(const std::string& path) {
  struct stat facts = {};
  return stat(path.c_str(), &facts) == 0 ? stamp_from(facts) : FileStamp{};
}

FileStamp stamp_of(const FileDescriptor& file) {
  struct stat facts = {};
  return fstat(file.get(), &facts) == 0 ? stamp_from(facts) : FileStamp{};
}

FileStamp StatCache::stamp(const std::string& path) {
  const auto [entry, added] = stamps_.try_emplace(path);
  if (added) entry->second = stamp_of(path);
  return entry->second;
}

StatCache::Place StatCache::visit(const std::string& path, int links) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {};
  if (const auto found = places_.find(path); found != places_.end()) return found->second;
  const Place folder = visit(path.substr(0, slash), links);
  return places_[path] = enter(folder, path.substr(slash + 1), links);
}

StatCache::Place StatCache::enter(const Place& folder, const std::string& name, int links) {
  constexpr int kMaxLinks = 40;
  if (!folder.writable_part.empty() || name.empty() || name == ".") return folder;
  if (name == "..") return visit(folder.real.substr(0, folder.real.rfind('/')), links);
  Place place = {folder.real + '/' + name};
  struct stat facts = {};
  if (lstat(place.real.c_str(), &facts) != 0) return place;
  if (folder.shared && facts.st_uid != 0 && facts.st_uid != geteuid()) {
    place.writable_part = folder.real;
  } else if (S_ISLNK(facts.st_mode)) {
    std::error_code failure;
    const std::string target = std::filesystem::read_symlink(place.real, failure);
    if (failure || links >= kMaxLinks) return place;
    return visit(target.starts_with('/') ? target : folder.real + '/' + target, links + 1);
  } else if ((facts.st_mode & S_IWOTH) != 0) {
    place.shared = S_ISDIR(facts.st_mode) && (facts.st_mode & S_ISVTX) != 0;
    if (!place.shared) place.writable_part = place.real;
  }
  stamps_.try_emplace(place.real, stamp_from(facts));
  return place;
}

bool is_private_folder(const std::filesystem::path& folder, bool create) {
  if (create) {
    std::error_code ignored;
    std::filesystem::create_directories(folder.parent_path(), ignored);
    mkdir(folder.c_str(), 0700);
  }
  struct stat facts = {};
  return lstat(folder.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) &&
         facts.st_uid == geteuid() && (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::filesystem::path user_cache_folder() {
  const std::filesystem::path caches = environment_variable("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "tenon";
  // After sudo, HOME may still be the other user's.
  const std::filesystem::path home = environment_variable("HOME");
  struct stat facts = {};
  if (home.is_absolute() && stat(home.c_str(), &facts) == 0 && facts.st_uid == geteuid()) {
    return home / ".cache/tenon";
  }
  return formatted("/tmp/tenon-{}", geteuid());
}

std::optional<SmallFile> read_small_file(const std::string& path, size_t limit) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  struct stat facts = {};
  if (!file || fstat(file.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) return std::nullopt;
  SmallFile small = {std::string(std::min(limit, static_cast<size_t>(facts.st_size)), '\0')};
  const ssize_t got = read(file.get(), small.bytes.data(), small.bytes.size());
  if (got != static_cast<ssize_t>(small.bytes.size())) return std::nullopt;
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  small.age = static_cast<double>(nanoseconds_of(now) - nanoseconds_of(facts.st_mtim)) / 1e9;
  return small;
}

std::string path_of(const FileDescriptor& file) {
  return formatted("/proc/self/fd/{}", file.get());
}

}  // namespace tenon
