#include "platform/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "base/error.hpp"

namespace tenon {
namespace {

constexpr const char* kSharedMemory = "shared memory";
constexpr int kFixedSize = F_SEAL_SHRINK | F_SEAL_GROW;

[[noreturn]] void raise_memory_failure(std::string_view action) {
  throw Exception(system_failure(kSharedMemory, action));
}

FileDescriptor anonymous_file(size_t size) {
  require_within_file_limit("shared memory for an isolated backend", size);
  return FileDescriptor(memfd_create("tenon", MFD_CLOEXEC | MFD_ALLOW_SEALING));
}

}  // namespace

SharedMemory make_shared_memory(size_t size, Sharing others) {
  FileDescriptor file = anonymous_file(size);
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, kFixedSize) != 0) {
    raise_memory_failure("make");
  }
  SharedMemory memory = map_shared_memory(file, Sharing::Writable);
  // Before Linux 5.1 this seal is unknown, and only the other side's read-only mapping protects.
  if (others == Sharing::ReadOnly) fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
  memory.file = std::move(file);
  return memory;
}

SharedMemory map_shared_memory(const FileDescriptor& file, Sharing access) {
  struct stat facts = {};
  if (fstat(file.get(), &facts) != 0) raise_memory_failure("map");
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return SharedMemory{};
  // Before Linux 6.7 a file that is sealed against writing can only be mapped privately. Such a
  // mapping still shows the maker's writes, since no page of it is ever copied.
  void* start = access == Sharing::Writable
                    ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                    : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) raise_memory_failure("map");
  return SharedMemory{
      {static_cast<std::byte*>(start), [size](std::byte* bytes) { munmap(bytes, size); }}, size};
}

SharedBlock::SharedBlock(size_t size)
    : process_(getpid()), memory_(make_shared_memory(size, Sharing::Writable)) {
  static std::atomic<uint64_t> last_id = 0;
  id_ = ++last_id;
}

SharedBlock::~SharedBlock() {
  if (is_ours()) madvise(memory_.bytes.get(), memory_.size, MADV_REMOVE);
}

bool SharedBlock::holds(const void* data) const {
  const auto start = reinterpret_cast<uintptr_t>(memory_.bytes.get());
  return reinterpret_cast<uintptr_t>(data) - start < memory_.size;
}

bool SharedBlock::is_ours() const { return process_ == getpid(); }

FileDescriptor sealed_copy(std::span<const std::byte> bytes) {
  FileDescriptor file = anonymous_file(bytes.size());
  if (!file) raise_memory_failure("make");
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) raise_memory_failure("fill");
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
  if (fcntl(file.get(), F_ADD_SEALS, kFixedSize | F_SEAL_WRITE) != 0) {
    raise_memory_failure("seal");
  }
  return file;
}

SharedBytes read_sealed_copy(const FileDescriptor& file) {
  struct stat facts = {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & kFixedSize) != kFixedSize || fstat(file.get(), &facts) != 0) {
    raise(ErrorCode::BackendLost, "a file in a message is not sealed memory");
  }
  const auto size = static_cast<size_t>(facts.st_size);
  const std::shared_ptr<std::byte> bytes = allocate_bytes(size);
  for (size_t done = 0; done < size;) {
    const ssize_t got =
        pread(file.get(), bytes.get() + done, size - done, static_cast<off_t>(done));
    if (got == 0 || (got < 0 && errno != EINTR)) raise_memory_failure("read");
    if (got > 0) done += static_cast<size_t>(got);
  }
  return SharedBytes{{bytes.get(), size}, bytes};
}

}  // namespace tenon
