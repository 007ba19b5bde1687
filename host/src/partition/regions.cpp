#include "partition/regions.hpp"

#include <algorithm>
#include <numeric>

#include "graph/operators.hpp"

namespace tenon {
namespace {

// Matches that run together.
struct MatchGroup {
  int backend;
  std::vector<int> members = {};
};

// For each match, a list of other matches, in one array.
struct MatchLists {
  std::vector<size_t> starts = {0};
  std::vector<int> items;

  std::span<const int> operator[](size_t match) const {
    return std::span(items).subspan(starts[match], starts[match + 1] - starts[match]);
  }

  MatchLists reversed() const {
    MatchLists result = {std::vector<size_t>(starts.size()), std::vector<int>(items.size())};
    for (const int item : items) ++result.starts[item];
    std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
    for (size_t match = 0; match + 1 < starts.size(); ++match) {
      for (const int item : (*this)[match]) {
        result.items[--result.starts[item]] = static_cast<int>(match);
      }
    }
    return result;
  }
};

class RegionFormer {
 public:
  RegionFormer(const Graph& graph, std::vector<PlacedMatch> matches)
      : graph_(graph), matches_(std::move(matches)), maker_(graph.values.size(), kNone) {
    for (size_t i = 0; i < matches_.size(); ++i) {
      backends_ = std::max(backends_, matches_[i].backend + 1);
      owners_.push_back(matches_[i].backend);
      // A random node's stream is in its delegate, which other nodes would make anew at some
      // shapes. It is therefore grouped as the host's nodes are: alone.
      if (is_random(root_of(i))) matches_[i].backend = kHostRuns;
      for_each_input(i, [&](ValueId id) { sources_.items.push_back(maker_[id]); });
      sources_.starts.push_back(sources_.items.size());
      for (const ValueId id : root_of(i).outputs) {
        if (id != kNone) maker_[id] = static_cast<int>(i);
      }
    }
  }

  std::vector<Region> form() && {
    schedule();
    merge_groups();
    if (move_strays_to_their_readers()) merge_groups();
    return regions();
  }

 private:
  const Node& root_of(size_t match) const {
    return graph_.node(matches_[match].match.nodes.back());
  }

  // Those that another match makes.
  template <class Visit>
  void for_each_input(size_t match, const Visit& visit) const {
    for (const NodeId node : matches_[match].match.nodes) {
      for (const ValueId id : graph_.node(node).inputs) {
        if (id != kNone && maker_[id] != kNone && maker_[id] != static_cast<int>(match)) visit(id);
      }
    }
  }

  // Each group is all that one backend can run by then. The least preferred goes first, so that
  // the preferred finds the most waiting for it.
  void schedule() {
    const MatchLists readers = sources_.reversed();
    std::vector<size_t> missing(matches_.size());
    std::vector<std::vector<int>> ready(backends_ + 1);  // the last is the host's
    const auto make_ready = [&](int match) {
      const int backend = matches_[match].backend;
      ready[backend == kHostRuns ? backends_ : backend].push_back(match);
    };
    for (size_t i = 0; i < matches_.size(); ++i) {
      missing[i] = sources_[i].size();
      if (missing[i] == 0) make_ready(static_cast<int>(i));
    }
    for (size_t done = 0; done < matches_.size(); done += groups_.back().members.size()) {
      auto& queue = *std::find_if(ready.rbegin(), ready.rend(), [](auto& q) { return !q.empty(); });
      MatchGroup& group = groups_.emplace_back(MatchGroup{matches_[queue.back()].backend});
      do {
        group.members.push_back(queue.back());
        queue.pop_back();
        for (const int reader : readers[group.members.back()]) {
          if (--missing[reader] == 0) make_ready(reader);
        }
      } while (!queue.empty() && group.backend != kHostRuns);
    }
  }

  void merge_groups() {
    for (int backend = 0; backend < backends_; ++backend) merge_groups_of(backend);
  }

