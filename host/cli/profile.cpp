#include "profile.hpp"

#include <algorithm>
#include <boost/json/array.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

#include "base/text.hpp"
#include "runtime/inspection.hpp"
#include "terminal.hpp"
#include "tools/explain.hpp"

namespace tenon::cli {

struct Profile::Event {
  double ms() const { return (end - begin) / 1e3; }
  bool is_region() const { return name.starts_with("region "); }
  double own_ms() const {
    double rest = ms();
    for (const Event& event : inside) rest -= event.ms();
    return std::max(rest, 0.0);
  }

  std::string name;
  std::string backend;
  /// In microseconds.
  double begin = 0;
  double end = 0;
  std::vector<Event> inside = {};
};

Profile::Profile(const Method& method) {
  for (const SourceNode& node : source_nodes_of(method)) ops_.emplace(node.name, node.op);
}

void Profile::add_run(std::string_view trace) {
  const boost::json::value parsed = boost::json::parse(trace);
  const boost::json::array& records = parsed.at("traceEvents").as_array();
  std::vector<Event> events;
  // The run ends last, so its thread is that of the last record. Helpers work inside its events.
  for (const boost::json::value& record : records) {
    if (record.at("tid") != records.back().at("tid")) continue;
    if (const boost::json::value* crossed = record.as_object().if_contains("args")) {
      bytes_to_device_ += crossed->at("bytes_to_device").to_number<uint64_t>();
      bytes_from_device_ += crossed->at("bytes_from_device").to_number<uint64_t>();
    }
    const double begin = record.at("ts").as_double();
    events.push_back({std::string(record.at("name").as_string()),
                      std::string(record.at("cat").as_string()), begin,
                      begin + record.at("dur").as_double()});
  }
  if (events.empty()) return;
  std::ranges::sort(events, {}, [](const Event& e) { return std::pair(e.begin, -e.end); });

  std::vector<Event*> open = {events.data()};
  for (Event& event : std::span(events).subspan(1)) {
    while (open.size() > 1 && open.back()->end <= (event.begin + event.end) / 2) open.pop_back();
    open.push_back(&open.back()->inside.emplace_back(std::move(event)));
  }
  ++runs_;
  total_ms_ += events[0].ms();
  between_ms_ += events[0].own_ms();
  for (const Event& event : events[0].inside) add_event(event);
}

void Profile::add_event(const Event& event) {
  if (event.is_region()) return add_region(event);
  // A backend's event is "<step> <node>".
  constexpr std::string_view kBorder = " (border)";
  std::string_view name = event.name;
  if (name.ends_with(kBorder)) {
    name.remove_suffix(kBorder.size());
    border_ms_ += event.ms();
  }
  const size_t space = std::min(name.find(' '), name.size());
  const std::string step(name.substr(0, space));
  const std::string node(name.substr(std::min(space + 1, name.size())));
  const auto known = ops_.find(node);
  add({event.backend, known == ops_.end() ? step : known->second, step, node}, event.ms());
}

void Profile::add_region(const Event& region) {
  ++regions_;
  if (region.inside.empty() || region.backend == "host") {
    // The host's own node, or the whole region of a backend that records no events.
    const std::string label = region.name.substr(region.name.find(", ") + 2);
    const size_t op = label.rfind(" (");
    const bool is_one = label.starts_with("node \"") && op != std::string::npos;
    add({region.backend, is_one ? label.substr(op + 2, label.size() - op - 3) : "(region)", "",
         is_one ? label.substr(6, op - 7) : region.name},
        region.own_ms());
  } else {
    between_ms_ += region.own_ms();
  }
  for (const Event& event : region.inside) add_event(event);
}

void Profile::add(const Key& key, double ms) {
  Key named = key;
  if (named.backend == "host") named.backend = Explanation::kHost;
  if (named.step == named.op) named.step.clear();
  Total& total = nodes_[named];
  total = {total.ms + ms, total.calls + 1};
}

Profile::Table Profile::table(Key (*group)(const Key&)) const {
  std::map<Key, Total> groups;
  for (const auto& [key, total] : nodes_) {
    Total& sum = groups[group(key)];
    sum = {sum.ms + total.ms, sum.calls + total.calls};
  }
  Table rows(groups.begin(), groups.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.ms; });
  return rows;
}

Profile::Table Profile::by_backend() const {
  return table([](const Key& key) { return Key{key.backend}; });
}

Profile::Table Profile::by_operator() const {
  return table([](const Key& key) { return Key{key.backend, key.op, key.step}; });
}

Profile::Table Profile::by_node() const {
  return table([](const Key& key) { return key; });
}

std::string Profile::share(double total) const {
  return formatted("{:9.3f} ms {:5.1f}%", each(total), 100 * total / total_ms_);
}

boost::json::object Profile::json() const {
  const auto rows = [&](const Table& table, size_t columns) {
    boost::json::array all;
    for (const auto& [key, total] : table) {
      boost::json::object row = {{"backend", key.backend}};
      if (columns > 1) row.insert({{"op", key.op}, {"step", key.step}});
      if (columns > 3) row["name"] = key.node;
      row.insert({{"ms", each(total.ms)}, {"calls", each(static_cast<double>(total.calls))}});
      all.push_back(std::move(row));
    }
    return all;
  };
  return {{"runs", runs_},
          {"total_ms", each(total_ms_)},
          {"backends", rows(by_backend(), 1)},
          {"operators", rows(by_operator(), 3)},
          {"nodes", rows(by_node(), 4)},
          {"regions", each(static_cast<double>(regions_))},
          {"bytes_to_device", bytes_to_device_ / runs_},
          {"bytes_from_device", bytes_from_device_ / runs_},
          {"border_ms", each(border_ms_)},
          {"between_ms", each(between_ms_)}};
}

void Profile::print() const {
  constexpr size_t kMostRows = 20;
  const auto section = [&](std::string_view title, const Table& table) {
    print_line();
    print_line(coloured(Colour::Bold, title));
    std::vector<std::vector<std::string>> rows;
    double rest = 0;
    for (const auto& [key, total] : table) {
      if (rows.size() == kMostRows) {
        rest += total.ms;
        continue;
      }
      rows.push_back({share(total.ms), formatted("{:>4}x", total.calls / runs_),
                      printable(key.backend), printable(key.op), printable(key.step),
                      printable(key.node)});
      while (rows.back().back().empty()) rows.back().pop_back();
    }
    print_columns(rows);
    if (table.size() > kMostRows) {
      print_line(
          formatted("{}  in {} more, which --json lists", share(rest), table.size() - kMostRows));
    }
  };
  section(formatted("By backend, in a traced run of {:.3f} ms", each(total_ms_)), by_backend());
  section("By operator, with the nodes fused into it", by_operator());
  section("By node", by_node());
  print_line();
  print_line(coloured(Colour::Bold,
                      formatted("Changing regions: {}", counted(regions_ / runs_, "region"))));
  print_line(share(border_ms_) + "  changing layouts and types at their borders (counted above)");
  print_line(share(between_ms_) + "  calling backends, and between their steps");
  if (bytes_to_device_ + bytes_from_device_ == 0) return;
  print_line(formatted("{:>13} bytes  to a device", bytes_to_device_ / runs_));
  print_line(formatted("{:>13} bytes  from a device", bytes_from_device_ / runs_));
}

}  // namespace tenon::cli
