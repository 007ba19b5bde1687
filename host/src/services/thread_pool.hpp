// The helper threads of a process. ThreadBudget decides how many of them a caller may ask for.
#pragma once

#include <cstddef>

namespace tenon {

/// `worker` is 0 on the calling thread, and counts up from 1 on helpers.
using SharedWork = void (*)(void* user, size_t worker);

/// Runs `work` on the calling thread, and offers it to up to `helpers` others. An offer that has
/// not been taken up when the caller's own call returns is withdrawn, so any one call of `work`
/// must be able to do all of it. Returns once every call that began has ended.
///
/// Threads are made when first wanted, and sleep when idle. One that cannot be made is done
/// without.
void share_work(size_t helpers, SharedWork work, void* user);

}  // namespace tenon
