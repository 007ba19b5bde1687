// Where the time of a method's runs goes, worked out from their traces.
#pragma once

#include <boost/json/object.hpp>
#include <map>
#include <tenon/method.hpp>

namespace tenon::cli {

class Profile {
 public:
  explicit Profile(const Method& method);

  /// The trace of one run, as Host::stop_trace() gives it.
  void add_run(std::string_view trace);

  /// Times are the means for one run.
  boost::json::object json() const;
  void print() const;

 private:
  /// The columns that a table does not group by are empty.
  struct Key {
    std::string backend;
    std::string op = {};
    std::string step = {};
    std::string node = {};

    auto operator<=>(const Key&) const = default;
  };
  struct Total {
    double ms = 0;
    size_t calls = 0;
  };
  using Table = std::vector<std::pair<Key, Total>>;
  struct Event;

  void add_region(const Event& region);
  void add_event(const Event& event);
  void add(const Key& key, double ms);
  /// The slowest first.
  Table table(Key (*group)(const Key&)) const;
  Table by_backend() const;
  Table by_operator() const;
  Table by_node() const;
  double each(double total) const { return total / static_cast<double>(runs_); }
  std::string share(double total) const;

  std::map<std::string, std::string, std::less<>> ops_;
  std::map<Key, Total> nodes_;
  size_t runs_ = 0;
  size_t regions_ = 0;
  uint64_t bytes_to_device_ = 0;
  uint64_t bytes_from_device_ = 0;
  double total_ms_ = 0;
  /// Changes of layout or type at borders, and all that lies between the backends' steps.
  double border_ms_ = 0;
  double between_ms_ = 0;
};

}  // namespace tenon::cli
