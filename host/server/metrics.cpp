#include "server/metrics.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tenon::server {
namespace {

constexpr double kSecondBounds[] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                    0.01,   0.025,   0.05,   0.1,   0.25,   0.5,
                                    1,      2.5,     5,      10,    30,     60};
constexpr double kSizeBounds[] = {1, 2, 4, 8, 16, 32, 64, 128, 256};

std::string label_value(std::string_view text) {
  std::string escaped;
  for (const char letter : valid_utf8(text)) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

}  // namespace

void MetricsText::add(const Family& family, const Labels& labels, double value,
                      std::string_view ending) {
  std::string& lines = families_[family.name];
  if (lines.empty()) {
    lines = formatted("# HELP {0} {1}\n# TYPE {0} {2}\n", family.name, family.help, family.type);
  }
  lines.append(family.name).append(ending);
  char before = '{';
  for (const auto& [name, text] : labels) {
    lines += formatted(R"({}{}="{}")", std::exchange(before, ','), name, label_value(text));
  }
  lines += formatted("{} {}\n", labels.empty() ? "" : "}", value);
}

std::string MetricsText::text() const {
  std::string all;
  for (const auto& [name, lines] : families_) all += lines;
  return all;
}

void Histogram::observe(double value) {
  ++counts_[std::ranges::lower_bound(bounds_, value) - bounds_.begin()];
  sum_ += value;
}

void Histogram::write(MetricsText& out, const MetricsText::Family& family,
                      MetricsText::Labels labels) const {
  double total = 0;
  for (size_t i = 0; i < counts_.size(); ++i) {
    total += static_cast<double>(counts_[i]);
    labels.emplace_back("le", i < bounds_.size() ? formatted("{}", bounds_[i]) : "+Inf");
    out.add(family, labels, total, "_bucket");
    labels.pop_back();
  }
  out.add(family, labels, sum_, "_sum");
  out.add(family, labels, total, "_count");
}

size_t outcome_of(int status) {
  std::string_view name = status < 500 ? "invalid" : "error";
  if (status == 200) name = "success";
  if (status == 404) name = "not_found";
  if (status == 429 || status == 503) name = "overloaded";
  if (status == 408 || status == 504) name = "timeout";
  if (status == kClientLeft) name = "cancelled";
  return std::ranges::find(kOutcomes, name) - kOutcomes.begin();
}

RequestMetrics::RequestMetrics()
    : seconds(kSecondBounds), queue_seconds(kSecondBounds), batch_sizes(kSizeBounds) {}

void RequestMetrics::write(MetricsText& out, const std::string& model, bool all) const {
  for (size_t i = 0; i < kOutcomes.size(); ++i) {
    if (!all && requests[i] == 0) continue;
    out.add({"tenon_requests_total", "counter", "Inference requests that have ended."},
            {{"model", model}, {"outcome", std::string(kOutcomes[i])}},
            static_cast<double>(requests[i]));
  }
  if (!all) return;
  seconds.write(
      out,
      {"tenon_request_duration_seconds", "histogram", "From a request's first byte to its answer."},
      {{"model", model}});
  queue_seconds.write(
      out, {"tenon_queue_duration_seconds", "histogram", "How long a request waited for its run."},
      {{"model", model}});
  batch_sizes.write(out, {"tenon_batch_size", "histogram", "The requests that were run together."},
                    {{"model", model}});
}

}  // namespace tenon::server
