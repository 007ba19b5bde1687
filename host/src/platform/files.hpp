// Mapping files, and replacing them atomically.
#pragma once

#include <filesystem>
#include <tenon/result.hpp>
#include <utility>

#include "base/bytes.hpp"

namespace tenon {

/// Closes a descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// "path: cannot read: No such file or directory", from errno.
Error system_failure(const std::filesystem::path& path, std::string_view action);

struct OpenFile {
  FileDescriptor fd;
  size_t size = 0;
};

/// For reading. Anything but a regular file, a FIFO too, throws at once. Errors name the path.
OpenFile open_regular_file(const std::filesystem::path& path);
/// Read-only. `path` is for errors.
SharedBytes map_open_file(const std::filesystem::path& path, const OpenFile& file);
/// Both of those. Later writes to the file show through; FileSnapshot is proof against them.
Result<SharedBytes> map_file(const std::filesystem::path& path);

/// Lets the kernel take back the pages of `part` if they belong to a mapped file or snapshot; they
/// are read again if touched. Does nothing to other memory.
void release_mapped_pages(const SharedBytes& part);

/// The largest file that this process may make (`ulimit -f`), shared memory included. Passing it
/// raises SIGXFSZ, which ends the application, so every writer asks first.
size_t file_size_limit();
/// Throws, naming `what`, if `size` is past that limit.
void require_within_file_limit(std::string_view what, size_t size);

/// Writes beside its target, and takes the target's name only on commit(): a reader sees the old
/// file or the whole new one. Errors name the target.
class AtomicFile {
 public:
  static Result<std::unique_ptr<AtomicFile>> create(const std::filesystem::path& target);
  AtomicFile(std::filesystem::path target, std::filesystem::path temporary, FileDescriptor fd);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  Status write(const void* data, size_t size);
  /// `durable` also waits for the disk.
  Status commit(bool durable = false);

  /// Removes `file` if it is an unfinished one whose writer has died.
  static void remove_if_abandoned(const std::filesystem::path& file);

  /// What the names of unfinished files start with.
  static constexpr std::string_view kPrefix = ".tenon-part-";

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  FileDescriptor fd_;
  size_t size_ = 0;
};

Status write_file(const std::filesystem::path& target, std::string_view bytes);

}  // namespace tenon