  // Holds a group back, with all that depends on it, until the backend's next group. The two
  // merge unless that one reads from something that was held back with it.
  void merge_groups_of(int backend) {
    std::vector<MatchGroup> placed;
    std::vector<MatchGroup> held;  // the first is the backend's
    std::vector<uint8_t> is_held(matches_.size());
    const auto mark = [&](const MatchGroup& group, uint8_t flag) {
      for (const int match : group.members) is_held[match] = flag;
    };
    const auto release = [&] {
      for (MatchGroup& group : held) {
        mark(group, 0);
        placed.push_back(std::move(group));
      }
      held.clear();
    };
    for (MatchGroup& group : groups_) {
      const bool is_own = group.backend == backend;
      const auto blocks = [&](int source) {
        return is_held[source] != 0 && !(is_own && matches_[source].backend == backend);
      };
      const bool blocked = std::ranges::any_of(
          group.members, [&](int match) { return std::ranges::any_of(sources_[match], blocks); });
      if (!is_own && !blocked) {
        placed.push_back(std::move(group));
        continue;
      }
      if (is_own && blocked) release();
      mark(group, 1);
      if (is_own && !held.empty()) {
        held[0].members.insert(held[0].members.end(), group.members.begin(), group.members.end());
      } else {
        held.push_back(std::move(group));
      }
    }
    release();
    groups_ = std::move(placed);
  }

  std::vector<size_t> group_of_each_match() const {
    std::vector<size_t> group_of(matches_.size());
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const int match : groups_[i].members) group_of[match] = i;
    }
    return group_of;
  }

  // For each match, one that stands for all that are connected to it within its group.
  std::vector<int> connected_pieces(const std::vector<size_t>& group_of) const {
    std::vector<int> piece(matches_.size());
    std::iota(piece.begin(), piece.end(), 0);
    const auto find = [&](int match) {
      while (piece[match] != match) match = piece[match] = piece[piece[match]];
      return match;
    };
    for (int match = 0; match < std::ssize(piece); ++match) {
      for (const int source : sources_[match]) {
        if (group_of[source] == group_of[match]) piece[find(match)] = find(source);
      }
    }
    for (int match = 0; match < std::ssize(piece); ++match) piece[match] = find(match);
    return piece;
  }

  // A piece that shares a group with strangers only because it was ready early joins its first
  // reader's instead, if that is the same backend's. Says whether any did.
  bool move_strays_to_their_readers() {
    const std::vector<size_t> group_of = group_of_each_match();
    const std::vector<int> piece = connected_pieces(group_of);
    std::vector<size_t> first_reader(matches_.size(), groups_.size());
    for (size_t match = 0; match < matches_.size(); ++match) {
      for (const int source : sources_[match]) {
        size_t& first = first_reader[piece[source]];
        if (group_of[source] != group_of[match]) first = std::min(first, group_of[match]);
      }
    }
    bool moved = false;
    for (MatchGroup& group : groups_) group.members.clear();
    for (int match = 0; match < std::ssize(piece); ++match) {
      const size_t reader = first_reader[piece[match]];
      const int backend = matches_[match].backend;
      const bool moves =
          backend != kHostRuns && reader < groups_.size() && groups_[reader].backend == backend;
      groups_[moves ? reader : group_of[match]].members.push_back(match);
      moved = moved || moves;
    }
    return moved;
  }

  std::vector<Region> regions() {
    std::vector<Region> result(groups_.size());
    const std::vector<size_t> region_of = group_of_each_match();
    for (size_t i = 0; i < groups_.size(); ++i)
      result[i].matches.reserve(groups_[i].members.size());
    std::vector<uint8_t> leaves(graph_.values.size());
    for (const ValueId id : graph_.outputs) leaves[id] = 1;
    for (size_t i = 0; i < matches_.size(); ++i) {
      for_each_input(i, [&](ValueId id) {
        if (region_of[maker_[id]] != region_of[i]) leaves[id] = 1;
      });
    }
    for (size_t i = 0; i < matches_.size(); ++i) {
      Region& region = result[region_of[i]];
      region.backend = owners_[i];
      for (const ValueId id : root_of(i).outputs) {
        if (id == kNone) continue;
        if (leaves[id] != 0 || !graph_.value(id).is_static()) region.outputs.push_back(id);
      }
      region.matches.push_back(std::move(matches_[i].match));
    }
    return result;
  }

  const Graph& graph_;
  std::vector<PlacedMatch> matches_;
  std::vector<int> owners_;  // by match
  int backends_ = 0;
  std::vector<int> maker_;  // by value
  MatchLists sources_;
  std::vector<MatchGroup> groups_;
};

}  // namespace

std::vector<Region> form_regions(const Graph& graph, std::vector<PlacedMatch> matches) {
  return RegionFormer(graph, std::move(matches)).form();
}

}  // namespace tenon
