// What earlier probes found, in memory and on disk.
#pragma once

#include <chrono>
#include <mutex>

#include "bridge/remote/probe_protocol.hpp"

namespace tenon {

/// A full pass lasts until its key or one of its dependencies changes. A failure to load is not
/// kept, and any other verdict lasts a minute. If the folder cannot be written, verdicts are kept
/// in memory only. Thread-safe.
class VerdictCache {
 public:
  explicit VerdictCache(std::filesystem::path folder);

  std::optional<Verdict> find(const Digest& key, StatCache& files);
  void keep(const Digest& key, const Verdict& verdict);

 private:
  struct Entry {
    Verdict verdict;
    std::chrono::steady_clock::time_point made;
  };

  std::optional<Entry> find_in_memory(const Digest& key);
  std::optional<Entry> find_on_disk(const Digest& key) const;
  std::string file_of(const Digest& key) const { return folder_.native() + '/' + key.hex(); }
  void prune() const;

  std::filesystem::path folder_;
  /// Verdicts that another user could have written are not read.
  bool readable_;
  std::mutex mutex_;
  std::unordered_map<Digest, Entry, DigestHash> entries_;
};

}  // namespace tenon
