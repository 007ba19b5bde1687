// What the host does for a backend: logs, traces, threads and the constant store.
#pragma once

#include <atomic>
#include <exception>
#include <string>
#include <tenon/plugin/graph.hpp>
#include <vector>

namespace tenon::plugin {

/// Valid, from any thread, until the backend is destroyed.
class Logger {
 public:
  explicit Logger(const TenonLogger* raw) : raw_(raw) {}

  void debug(const std::string& message) const { log(TENON_LOG_DEBUG, message); }
  void notice(const std::string& message) const { log(TENON_LOG_NOTICE, message); }
  void warning(const std::string& message) const { log(TENON_LOG_WARNING, message); }
  void error(const std::string& message) const { log(TENON_LOG_ERROR, message); }

 private:
  void log(TenonLogLevel level, const std::string& message) const {
    raw_->log(raw_->self, level, message.c_str());
  }

  const TenonLogger* raw_;
};

class Tracer {
 public:
  explicit Tracer(const TenonTracer* raw) : raw_(raw) {}

  bool enabled() const { return raw_->enabled(raw_->self) != 0; }
  int64_t now() const { return raw_->now(raw_->self); }
  void event(const char* name, int64_t begin, int64_t end) const {
    raw_->event(raw_->self, name, begin, end);
  }

 private:
  const TenonTracer* raw_;
};

/// Records its own lifetime as a trace event. `name` must outlive it.
class TraceScope {
 public:
  TraceScope(Tracer tracer, const char* name)
      : tracer_(tracer), name_(name), begin_(tracer.enabled() ? tracer.now() : -1) {}
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope() {
    if (begin_ >= 0) tracer_.event(name_, begin_, tracer_.now());
  }

 private:
  Tracer tracer_;
  const char* name_;
  int64_t begin_;
};

class Threads {
 public:
  explicit Threads(const TenonThreads* raw) : raw_(raw) {}

  /// How many threads this call may keep busy, the calling one included.
  size_t count() const { return raw_->count; }

  /// Calls `body(begin, end, worker)` over [0, items), in ranges of at least `grain` items.
  /// The first exception of any range is thrown here.
  template <class Body>
  void parallel_for(size_t items, size_t grain, const Body& body) const {
    struct Job {
      const Body& body;
      std::atomic<bool> failed;
      std::exception_ptr failure;
    } job{body, {false}, nullptr};
    const TenonTask task = [](void* user, size_t begin, size_t end, size_t worker) {
      Job& running = *static_cast<Job*>(user);
      try {
        running.body(begin, end, worker);
      } catch (...) {
        if (!running.failed.exchange(true)) running.failure = std::current_exception();
      }
    };
    raw_->parallel_for(raw_->self, items, grain, task, &job);
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  const TenonThreads* raw_;
};

class ConstantStore {
 public:
  explicit ConstantStore(const TenonConstantStore* raw) : raw_(raw) {}

  /// `size` bytes derived from the constants `sources` (omitted ones are skipped), made by
  /// `fill(void*)` if the store lacks them. `layout` names all else that they depend on.
  /// They are read-only, aligned to 64 bytes, and valid until the delegate is destroyed.
  template <class Fill>
  Result<const void*> get(const std::string& layout, const std::vector<Value>& sources, size_t size,
                          Fill fill) const {
    std::vector<uint64_t> ids;
    for (const Value source : sources) {
      if (source) ids.push_back(source.constant_id());
    }
    const TenonFill call = [](void* user, void* bytes, size_t, const TenonSink* error) {
      return detail::guarded(error, [&] {
        (*static_cast<Fill*>(user))(bytes);
        return Status();
      });
    };
    std::string message;
    const TenonSink error = detail::string_sink(message);
    const void* bytes = nullptr;
    const TenonCode code = raw_->get(raw_->self, layout.c_str(), ids.data(), ids.size(), size, call,
                                     &fill, &bytes, &error);
    if (code != TENON_OK) return fail(message, static_cast<Code>(code));
    return bytes;
  }

 private:
  const TenonConstantStore* raw_;
};

}  // namespace tenon::plugin
