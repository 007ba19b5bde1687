// The bytes of a file as they were when it was read, whatever happens to the file afterwards.
//
// A plain mapping shows later writes, and faults once the file is cut short. A copy on the heap
// would keep weights resident after they are packed. So a snapshot is a mapping of either:
// - the file itself, while a lease holds writers back. The first writer has it copied;
// - a copy that has no name, if the file is small or cannot be leased.
#pragma once

#include <atomic>
#include <filesystem>

#include "platform/file_facts.hpp"

namespace tenon {

class FileSnapshot {
 public:
  /// A file that is not larger than this is copied at once: that is quick, and no writer waits.
  static constexpr size_t kLargestCopied = size_t{16} << 20U;

  /// Reading the same bytes again, while the first result lives, gives the same memory. Throws as
  /// map_file() fails.
  static SharedBytes read(const std::filesystem::path& path);
  static SharedBytes copy(std::span<const std::byte> bytes);
  /// An aligned copy of some bytes. Where their pages could be dropped, so can the copy's.
  static SharedBytes aligned_copy(const SharedBytes& part);
  /// The snapshot that `part` lies in, or null.
  static const FileSnapshot* holding(const SharedBytes& part);

  FileSnapshot();
  FileSnapshot(const FileSnapshot&) = delete;
  FileSnapshot& operator=(const FileSnapshot&) = delete;
  ~FileSnapshot();

  /// Random, so no other snapshot in any process has it.
  uint64_t id() const { return id_; }
  std::span<const std::byte> span() const { return bytes_.span; }
  size_t offset_of(const SharedBytes& part) const { return part.data() - bytes_.data(); }
  /// Whether pages that are dropped come back when touched.
  bool is_mapped() const { return mapped_; }
  /// Throws if the file changed before it could be copied, so that the bytes are lost. The kernel
  /// holds a writer back for a limited time only, which a stopped process can miss.
  void require_intact() const;

 private:
  using Pointer = std::shared_ptr<FileSnapshot>;

  static Pointer make();
  static Pointer leased(const std::filesystem::path& path, const OpenFile& file);
  static Pointer copied(const std::filesystem::path& path, const OpenFile& file);
  void leave_file() noexcept;

  uint64_t id_;
  SharedBytes bytes_;
  bool mapped_ = false;
  std::atomic<bool> lost_ = false;

  /// Of a leased file.
  std::filesystem::path path_;
  FileDescriptor file_;
  FileStamp stamp_;
  std::atomic<bool> leased_ = false;
};

}  // namespace tenon
