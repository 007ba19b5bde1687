#include "services/disk_cache.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "platform/file_snapshot.hpp"
#include "platform/files.hpp"

namespace tenon {

std::optional<SharedBytes> DiskCache::load(const Digest& key) const {
  Result<SharedBytes> bytes =
      guarded([&]() -> Result<SharedBytes> { return FileSnapshot::read(path_of(key)); });
  if (!bytes) return {};
  std::error_code ignored;  // a read-only cache still serves
  last_write_time(path_of(key), std::filesystem::file_time_type::clock::now(), ignored);
  return std::move(*bytes);
}

Status DiskCache::store(const Digest& key,
                        const std::function<Status(const std::filesystem::path&)>& write) const {
  std::error_code fault;
  create_directories(folder_, fault);
  if (fault) {
    return make_error(ErrorCode::Failed, "{}: cannot create: {}", printable(folder_.native()),
                      fault.message());
  }
  trim();
  if (Status written = write(path_of(key)); !written) return written;
  const uintmax_t size = file_size(path_of(key), fault);
  if (!fault && size > limit_) {  // keeping it would evict all the others, and then itself
    remove(path_of(key), fault);
    return make_error(ErrorCode::Failed, "its {} MiB are more than cache_limit_mb",
                      (size >> 20U) + 1);
  }
  trim();
  return {};
}

void DiskCache::trim() const {
  struct Entry {
    std::filesystem::file_time_type used;
    uintmax_t size;
    std::filesystem::path path;
  };
  std::vector<Entry> entries;
  std::error_code fault;
  for (std::filesystem::directory_iterator file(folder_, fault), end; !fault && file != end;
       file.increment(fault)) {
    AtomicFile::remove_if_abandoned(file->path());
    if (file->path().extension() != ".cache") continue;
    std::error_code gone;
    Entry entry{file->last_write_time(gone), file->file_size(gone), file->path()};
    if (!gone) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > limit_) remove(entry.path, fault);
  }
}

}  // namespace tenon
