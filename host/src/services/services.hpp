// What one host lends to all of its backends.
#pragma once

#include "base/logger.hpp"
#include "services/fork_watch.hpp"
#include "services/threads.hpp"
#include "services/tracer.hpp"

namespace tenon {

struct Services {
  explicit Services(LogCallback callback = {}) : log(std::move(callback)) {}

  Logger log;
  Tracer tracer;
  ThreadBudget threads;
  ForkWatch forks;
};

}  // namespace tenon
