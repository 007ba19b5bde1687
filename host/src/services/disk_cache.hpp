// A folder of files by key, within a size limit, that several processes may share.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <tenon/result.hpp>

#include "base/bytes.hpp"
#include "base/hash.hpp"

namespace tenon {

/// There are no locks: entries appear by rename and are read through a snapshot, so one that is
/// replaced or evicted stays whole for whoever is reading it.
class DiskCache {
 public:
  DiskCache(std::filesystem::path folder, uintmax_t limit)
      : folder_(std::move(folder)), limit_(limit) {}

  std::filesystem::path path_of(const Digest& key) const {
    return folder_ / (key.hex() + ".cache");
  }
  /// Also marks the entry as used.
  std::optional<SharedBytes> load(const Digest& key) const;
  /// `write` must make the file atomically. The least recently used entries then go.
  Status store(const Digest& key,
               const std::function<Status(const std::filesystem::path&)>& write) const;

 private:
  void trim() const;

  std::filesystem::path folder_;
  uintmax_t limit_;
};

}  // namespace tenon
