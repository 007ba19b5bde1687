// A region that runs in a worker.
#pragma once

#include "bridge/remote/supervisor.hpp"

namespace tenon {

/// The delegate makes itself again in each worker that takes over from a dead one.
Result<std::unique_ptr<Delegate>> init_remote_delegate(std::shared_ptr<Supervisor> supervisor,
                                                       const InitRequest& request);

}  // namespace tenon
