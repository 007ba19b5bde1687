// What the host and the worker of an isolated backend say to each other.
//
// The worker's first channel only brings it lanes. A lane is a channel with a thread of its own in
// the worker, and carries one call at a time: the host sends an Order, the worker any number of
// Reports, the last of which is Done or Failed. What the worker keeps between calls, the host names
// by handles that it chooses and never reuses.
#pragma once

#include "bridge/backend.hpp"
#include "bridge/remote/wire.hpp"
#include "platform/file_facts.hpp"

namespace tenon {

/// Never 0.
using RemoteHandle = uint64_t;

/// Each goes on with whether to trace, the thread budget and the released handles, and then has:
enum class Order {
  Open,         ///< a WorkerPlan and its library's file; gives BackendTraits
  Close,        ///< nothing
  Release,      ///< nothing
  Constant,     ///< handle, and a sealed file
  Graph,        ///< handle, graph
  Check,        ///< graph, options; a refusal is a failure
  Compile,      ///< graph, options; gives the tag, and the blob as a sealed file
  AcceptsBlob,  ///< tag
  Init,         ///< handle, graph's handle, the rest of an InitRequest; gives kept bytes and keys
  StoredBytes,  ///< delegate's handle, index; gives a sealed file
  Execute,      ///< see RemoteDelegate::execute
};

enum class Report {
  Done,
  Failed,  ///< ErrorCode, message
  Log,     ///< LogLevel, message
  Event,   ///< name, begin, end
  Filled,  ///< constant ids
  /// The host answers these two with whether it could, and then a file or else a message.
  FindSaved,       ///< key
  AllocateOutput,  ///< index, DType, dims
};

/// All that a worker needs to open its backend, again and again.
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

/// A tensor of an Execute order, less its dims.
struct WireTensor {
  TenonDType dtype;
  int32_t rank;
  /// In the lane's memory for inputs or for outputs; kNoData if the tensor has none.
  uint64_t offset;
  uint64_t byte_size;

  static constexpr uint64_t kNoData = ~uint64_t{0};
};

}  // namespace tenon
