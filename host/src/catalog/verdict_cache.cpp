#include "catalog/verdict_cache.hpp"

#include <algorithm>
#include <map>

namespace tenon {
namespace {

constexpr std::chrono::seconds kRefusalLifetime(60);
constexpr size_t kMaxVerdictBytes = size_t{1} << 20U;
constexpr size_t kMaxVerdictFiles = 1024;

}  // namespace

VerdictCache::VerdictCache(std::filesystem::path folder)
    : folder_(std::move(folder)), readable_(is_private_folder(folder_, false)) {}

std::optional<Verdict> VerdictCache::find(const Digest& key, StatCache& files) {
  std::optional<Entry> entry = find_in_memory(key);
  if (!entry) entry = find_on_disk(key);
  if (!entry) return std::nullopt;
  const auto age = std::chrono::steady_clock::now() - entry->made;
  const bool settled = entry->verdict.passed() && entry->verdict.note.empty();
  if (!settled && age >= kRefusalLifetime) return std::nullopt;
  for (const Dependency& dependency : entry->verdict.dependencies) {
    if (files.stamp(dependency.path) != dependency.stamp) return std::nullopt;
  }
  return std::move(entry->verdict);
}

std::optional<VerdictCache::Entry> VerdictCache::find_in_memory(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<VerdictCache::Entry> VerdictCache::find_on_disk(const Digest& key) const {
  const auto file = readable_ ? read_small_file(file_of(key), kMaxVerdictBytes) : std::nullopt;
  if (!file) return std::nullopt;
  try {
    WireReader in(file->bytes);
    const auto checksum = in.get<Digest>();
    const std::string_view body = in.view();
    if (checksum != digest_of(body.data(), body.size())) return std::nullopt;
    WireReader fields(body);
    // A file from the future, as after the clock was set back, counts as old.
    const bool recent = file->age >= 0 && file->age < kRefusalLifetime.count();
    const auto age =
        recent
            ? std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(file->age))
            : kRefusalLifetime;
    return Entry{Verdict::read(fields), std::chrono::steady_clock::now() - age};
  } catch (const Exception&) {
    return std::nullopt;
  }
}

void VerdictCache::keep(const Digest& key, const Verdict& verdict) {
  // Installing what was missing must take effect at once.
  const bool kept = verdict.status != BackendStatus::BadLibrary;
  {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= kMaxVerdictFiles) entries_.clear();
    entries_.erase(key);
    if (kept) entries_.emplace(key, Entry{verdict, std::chrono::steady_clock::now()});
  }
  if (!is_private_folder(folder_, kept)) return;
  WireWriter body;
  verdict.write(body);
  WireWriter file;
  file.put(digest_of(body.bytes().data(), body.bytes().size())).text(body.bytes());
  if (!kept || !write_file(file_of(key), file.bytes())) {
    std::error_code ignored;
    std::filesystem::remove(file_of(key), ignored);
  }
  constexpr uint64_t kWritesBetweenPrunes = 64;
  if (key.low % kWritesBetweenPrunes == 0) prune();
}

void VerdictCache::prune() const {
  std::multimap<int64_t, std::string, std::greater<>> newest_first;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder_, failure), end; entry != end;
       entry.increment(failure)) {
    newest_first.emplace(stamp_of(entry->path()).modified_ns, entry->path());
  }
  size_t seen = 0;
  for (const auto& [time, path] : newest_first) {
    if (++seen > kMaxVerdictFiles) std::filesystem::remove(path, failure);
  }
}

}  // namespace tenon
