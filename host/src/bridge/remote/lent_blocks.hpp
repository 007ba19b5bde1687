// The tensors of a run that a worker reads and writes where they lie: a session's state.
#pragma once

#include "bridge/remote/protocol.hpp"
#include "bridge/remote/session.hpp"

namespace tenon {

class LentBlocks {
 public:
  /// Adds to the order the blocks that the worker has not mapped for this lane.
  LentBlocks(WorkerCall& call, const ExecuteRequest& request);

  /// Empty for a tensor that must be copied.
  std::optional<WireTensor> find(const TenonTensor& tensor) const;

 private:
  /// Each with its slot.
  std::vector<std::pair<const SharedBlock*, int64_t>> lent_;
};

}  // namespace tenon
