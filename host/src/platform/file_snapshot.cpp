#include "platform/file_snapshot.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "base/error.hpp"
#include "platform/file_lease.hpp"
#include "platform/machine.hpp"
#include "platform/process_cache.hpp"

namespace tenon {
namespace {

/// Up to here a copy is on the heap, since dropping its pages would gain little.
constexpr size_t kLargestOnHeap = size_t{1} << 20U;

// A named deleter, so that a snapshot can be recognised by the owner of its bytes.
struct DeleteSnapshot {
  void operator()(FileSnapshot* snapshot) const { std::default_delete<FileSnapshot>()(snapshot); }
};

/// Copies the bytes at an offset into the buffer.
using ReadPart = std::function<void(size_t offset, std::span<std::byte> buffer)>;

[[noreturn]] void raise_changed(const std::filesystem::path& path) {
  raise(ErrorCode::Failed, "{}: it changed while it was being read; load it again",
        printable(path.native()));
}

ReadPart reader_of(const std::filesystem::path& path, const FileDescriptor& file) {
  return [&](size_t offset, std::span<std::byte> buffer) {
    while (!buffer.empty()) {
      const ssize_t got =
          pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) throw Exception(system_failure(path, "read"));
      if (got == 0) raise_changed(path);
      offset += static_cast<size_t>(got);
      buffer = buffer.subspan(static_cast<size_t>(got));
    }
  };
}

/// Equal for equal bytes. Versions of a model that differ in a few weights may also share it.
Digest sample_key(size_t size, const ReadPart& read) {
  constexpr size_t kSamples = 8;
  std::vector<std::byte> sample(std::min<size_t>(size, 1024));
  Hasher key;
  for (size_t i = 0; i < kSamples; ++i) {
    read((size - sample.size()) * i / (kSamples - 1), sample);
    key.add_all(sample);
  }
  return key.add(size).digest();
}

bool has_bytes(const SharedBytes& held, const ReadPart& read) {
  std::vector<std::byte> buffer(std::min(held.size(), size_t{256} << 10U));
  for (size_t offset = 0; offset < held.size(); offset += buffer.size()) {
    const SharedBytes part = held.part(offset, std::min(buffer.size(), held.size() - offset));
    read(offset, std::span(buffer).first(part.size()));
    const bool equal = std::memcmp(part.data(), buffer.data(), part.size()) == 0;
    release_mapped_pages(part);
    if (!equal) return false;
  }
  return true;
}

/// Snapshots that share a sample key lie under it and the keys that follow it.
constexpr uint64_t kVersionsShared = 16;

std::shared_ptr<FileSnapshot> find_equal(const Digest& key, const ReadPart& read) {
  for (uint64_t i = 0; i < kVersionsShared; ++i) {
    auto known = ProcessCache<FileSnapshot>::find({key.low + i, key.high});
    if (known && has_bytes({known->span(), known}, read)) return known;
  }
  return nullptr;
}

/// Returns `made`, or an equal snapshot that another thread has made meanwhile.
std::shared_ptr<FileSnapshot> share_copy(const Digest& key,
                                         const std::shared_ptr<FileSnapshot>& made,
                                         const ReadPart& read) {
  for (uint64_t i = 0; i < kVersionsShared; ++i) {
    auto held = ProcessCache<FileSnapshot>::share({key.low + i, key.high}, made);
    if (held == made || has_bytes({held->span(), held}, read)) return held;
  }
  return made;
}

/// Leaves at least as much room again for the folder's other users.
FileDescriptor unnamed_file_in(const std::string& folder, size_t size) {
  FileDescriptor file(open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  struct statvfs disk = {};
  const bool fits =
      file && fstatvfs(file.get(), &disk) == 0 && disk.f_bavail * disk.f_frsize / 2 >= size;
  return fits ? std::move(file) : FileDescriptor();
}

bool copy_between(const FileDescriptor& from, const FileDescriptor& to, size_t size) {
  const auto end = static_cast<off_t>(size);
  if (ftruncate(to.get(), end) != 0) return false;
  for (off_t done = 0; done < end;) {
    // Holes stay holes.
    done = lseek(from.get(), done, SEEK_DATA);
    if (done < 0) return errno == ENXIO;
    const off_t hole = std::min(lseek(from.get(), done, SEEK_HOLE), end);
    if (hole <= done || lseek(to.get(), done, SEEK_SET) < 0) return false;
    const auto left = static_cast<size_t>(hole - done);
    // The first shares the blocks where the file system can; the second works between any two.
    if (copy_file_range(from.get(), &done, to.get(), nullptr, left, 0) <= 0 &&
        sendfile(to.get(), from.get(), &done, left) <= 0) {
      return false;
    }
  }
  return true;
}

/// In the first folder where `fill` can write it. None if there is no such folder.
FileDescriptor filled_file(size_t size, const std::function<bool(const FileDescriptor&)>& fill) {
  for (const std::string& folder :
       std::vector<std::string>{environment_variable("TMPDIR"), "/var/tmp", "/tmp"}) {
    if (size > file_size_limit()) break;
    FileDescriptor file = unnamed_file_in(folder, size);
    if (file && fill(file)) return file;
  }
  return FileDescriptor();
}

/// From a mapping.
bool write_whole(const FileDescriptor& file, std::span<const std::byte> bytes) {
  // Hints, which may fail. Without them write() maps and reserves a few pages at a time.
#ifdef MADV_POPULATE_READ
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), MADV_POPULATE_READ);
#endif
  fallocate(file.get(), 0, 0, static_cast<off_t>(bytes.size()));
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return true;
}

