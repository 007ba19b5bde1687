// What the host and the worker of an isolated backend say to each other.
//
// Calls travel on lanes. A lane is a socket with a thread of its own in the worker, and carries one
// call at a time; the worker's first channel is used only to hand it new lanes. In a call the host
// sends an Order, and the worker any number of Reports, the last of which is Done or Failed. The
// host names what the worker keeps between calls by handles, which it never reuses.
#pragma once

#include <atomic>

#include "bridge/backend.hpp"
#include "bridge/remote/wire.hpp"
#include "platform/file_facts.hpp"

namespace tenon {

/// Never 0.
using RemoteHandle = uint64_t;

/// Every order starts with whether to trace, the thread budget and the handles to release. The
/// comments list what follows.
enum class Order {
  Open,         ///< a WorkerPlan and its library's file; gives BackendTraits
  Close,        ///< nothing
  Release,      ///< nothing
  Constant,     ///< handle, and a sealed file
  Graph,        ///< handle, graph
  Check,        ///< graph, options; a refusal is a failure
  Choose,       ///< graph, options; gives a flag for each match, and the reason if it is declined
  Compile,      ///< graph, options; gives the tag, and the blob as a sealed file
  AcceptsBlob,  ///< tag
  Init,         ///< handle, graph's handle, the rest of an InitRequest; gives the kept bytes
  StoredKeys,   ///< delegate's handle; gives the keys of its constant-store entries
  StoredBytes,  ///< delegate's handle, key; gives a sealed file
  Execute,      ///< see RemoteDelegate::run
};

enum class Report {
  Done,
  Failed,  ///< ErrorCode, message
  Log,     ///< LogLevel, message
  Event,   ///< name, begin, end
  Filled,  ///< constant ids
  /// The next two are questions. The host answers with a flag for success, and a file or an error.
  FindSaved,       ///< key
  AllocateOutput,  ///< index, DType, dims
};

/// All that a worker needs to open its backend. Each restart gets the same.
struct WorkerPlan {
  std::string backend_id;
  std::string folder;
  std::string library;
  /// Of the file that was admitted.
  FileStamp stamp;
  /// The libraries that it found through its own folder.
  std::vector<std::string> bundled;
  /// The open stage's.
  OptionSet options;
  bool compile_only = false;

  void write(WireWriter& out) const;
  static WorkerPlan read(WireReader& in);
};

void write_traits(WireWriter& out, const BackendTraits& traits);
BackendTraits read_traits(WireReader& in);

/// The start of a lane's memory for inputs holds a flag, which the host sets to stop the run.
inline constexpr size_t kLaneHeaderBytes = kAlignment;

inline std::atomic_ref<uint32_t> stop_flag_in(std::byte* inputs) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(inputs));
}

/// How many SharedBlocks a worker keeps mapped for each lane.
inline constexpr size_t kLaneBlocks = 16;

/// A tensor of an Execute order, less its dims.
struct WireTensor {
  TenonDType dtype;
  int32_t rank;
  /// In its block, or else in the lane's memory for inputs or for outputs; kNoData if it has none.
  uint64_t offset;
  uint64_t byte_size;
  /// The lane's slot for the SharedBlock that holds it, or -1.
  int64_t block;

  static constexpr uint64_t kNoData = ~uint64_t{0};
};

}  // namespace tenon
