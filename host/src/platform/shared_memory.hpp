// Memory that two processes share. It has no name, so nothing is left when both are gone, and its
// size is sealed, so neither can shrink it under the other. Every function throws on failure.
#pragma once

#include "platform/files.hpp"

namespace tenon {

enum class Sharing { ReadOnly, Writable };

struct SharedMemory {
  /// Aligned to a page.
  std::shared_ptr<std::byte> bytes;
  size_t size = 0;
  /// For the other process. Closing it leaves the bytes mapped.
  FileDescriptor file = FileDescriptor();
};

/// Zeroed memory that this process may write, and another as `others` says.
SharedMemory make_shared_memory(size_t size, Sharing others);
/// Maps what the other process made. Only for a process that trusts the maker.
SharedMemory map_shared_memory(const FileDescriptor& file, Sharing access);

/// Zeroed memory that workers map once, and then read and write in many runs.
class SharedBlock {
 public:
  explicit SharedBlock(size_t size);
  SharedBlock(const SharedBlock&) = delete;
  SharedBlock& operator=(const SharedBlock&) = delete;
  /// Gives the pages back, even if a worker still has them mapped.
  ~SharedBlock();

  /// Never the same twice.
  uint64_t id() const { return id_; }
  const SharedMemory& memory() const { return memory_; }
  bool holds(const void* data) const;
  /// False in a fork of the process that made it, which sees that process's writes.
  bool is_ours() const;

 private:
  uint64_t id_;
  int process_;
  SharedMemory memory_;
};

/// A copy of the bytes that nobody can change.
FileDescriptor sealed_copy(std::span<const std::byte> bytes);
/// Copies out what sealed_copy() made. Whatever else `file` may be, this neither blocks nor faults.
SharedBytes read_sealed_copy(const FileDescriptor& file);

}  // namespace tenon