/// On a disk if one has room, so that the kernel can take back the pages that nothing reads.
void* map_private_copy(const std::filesystem::path& path, const FileDescriptor& file, size_t size) {
  if (const FileDescriptor copy = filled_file(
          size, [&](const FileDescriptor& to) { return copy_between(file, to, size); })) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, copy.get(), 0);
    if (start != MAP_FAILED) return start;
  }
  // Shared, since release_mapped_pages() would zero private memory.
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  try {
    reader_of(path, file)(0, {static_cast<std::byte*>(start), size});
  } catch (...) {
    munmap(start, size);
    throw;
  }
  mprotect(start, size, PROT_READ);
  return start;
}

SharedBytes bytes_of_mapping(void* start, size_t size) {
  return {{static_cast<const std::byte*>(start), size},
          std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); })};
}

}  // namespace

FileSnapshot::FileSnapshot() {
  thread_local std::random_device device;
  id_ = (uint64_t{device()} << 32U) | device();
}

FileSnapshot::~FileSnapshot() {
  if (!path_.empty()) end_lease(this);
}

FileSnapshot::Pointer FileSnapshot::make() {
  return {std::make_unique<FileSnapshot>().release(), DeleteSnapshot()};
}

const FileSnapshot* FileSnapshot::holding(const SharedBytes& part) {
  if (std::get_deleter<DeleteSnapshot>(part.owner) == nullptr) return nullptr;
  return static_cast<const FileSnapshot*>(part.owner.get());
}

FileSnapshot::Pointer FileSnapshot::leased(const std::filesystem::path& path,
                                           const OpenFile& file) {
  const FileStamp stamp = stamp_of(file.fd);
  const Digest key =
      Hasher().add(stamp.device).add(stamp.inode).add(stamp.changed_ns).add(file.size).digest();
  // While its lease lasts, nobody has written to the file.
  Pointer snapshot = ProcessCache<FileSnapshot>::find(key);
  if (snapshot && (snapshot->leased_ ||
                   has_bytes({snapshot->bytes_.span, snapshot}, reader_of(path, file.fd)))) {
    return snapshot;
  }

  snapshot = make();
  snapshot->bytes_ = map_open_file(path, file);
  snapshot->mapped_ = true;
  snapshot->path_ = path;
  snapshot->stamp_ = stamp;
  snapshot->file_ = FileDescriptor(fcntl(file.fd.get(), F_DUPFD_CLOEXEC, 0));
  snapshot->leased_ = true;
  FileSnapshot* holder = snapshot.get();
  const bool trusted = environment_variable("TENON_MAP_MODELS") == "1";
  if (!trusted && !take_lease(holder, holder->file_, [holder] { holder->leave_file(); })) return {};
  if (std::cmp_not_equal(stamp_of(file.fd).size, file.size)) raise_changed(path);
  const Pointer shared = ProcessCache<FileSnapshot>::share(key, snapshot);
  return shared->leased_ ? shared : snapshot;
}

