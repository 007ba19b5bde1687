#include "services/tracer.hpp"

#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <ctime>
#include <utility>

#include "base/text.hpp"

namespace tenon {

int64_t now_ns() {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

void Tracer::start() { enabled_ = true; }

std::vector<Tracer::Event> Tracer::stop() {
  enabled_ = false;
  return take();
}

std::vector<Tracer::Event> Tracer::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(events_, {});
}

void Tracer::record(std::string_view name, std::string_view category, int64_t begin, int64_t end,
                    Crossing crossing) {
  constexpr size_t kMostEvents = 2'000'000;  // a trace left on must not eat the machine
  if (!enabled()) return;
  const std::lock_guard lock(mutex_);
  if (events_.size() >= kMostEvents) return;
  events_.push_back({std::string(name), std::string(category), begin, end, gettid(), crossing});
}

std::string trace_json(const std::vector<Tracer::Event>& events) {
  const auto quoted = [](const std::string& text) {
    return boost::json::serialize(boost::json::string_view(valid_utf8(text)));
  };
  std::vector<std::string> lines;
  lines.reserve(events.size());
  for (const Tracer::Event& event : events) {
    const auto begin = static_cast<double>(event.begin);
    const auto [to_device, from_device] = event.crossing;
    const std::string arguments =
        to_device + from_device == 0
            ? ""
            : formatted(R"(,"args":{{"bytes_to_device":{},"bytes_from_device":{}}})", to_device,
                        from_device);
    lines.push_back(formatted(
        R"({{"ph":"X","name":{},"cat":{},"ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{}{}}})",
        quoted(event.name), quoted(event.category), begin / 1e3,
        (static_cast<double>(event.end) - begin) / 1e3, getpid(), event.thread, arguments));
  }
  return formatted("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", join(lines, ",\n"));
}

}  // namespace tenon
