#include "tools/check/coverage.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tenon::check {
namespace {

/// One case may hide a slip, as when a window never reaches the padding.
constexpr size_t kTimesEach = 3;
/// The gain from a pair that was never tested, where one that was gains 1.
constexpr size_t kNewPair = 1024;

}  // namespace

size_t Coverage::pair_index(size_t a, size_t b) {
  const size_t high = std::max(a, b);
  return (high * (high + 1) / 2) + std::min(a, b);
}

template <class Visit>
void Coverage::for_each_pair(const Marks& marks, const Visit& visit) {
  for (size_t i = 0; i < marks.paired; ++i) {
    for (size_t j = 0; j < i; ++j) visit(pair_index(marks.ids[i], marks.ids[j]));
  }
}

Coverage::Marks Coverage::accept(const Graph& graph, bool* is_new) {
  const size_t known = texts_.size();
  Marks marks;
  for (Facet& facet : facets_of(graph)) {
    const auto [entry, is_first] = ids_.try_emplace(facet.text, texts_.size());
    if (is_first) texts_.push_back(std::move(facet.text));
    marks.ids.insert(facet.is_paired ? marks.ids.begin() : marks.ids.end(), entry->second);
    marks.paired += facet.is_paired ? 1 : 0;
  }
  times_tested_.resize(texts_.size());
  pairs_.resize(pair_index(texts_.size(), 0));
  bool found = texts_.size() > known;
  for_each_pair(marks, [&](size_t pair) {
    if (!std::exchange(pairs_[pair].is_accepted, true)) found = true;
  });
  if (is_new != nullptr) *is_new = found;
  return marks;
}

size_t Coverage::gain(const Marks& marks) const {
  size_t total = 0;
  for (const uint32_t id : marks.ids) {
    if (times_tested_[id] < kTimesEach)
      total += times_tested_[id] == 0 ? size_t{1} << 30U : 8 * kNewPair;
  }
  for_each_pair(marks, [&](size_t pair) {
    const uint8_t times = pairs_[pair].times_tested;
    if (times < times_each_pair_) total += times == 0 ? kNewPair : 1;
  });
  return total;
}

void Coverage::count_as_tested(const Marks& marks) {
  for (const uint32_t id : marks.ids) ++times_tested_[id];
  for_each_pair(marks, [&](size_t pair) {
    if (pairs_[pair].times_tested < times_each_pair_) ++pairs_[pair].times_tested;
  });
}

std::string Coverage::summary() const {
  const auto untested_pairs = std::ranges::count(pairs_, 0, &Pair::times_tested);
  return formatted("{} and {} of them",
                   counted(texts_.size() - std::ranges::count(times_tested_, 0), "setting"),
                   counted(pairs_.size() - untested_pairs, "pair"));
}

std::vector<std::string> Coverage::untested() const {
  std::vector<std::string> lines;
  for (size_t id = 0; id < texts_.size(); ++id) {
    if (times_tested_[id] == 0) lines.push_back(texts_[id]);
  }
  for (size_t b = 0; b < texts_.size(); ++b) {
    for (size_t a = 0; a < b && times_tested_[b] > 0; ++a) {
      const Pair& pair = pairs_[pair_index(a, b)];
      if (!pair.is_accepted || pair.times_tested > 0 || times_tested_[a] == 0) continue;
      lines.push_back(formatted("{} while {}", texts_[a], texts_[b]));
    }
  }
  return lines;
}

}  // namespace tenon::check
