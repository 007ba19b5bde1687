// Timed events, in the Trace Event Format that Perfetto opens.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

namespace tenon {

/// CLOCK_MONOTONIC, so that a worker's times line up with the host's.
int64_t now_ns();

/// The bytes of tensors that crossed between the host's memory and a device's.
struct Crossing {
  size_t to_device = 0;
  size_t from_device = 0;
};

class Tracer {
 public:
  struct Event {
    std::string name;
    std::string category;
    int64_t begin = 0;
    int64_t end = 0;
    int thread = 0;
    Crossing crossing = {};
  };

  bool enabled() const { return enabled_.load(std::memory_order_relaxed); }
  void start();
  /// Stops, and hands over what was recorded.
  std::vector<Event> stop();
  /// Hands it over, and goes on.
  std::vector<Event> take();
  /// On the calling thread's track. Does nothing unless enabled.
  void record(std::string_view name, std::string_view category, int64_t begin, int64_t end,
              Crossing crossing = {});

 private:
  std::atomic<bool> enabled_ = false;
  std::mutex mutex_;
  std::vector<Event> events_;
};

std::string trace_json(const std::vector<Tracer::Event>& events);

/// Records its own lifetime. The texts must outlive it.
class TraceScope {
 public:
  TraceScope(Tracer& tracer, std::string_view name, std::string_view category = "host")
      : tracer_(tracer),
        name_(name),
        category_(category),
        begin_(tracer.enabled() ? now_ns() : 0) {}
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope() {
    if (begin_ != 0) tracer_.record(name_, category_, begin_, now_ns(), crossing_);
  }

  void count(Crossing crossing) { crossing_ = crossing; }

 private:
  Tracer& tracer_;
  std::string_view name_;
  std::string_view category_;
  int64_t begin_;
  Crossing crossing_;
};

}  // namespace tenon
