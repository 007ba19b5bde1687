// Whether a file has changed, and who could change it.
#pragma once

#include <unordered_map>

#include "platform/files.hpp"

namespace tenon {

/// Changes when a file is replaced or written to. All zero for one that is missing.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_ns = 0;
  /// Cannot be set back, but also moves when the file is renamed, linked or unlinked.
  int64_t changed_ns = 0;

  bool operator==(const FileStamp&) const = default;
  bool exists() const { return inode != 0; }
  bool same_inode(const FileStamp& other) const {
    return device == other.device && inode == other.inode;
  }
  bool same_contents(const FileStamp& other) const {
    return same_inode(other) && size == other.size && modified_ns == other.modified_ns;
  }
};

/// Follows links.
FileStamp stamp_of(const std::string& path);
FileStamp stamp_of(const FileDescriptor& file);

/// Caches what it learns of each path, so use a new one whenever files may have changed.
class StatCache {
 public:
  FileStamp stamp(const std::string& path);
  /// The file, or a folder on the way to it, through which any user can replace what the absolute
  /// `path` names; empty if there is none.
  std::string world_writable_part(const std::string& path) { return visit(path, 0).writable_part; }

 private:
  struct Place {
    /// With no links in it.
    std::string real;
    std::string writable_part = {};
    /// Like /tmp: anyone may add to it, and only an entry's owner replace that.
    bool shared = false;
  };

  Place visit(const std::string& path, int links);
  Place enter(const Place& folder, const std::string& name, int links);

  std::unordered_map<std::string, FileStamp> stamps_;
  std::unordered_map<std::string, Place> places_;
};

/// Whether `folder` belongs to this user and nobody else can write to it. `create` makes it first.
bool is_private_folder(const std::filesystem::path& folder, bool create);
/// Where this user's caches go: under XDG_CACHE_HOME, else the home folder, else /tmp.
std::filesystem::path user_cache_folder();

/// At most `limit` bytes of a regular file, and its age in seconds; nothing if it cannot be read.
struct SmallFile {
  std::string bytes;
  double age = 0;
};
std::optional<SmallFile> read_small_file(const std::string& path, size_t limit);

/// A path that opens the file even after it was renamed over or removed. It needs /proc.
std::string path_of(const FileDescriptor& file);

}  // namespace tenon
