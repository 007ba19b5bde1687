#include "services/fork_watch.hpp"

#include <pthread.h>

#include <atomic>

#include "base/error.hpp"

namespace tenon {
namespace {

std::atomic<int> calls_in_flight = 0;
std::atomic<int> torn_fork_count = 0;

void note_fork_in_child() {
  if (calls_in_flight.exchange(0) > 0) ++torn_fork_count;
}

}  // namespace

ForkWatch::ForkWatch() : torn_forks_(torn_fork_count) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, note_fork_in_child);
}

bool ForkWatch::intact() const { return torn_forks_ == torn_fork_count; }

ForkWatch::Call::Call(const ForkWatch& watch) {
  if (!watch.intact()) {
    raise(ErrorCode::Failed,
          "this process was forked while another thread was inside Tenon; open a new Host here, "
          "or fork between runs");
  }
  ++calls_in_flight;
}

ForkWatch::Call::~Call() { --calls_in_flight; }

}  // namespace tenon
