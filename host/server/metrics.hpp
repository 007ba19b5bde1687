// What the server counts, and its Prometheus text.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tenon::server {

/// Builds the text format, in which the samples of a family must stand together.
class MetricsText {
 public:
  using Labels = std::vector<std::pair<std::string_view, std::string>>;

  struct Family {
    std::string_view name;
    std::string_view type;
    std::string_view help;
  };

  /// `ending` is added to the family's name.
  void add(const Family& family, const Labels& labels, double value, std::string_view ending = {});
  std::string text() const;

 private:
  std::map<std::string_view, std::string> families_;
};

/// Safe to use from any thread.
class Histogram {
 public:
  /// `bounds` must outlive it.
  explicit Histogram(std::span<const double> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void observe(double value);
  void write(MetricsText& out, const MetricsText::Family& family, MetricsText::Labels labels) const;

 private:
  std::span<const double> bounds_;
  std::vector<std::atomic<uint64_t>> counts_;
  std::atomic<double> sum_ = 0;
};

inline constexpr std::array<std::string_view, 7> kOutcomes = {
    "success", "invalid", "not_found", "overloaded", "timeout", "cancelled", "error"};

/// The status that nginx logs for a client that left. It is only ever sent to one that half closed.
inline constexpr int kClientLeft = 499;

/// An index into kOutcomes.
size_t outcome_of(int status);

/// Of one model, across its reloads. Safe to use from any thread.
struct RequestMetrics {
  RequestMetrics();

  /// With `all`, outcomes that have not happened and the histograms too.
  void write(MetricsText& out, const std::string& model, bool all) const;

  std::array<std::atomic<uint64_t>, kOutcomes.size()> requests = {};
  Histogram seconds;
  Histogram queue_seconds;
  Histogram batch_sizes;
};

}  // namespace tenon::server