FileSnapshot::Pointer FileSnapshot::copied(const std::filesystem::path& path,
                                           const OpenFile& file) {
  const FileStamp before = stamp_of(file.fd);
  const ReadPart read = reader_of(path, file.fd);
  const Digest key = sample_key(file.size, read);
  if (Pointer known = find_equal(key, read)) return known;

  const Pointer snapshot = make();
  snapshot->mapped_ = file.size > kLargestOnHeap;
  if (snapshot->mapped_) {
    snapshot->bytes_ = bytes_of_mapping(map_private_copy(path, file.fd, file.size), file.size);
  } else {
    const std::shared_ptr<std::byte> bytes = allocate_bytes(file.size);
    read(0, {bytes.get(), file.size});
    snapshot->bytes_ = {{bytes.get(), file.size}, bytes};
  }
  if (std::cmp_not_equal(before.size, file.size) || !stamp_of(file.fd).same_contents(before)) {
    raise_changed(path);
  }
  return share_copy(key, snapshot, read);
}

SharedBytes FileSnapshot::read(const std::filesystem::path& path) {
  const OpenFile file = open_regular_file(path);
  if (file.size == 0) return {};
  Pointer snapshot = file.size > kLargestCopied ? leased(path, file) : nullptr;
  if (!snapshot) snapshot = copied(path, file);
  return {snapshot->bytes_.span, snapshot};
}

SharedBytes FileSnapshot::copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) return copy_bytes(nullptr, 0);
  const ReadPart read = [&](size_t offset, std::span<std::byte> buffer) {
    std::memcpy(buffer.data(), bytes.data() + offset, buffer.size());
  };
  const Digest key = sample_key(bytes.size(), read);
  Pointer snapshot = find_equal(key, read);
  if (!snapshot) {
    snapshot = make();
    snapshot->bytes_ = copy_bytes(bytes.data(), bytes.size());
    snapshot = share_copy(key, snapshot, read);
  }
  return {snapshot->bytes_.span, snapshot};
}

SharedBytes FileSnapshot::aligned_copy(const SharedBytes& part) {
  // Each takes a mapping, of which a process has only some thousands.
  constexpr size_t kLeastMapped = size_t{256} << 10U;
  const FileSnapshot* snapshot = holding(part);
  SharedBytes copy;
  if (snapshot != nullptr && snapshot->mapped_ && part.size() >= kLeastMapped) {
    const auto fill = [&](const FileDescriptor& to) { return write_whole(to, part.span); };
    const OpenFile file = {filled_file(part.size(), fill), part.size()};
    if (file.fd) static_cast<void>(attempt([&] { copy = map_open_file({}, file); }));
  }
  if (!copy.owner) copy = copy_bytes(part.data(), part.size());
  release_mapped_pages(part);
  return copy;
}

// Runs go on meanwhile: one mapping replaces the other atomically, at the same address.
void FileSnapshot::leave_file() noexcept {
  leased_ = false;
  void* const place = const_cast<std::byte*>(bytes_.data());
  const size_t size = bytes_.size();
  void* copy = MAP_FAILED;
  try {
    copy = map_private_copy(path_, file_, size);
  } catch (const std::exception&) {
    lost_ = true;
  }
  const bool unchanged = stamp_of(file_).same_contents(stamp_);
  if (copy != MAP_FAILED &&
      mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
    munmap(copy, size);
    lost_ = true;
  }
  // Zeros, which cannot fault, for the runs in flight. They fail when they end.
  // NOLINTNEXTLINE(bugprone-unused-return-value): there is nothing else to try
  if (lost_) mmap(place, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (!release_writers(file_) && !unchanged) lost_ = true;
  file_ = FileDescriptor();
}

void FileSnapshot::require_intact() const {
  if (!lost_) return;
  raise(ErrorCode::Failed,
        "{}: it was written to while it was loaded, and its old contents could not be kept; load "
        "it again",
        printable(path_.native()));
}

}  // namespace tenon
