#include "engine/journal.hpp"

#include <algorithm>
#include <cstring>

namespace tenon::onednn {
namespace {

/// A constant's id may differ where its elements do not, so a short list is compared itself.
constexpr size_t kMostWords = 8;
using Signature = InlineList<int64_t, kHighestRank + kMostWords>;

Signature signature_of(Value value) {
  Signature signature(value.shape().begin(), value.shape().end());
  if (!value.is_constant()) return signature;
  int64_t words[kMostWords] = {};
  size_t count = divide_up(value.byte_size(), sizeof(int64_t));
  if (count > kMostWords) {
    words[0] = static_cast<int64_t>(value.constant_id());
    count = 1;
  } else if (count > 0) {
    std::memcpy(words, value.data(), value.byte_size());
  }
  for (size_t i = 0; i < count; ++i) signature.push_back(words[i]);
  return signature;
}

}  // namespace

void Journal::record_shapes(plugin::Graph graph) {
  for (const Value value : graph.values()) {
    if (is_fixed(value)) continue;
    const Signature signature = signature_of(value);
    signatures_.push_back(static_cast<int64_t>(signature.size()));
    signatures_.insert(signatures_.end(), signature.begin(), signature.end());
  }
}

std::vector<bool> Journal::changed_values(plugin::Graph graph) const {
  std::vector<bool> changed(graph.values().size());
  const int64_t* next = signatures_.data();
  for (const Value value : graph.values()) {
    if (is_fixed(value)) continue;
    const int64_t* first = next + 1;
    next = first + *next;
    if (value.is_constant()) {
      const Signature signature = signature_of(value);
      changed[value.index()] = !std::equal(first, next, signature.begin(), signature.end());
    } else if (!std::equal(first, next, value.shape().begin(), value.shape().end())) {
      changed[value.index()] = true;
    }
  }
  return changed;
}

std::vector<bool> Journal::stale_groups(const Region& region,
                                        const std::vector<bool>& changed) const {
  std::vector<bool> stale(groups.size() - 1);
  for (size_t index = 0; index < changed.size(); ++index) {
    if (!changed[index]) continue;
    const Value value = region.graph().values()[index];
    if (region.producer(value) >= 0) stale[group_of[region.producer(value)]] = true;
    for (const int32_t reader : region.readers(value)) stale[group_of[reader]] = true;
  }
  // A buffer that is made again must be altered again.
  for (const auto& [group, buffer] : alterations) {
    const auto maker = std::partition_point(
        groups.begin(), groups.end(), [made = static_cast<uint32_t>(buffer)](const Group& each) {
          return each.first_buffer <= made;
        });
    if (maker != groups.begin() && stale[maker - groups.begin() - 1]) stale[group] = true;
  }
  return stale;
}

}  // namespace tenon::onednn
