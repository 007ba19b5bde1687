#include "core/memory_plan.hpp"

#include <map>
#include <set>

namespace tenon::portable {
namespace {

/// Hands out offsets: the smallest gap that fits, else the top.
class ArenaLayout {
 public:
  size_t take(size_t bytes) {
    if (bytes == 0) return 0;
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      if (top_ + bytes < top_) throw std::bad_alloc();
      top_ += bytes;
      peak_ = std::max(peak_, top_);
      return top_ - bytes;
    }
    const auto [size, offset] = *fit;
    close_gap(offset);
    if (size > bytes) open_gap(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (bytes == 0) return;
    if (by_offset_.count(offset + bytes) != 0) bytes += close_gap(offset + bytes);
    const auto after = by_offset_.lower_bound(offset);
    if (after != by_offset_.begin()) {
      const auto [start, size] = *std::prev(after);
      if (start + size == offset) {
        offset = start;
        bytes += close_gap(start);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      open_gap(offset, bytes);
    }
  }

  size_t peak() const { return peak_; }

 private:
  void open_gap(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  size_t close_gap(size_t offset) {
    const size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t top_ = 0;
  size_t peak_ = 0;
};

struct Lifetime {
  /// The value whose memory this one uses: itself, unless it is a reshape of another.
  size_t owner = 0;
  size_t last_node = 0;
  bool live = false;
};

std::vector<Place> border_places(const plugin::Graph& graph) {
  std::vector<Place> places(graph.values().size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (graph.values()[i].is_constant()) places[i] = {Place::Kind::Constant, i};
  }
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    places[graph.inputs()[i].index()] = {Place::Kind::Input, i};
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    places[graph.outputs()[i].index()] = {Place::Kind::Output, i};
  }
  return places;
}

std::vector<Lifetime> find_lifetimes(const plugin::Graph& graph,
                                     const std::vector<const Operator*>& operators,
                                     const std::vector<Place>& places) {
  std::vector<Lifetime> lives(places.size());
  for (size_t i = 0; i < lives.size(); ++i) lives[i].owner = i;
  for (const Node node : graph.nodes()) {
    const size_t result = node.output().index();
    if (operators[node.index()]->kernel == copy_input && node.output() &&
        places[result].kind == Place::Kind::Arena) {
      lives[result].owner = lives[node.input(0).index()].owner;
    }
    for (const auto& values : {node.inputs(), node.outputs()}) {
      for (const Value value : values) {
        if (value) lives[lives[value.index()].owner].last_node = node.index();
      }
    }
  }
  return lives;
}

}  // namespace

MemoryPlan plan_memory(const plugin::Graph& graph, const std::vector<const Operator*>& operators) {
  std::vector<Place> places = border_places(graph);
  std::vector<Lifetime> lives = find_lifetimes(graph, operators, places);
  ArenaLayout arena;
  for (const Node node : graph.nodes()) {
    for (const Value value : node.outputs()) {
      if (!value || places[value.index()].kind != Place::Kind::Arena) continue;
      Lifetime& life = lives[value.index()];
      life.live = life.owner == static_cast<size_t>(value.index());
      places[value.index()] =
          life.live ? Place{Place::Kind::Arena, arena.take(aligned_size(value.byte_size()))}
                    : places[life.owner];
      places[value.index()].is_alias = !life.live;
    }
    for (const auto& values : {node.inputs(), node.outputs()}) {
      for (const Value value : values) {
        if (!value) continue;
        const size_t owner = lives[value.index()].owner;
        Lifetime& life = lives[owner];
        if (!life.live || life.last_node != static_cast<size_t>(node.index())) continue;
        life.live = false;
        arena.give_back(places[owner].at, aligned_size(graph.values()[owner].byte_size()));
      }
    }
  }
  return {std::move(places), arena.peak()};
}

}  // namespace tenon::portable
