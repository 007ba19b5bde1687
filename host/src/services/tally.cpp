#include "services/tally.hpp"

#include <algorithm>

namespace tenon {

void Tally::Row::add_call(int64_t nanoseconds) {
  for (Row* row = this; row != nullptr; row = row->parent_) {
    ++row->calls_;
    row->nanoseconds_ += nanoseconds;
  }
}

void Tally::Row::add_fallback() {
  for (Row* row = this; row != nullptr; row = row->parent_) ++row->fallbacks_;
}

void Tally::add(Event event) {
  for (Tally* tally = this; tally != nullptr; tally = tally->parent_.get()) {
    ++tally->events_[static_cast<size_t>(event)];
  }
}

Tally::Row& Tally::row(const std::string& id, const std::string& version,
                       const std::shared_ptr<const RestartCount>& worker) {
  Row* const above = parent_ ? &parent_->row(id, version, worker) : nullptr;
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(rows_, [&](const Row& each) {
    return each.settled_.id == id && each.settled_.version == version;
  });
  const bool is_new = known == rows_.end();
  Row& found = is_new ? rows_.emplace_back() : *known;
  if (is_new) {
    found.settled_ = {id, version};
    found.parent_ = above;
  }
  std::erase_if(found.workers_, [&](const auto& watched) {
    const bool closed = watched.first->closed;
    if (closed) found.settled_.worker_restarts += watched.first->restarts - watched.second;
    return closed;
  });
  const auto is_this_worker = [&](const auto& watched) { return watched.first == worker; };
  if (worker && std::ranges::none_of(found.workers_, is_this_worker)) {
    found.workers_.emplace_back(worker, worker->restarts);
  }
  return found;
}

Counters Tally::read() const {
  const auto count = [&](Event event) { return events_[static_cast<size_t>(event)].load(); };
  Counters counters{.failures = count(Event::Failure),
                    .stopped = count(Event::Stop),
                    .fallbacks = count(Event::Fallback),
                    .plan_hits = count(Event::PlanHit),
                    .plan_misses = count(Event::PlanMiss)};
  counters.runs = count(Event::Run);  // last, so that it is never less than its parts
  const std::lock_guard lock(mutex_);
  for (const Row& each : rows_) {
    BackendCounters& backend = counters.backends.emplace_back(each.settled_);
    backend.calls = each.calls_;
    backend.time = std::chrono::nanoseconds(each.nanoseconds_);
    backend.fallbacks = each.fallbacks_;
    for (const auto& [worker, at_first] : each.workers_) {
      backend.worker_restarts += worker->restarts - at_first;
    }
    counters.worker_restarts += backend.worker_restarts;
  }
  return counters;
}

}  // namespace tenon
