#include "served_backend.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "bridge/local_backend.hpp"
#include "bridge/remote/probe_protocol.hpp"
#include "worker.hpp"

namespace tenon {
namespace {

Library load_admitted_library(const WorkerPlan& plan, const FileDescriptor& held) {
  const auto is_admitted = [&](const std::string& path) {
    return stamp_of(path).same_contents(plan.stamp);
  };
  if (is_admitted(plan.library)) {
    Library library = Library::load(plan.library).get();
    if (is_admitted(plan.library)) return library;
  } else if (is_admitted(path_of(held))) {
    // Loaded this way it has no $ORIGIN, so what it would find there is loaded for it.
    for (const std::string& path : plan.bundled) static_cast<void>(Library::load(path));
    return Library::load(path_of(held)).get();
  }
  raise(ErrorCode::Failed, "{} has changed since it was admitted", printable(plan.library));
}

}  // namespace

bool Reporter::next_order(Message& order) const {
  return channel_.receive(order, kMaxOrderBytes).ok();
}

Status Reporter::send(const WireWriter& report, const FileDescriptor& file) {
  const int fd = file.get();
  const std::lock_guard lock(send_mutex_);
  return channel_.send(report.bytes(), {&fd, file ? 1U : 0U});
}

FileDescriptor Reporter::ask(const WireWriter& question) {
  const std::lock_guard lock(ask_mutex_);
  send(question).get();
  Message answer;
  channel_.receive(answer, kMaxOrderBytes).get();
  WireReader in(answer.bytes);
  if (!in.flag()) throw Exception({in.choice(ErrorCode::Cancelled), in.text()});
  return answer.files.empty() ? FileDescriptor() : std::move(answer.files[0]);
}

BusyLanes::Entry::Entry(BusyLanes& lanes, Reporter& lane) : lanes_(lanes), lane_(lane) {
  const std::lock_guard lock(lanes.mutex_);
  lanes.lanes_.push_back(&lane);
}

BusyLanes::Entry::~Entry() {
  const std::lock_guard lock(lanes_.mutex_);
  std::erase(lanes_.lanes_, &lane_);
}

void LogOutbox::post(LogLevel level, std::string_view message) {
  constexpr size_t kMostWaiting = 1000;
  {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() == kMostWaiting) waiting_.pop_front();
    waiting_.emplace_back().put(Report::Log).put(level).text(message.substr(0, kMaxTextBytes));
  }
  deliver();
}

void LogOutbox::deliver() {
  const std::lock_guard lock(mutex_);
  lanes.with_any([&](Reporter& lane) {
    while (!waiting_.empty() && lane.send(waiting_.front())) waiting_.pop_front();
  });
}

void ObjectTable::remove(RemoteHandle handle) {
  std::unique_lock lock(mutex_);
  const auto entry = objects_.extract(handle);
  lock.unlock();  // the plugin's destroy runs next
}

void ObjectTable::clear() {
  const std::lock_guard lock(mutex_);
  objects_.clear();
}

void ServedBackend::open(const WorkerPlan& plan, const FileDescriptor& library) {
  const TenonPluginApi api = plugin_table_of(load_admitted_library(plan, library)).get();
  const OpenRequest request = {plan.backend_id, plan.folder,
                               std::make_shared<OptionView>(plan.options), services,
                               plan.compile_only};
  const std::lock_guard lock(mutex_);
  backend_ = open_local_backend(api, request).get();
}

void ServedBackend::close() {
  objects.clear();
  const std::lock_guard lock(mutex_);
  backend_.reset();
  std::fflush(nullptr);
}

std::shared_ptr<Backend> ServedBackend::backend() {
  const std::lock_guard lock(mutex_);
  return backend_;
}

}  // namespace tenon
