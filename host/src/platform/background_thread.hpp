// A thread for housekeeping, which the application never has to know of.
#pragma once

#include <functional>

namespace tenon {

/// Detached, and with every signal blocked. `work` must not throw. False if no thread can be made.
bool start_background_thread(const char* name, std::function<void()> work);

}  // namespace tenon
