#include "platform/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "base/error.hpp"
#include "platform/file_snapshot.hpp"

namespace tenon {
namespace {

// A named deleter, so that release_mapped_pages can recognise a mapping by its owner.
struct Unmap {
  size_t size;
  void operator()(void* start) const { munmap(start, size); }
};

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

Error system_failure(const std::filesystem::path& path, std::string_view action) {
  const int number = errno;
  return make_error(number == ENOENT ? ErrorCode::NotFound : ErrorCode::Failed, "{}: cannot {}: {}",
                    printable(path.native()), action, std::generic_category().message(number));
}

OpenFile open_regular_file(const std::filesystem::path& path) {
  FileDescriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts = {};
  if (!fd || fstat(fd.get(), &facts) != 0) throw Exception(system_failure(path, "read"));
  if (!S_ISREG(facts.st_mode)) {
    raise(ErrorCode::InvalidArgument, "{}: expected a file, but it is {}", printable(path.native()),
          S_ISDIR(facts.st_mode) ? "a folder" : "a pipe, socket or device");
  }
  return {std::move(fd), static_cast<size_t>(facts.st_size)};
}

SharedBytes map_open_file(const std::filesystem::path& path, const OpenFile& file) {
  if (file.size == 0) return {};
  void* start = mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE, file.fd.get(), 0);
  if (start == MAP_FAILED) throw Exception(system_failure(path, "map"));
  return {{static_cast<const std::byte*>(start), file.size},
          std::shared_ptr<void>(start, Unmap{file.size})};
}

Result<SharedBytes> map_file(const std::filesystem::path& path) {
  return guarded(
      [&]() -> Result<SharedBytes> { return map_open_file(path, open_regular_file(path)); });
}

size_t file_size_limit() {
  rlimit limit = {};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

void require_within_file_limit(std::string_view what, size_t size) {
  const size_t limit = file_size_limit();
  if (size <= limit) return;
  raise(ErrorCode::Failed, "{}: File too large: {} bytes, and the limit (ulimit -f) is {}", what,
        size, limit);
}

void release_mapped_pages(const SharedBytes& part) {
  const FileSnapshot* snapshot = FileSnapshot::holding(part);
  if (snapshot != nullptr ? !snapshot->is_mapped()
                          : std::get_deleter<Unmap>(part.owner) == nullptr) {
    return;
  }
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(part.data());
  const size_t skipped = round_up(address, page) - address;
  if (part.size() < skipped + page) return;
  madvise(const_cast<std::byte*>(part.data()) + skipped, (part.size() - skipped) / page * page,
          MADV_DONTNEED);
}

Result<std::unique_ptr<AtomicFile>> AtomicFile::create(const std::filesystem::path& target) {
  static std::atomic<uint64_t> serial = 0;
  while (true) {
    auto temporary = target.parent_path() / formatted("{}{}-{}", kPrefix, getpid(), serial++);
    FileDescriptor fd(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fd) return std::make_unique<AtomicFile>(target, std::move(temporary), std::move(fd));
    if (errno != EEXIST) return system_failure(target, "write");
  }
}

AtomicFile::AtomicFile(std::filesystem::path target, std::filesystem::path temporary,
                       FileDescriptor fd)
    : target_(std::move(target)), temporary_(std::move(temporary)), fd_(std::move(fd)) {
  flock(fd_.get(), LOCK_EX | LOCK_NB);  // shows that its writer lives
}

void AtomicFile::remove_if_abandoned(const std::filesystem::path& file) {
  if (!file.filename().native().starts_with(kPrefix)) return;
  const FileDescriptor fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts = {};
  // An empty file may be so new that its writer has yet to lock it.
  if (!fd || fstat(fd.get(), &facts) != 0 || facts.st_size == 0) return;
  if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) unlink(file.c_str());
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

Status AtomicFile::write(const void* data, size_t size) {
  return guarded([&]() -> Status {
    size_ += size;
    require_within_file_limit(printable(target_.native()) + ": cannot write", size_);
    const auto* next = static_cast<const char*>(data);
    while (size > 0) {
      const ssize_t written = ::write(fd_.get(), next, size);
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return system_failure(target_, "write");
      next += written;
      size -= static_cast<size_t>(written);
    }
    return {};
  });
}

Status AtomicFile::commit(bool durable) {
  if ((durable && fsync(fd_.get()) != 0) || rename(temporary_.c_str(), target_.c_str()) != 0) {
    return system_failure(target_, "write");
  }
  temporary_.clear();
  return {};
}

Status write_file(const std::filesystem::path& target, std::string_view bytes) {
  return guarded([&] {
    const std::unique_ptr<AtomicFile> file = AtomicFile::create(target).get();
    file->write(bytes.data(), bytes.size()).get();
    return file->commit();
  });
}

}  // namespace tenon
