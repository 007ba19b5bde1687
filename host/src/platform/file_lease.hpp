// Hearing of a write to a file before it happens.
//
// While a file is leased, the kernel makes whoever opens it for writing wait, for 45 s by default.
// One thread sleeps on behalf of all leases, and ends with the last of them.
#pragma once

#include <functional>

#include "platform/files.hpp"

namespace tenon {

/// Has `on_writer` called once, when a writer waits or before this process forks: a child could not
/// keep the lease. It must call release_writers(), and must not throw. False if the file cannot be
/// leased: it is another user's, open for writing, or on a file system that others can change.
bool take_lease(const void* holder, const FileDescriptor& file, std::function<void()> on_writer);

/// False if the kernel had stopped waiting, and let them go ahead already.
bool release_writers(const FileDescriptor& file);

/// Waits for the holder's `on_writer` if that is running; it is not called afterwards.
void end_lease(const void* holder);

}  // namespace tenon
