#include "server/scheduler.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/error.hpp"

namespace tenon::server {

// Waking a thread on an idle core can take 50 µs, which is more than a small model's whole run. So
// around runs as short as this, each side stays awake for a moment.
constexpr std::chrono::microseconds kShortRun(200);

template <class Done>
void stay_awake_until(const Done& done) {
  const Clock::time_point end = Clock::now() + kShortRun;
  while (!done() && Clock::now() < end) std::this_thread::yield();
}

struct Job {
  std::shared_ptr<Batcher> batcher;
  Call call;
  std::string key;
  Clock::time_point arrival = Clock::now();
  std::stop_source stop;
  std::optional<Outputs> result;
  std::atomic<bool> has_result = false;
  std::condition_variable answered;
};

using Jobs = std::vector<std::shared_ptr<Job>>;

struct Scheduler::State {
  /// The first batch that is full or has waited long enough; else none, and `wake` says until when.
  Jobs due_batch(Clock::time_point& wake) const {
    const Clock::time_point now = Clock::now();
    for (auto first = queue.begin(); first != queue.end(); ++first) {
      const std::optional<Batching> batching = (*first)->batcher->settings();
      if (!batching || (*first)->key.empty()) return {*first};
      Jobs batch;
      int64_t offered = 0;
      int64_t rows = 0;
      for (auto next = first; next != queue.end() && rows < batching->max_size; ++next) {
        if ((*next)->key != (*first)->key) continue;
        const int64_t more = rows_of((*next)->call);
        offered += more;
        if (rows + more > batching->max_size) continue;
        rows += more;
        batch.push_back(*next);
      }
      const auto due = (*first)->arrival + std::chrono::microseconds(batching->max_wait_us);
      if (offered >= batching->max_size || now >= due || hurried) return batch;
      wake = std::min(wake, due);
    }
    return {};
  }

  void answer(Job& job, Outputs outputs) {
    {
      const std::lock_guard lock(mutex);
      job.result = std::move(outputs);
    }
    job.has_result = true;
    job.answered.notify_one();
  }

  void run(const Jobs& batch) {
    std::vector<const Call*> calls;
    for (const auto& job : batch) {
      metrics->queue_seconds.observe(
          std::chrono::duration<double>(Clock::now() - job->arrival).count());
      calls.push_back(&job->call);
    }
    Batcher& batcher = *batch[0]->batcher;
    std::vector<Outputs> results;
    if (batch.size() > 1) results = batcher.run_together(calls);
    const bool were_joined = !results.empty();
    if (were_joined) metrics->batch_sizes.observe(static_cast<double>(batch.size()));
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!were_joined) metrics->batch_sizes.observe(1);
      Outputs outputs = were_joined ? std::move(results[i])
                                    : batcher.method().run(calls[i]->inputs, calls[i]->options);
      // Before the last answer, whose client may be back at once with another request.
      if (i + 1 == batch.size()) --running;
      answer(*batch[i], std::move(outputs));
    }
  }

  void work() {
    std::unique_lock lock(mutex);
    while (!closed) {
      Clock::time_point wake = Clock::time_point::max();
      Jobs batch = running < max_runs ? due_batch(wake) : Jobs();
      if (batch.empty()) {
        changed.wait_until(lock, wake);
        continue;
      }
      for (const auto& job : batch) std::erase(queue, job);
      ++running;
      if (!queue.empty()) changed.notify_one();
      const uint64_t seen = arrivals;
      const bool is_last = queue.empty();
      lock.unlock();
      const Clock::time_point began = Clock::now();
      if (const Status status = attempt([&] { run(batch); }); !status) {
        --running;
        for (const auto& job : batch) job->stop.request_stop();
      }
      batch.clear();  // may close an old version's backends
      runs_are_short = Clock::now() - began < kShortRun;
      if (runs_are_short && is_last) stay_awake_until([&] { return arrivals != seen; });
      lock.lock();
    }
    --threads;
    changed.notify_all();
  }

  std::shared_ptr<RequestMetrics> metrics;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::shared_ptr<Job>> queue;
  int64_t max_runs = 1;
  int64_t max_queue = 0;
  int64_t threads = 0;
  std::atomic<int64_t> running = 0;
  std::atomic<uint64_t> arrivals = 0;
  std::atomic<bool> runs_are_short = false;
  bool hurried = false;
  bool closed = false;
};

Scheduler::Scheduler(std::shared_ptr<RequestMetrics> metrics) : state_(std::make_shared<State>()) {
  state_->metrics = std::move(metrics);
}

void Scheduler::set_limits(int64_t max_runs, int64_t max_queue) {
  const std::lock_guard lock(state_->mutex);
  state_->max_runs = max_runs;
  state_->max_queue = max_queue;
  state_->changed.notify_all();
}

Outputs Scheduler::run(std::shared_ptr<Batcher> batcher, Call call,
                       const std::function<bool()>& client_left) {
  constexpr std::chrono::milliseconds kLookEvery(10);
  const auto job = std::make_shared<Job>();
  job->key = batcher->key_of(call);
  job->batcher = std::move(batcher);
  job->call = std::move(call);
  job->call.options.stop = job->stop.get_token();
  const Clock::time_point deadline = job->call.options.deadline.value_or(Clock::time_point::max());

  State& state = *state_;
  std::unique_lock lock(state.mutex);
  const int64_t load = std::ssize(state.queue) + state.running;
  if (load >= state.max_queue + state.max_runs) {
    throw HttpError(429, formatted("the model's queue is full (max_queue is {})", state.max_queue));
  }
  if (state.threads <= load && state.threads < state.max_runs) {
    std::thread([shared = state_] { shared->work(); }).detach();
    ++state.threads;
  }
  state.queue.push_back(job);
  lock.unlock();
  ++state.arrivals;
  state.changed.notify_one();
  if (load == 0 && state.runs_are_short) stay_awake_until([&] { return job->has_result.load(); });
  lock.lock();

  std::optional<Error> given_up;
  while (!given_up) {
    const auto look = std::min(deadline, Clock::now() + kLookEvery);
    if (job->answered.wait_until(lock, look, [&] { return job->result.has_value(); })) {
      return std::move(*job->result);
    }
    if (job->stop.stop_requested()) given_up = Error{ErrorCode::OutOfMemory, "out of memory"};
    if (client_left()) given_up = Error{ErrorCode::Cancelled, "the client closed its connection"};
    if (look == deadline) given_up = Error{ErrorCode::TimedOut, "the request passed its deadline"};
  }
  std::erase(state.queue, job);
  job->stop.request_stop();
  return *given_up;
}

size_t Scheduler::waiting() const {
  const std::lock_guard lock(state_->mutex);
  return state_->queue.size();
}

void Scheduler::hurry() {
  const std::lock_guard lock(state_->mutex);
  state_->hurried = true;
  state_->changed.notify_all();
}

bool Scheduler::close(Clock::time_point deadline) {
  std::unique_lock lock(state_->mutex);
  state_->closed = true;
  state_->changed.notify_all();
  return state_->changed.wait_until(lock, deadline, [&] { return state_->threads == 0; });
}

}  // namespace tenon::server
