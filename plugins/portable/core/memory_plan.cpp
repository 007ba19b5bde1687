#include "core/memory_plan.hpp"

#include <new>
#include <tenon/kit/arena.hpp>

namespace tenon::portable {
namespace {

std::vector<Place> border_places(const plugin::Graph& graph) {
  std::vector<Place> places(graph.values().size());
  const auto set = [&](Value value, Place::Kind kind, size_t at) {
    places[value.index()].kind = kind;
    places[value.index()].at = static_cast<int32_t>(at);
  };
  for (const Value value : graph.values()) {
    if (value.is_constant()) set(value, Place::Kind::Constant, value.index());
  }
  for (size_t i = 0; i < graph.inputs().size(); ++i) set(graph.inputs()[i], Place::Kind::Input, i);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    set(graph.outputs()[i], Place::Kind::Output, i);
  }
  return places;
}

std::vector<bool> values_read(const plugin::Graph& graph) {
  std::vector<bool> is_read(graph.values().size());
  for (const Node node : graph.nodes()) {
    for (const Value value : node.inputs()) {
      if (value) is_read[value.index()] = true;
    }
  }
  return is_read;
}

}  // namespace

MemoryPlan::MemoryPlan(const plugin::Graph& graph, const std::vector<const Operator*>& operators)
    : places_(border_places(graph)) {
  const std::vector<bool> is_read = values_read(graph);
  std::vector<int32_t> last_node;
  const auto for_each_buffer = [&](const Node& node, const auto& body) {
    for (const auto& values : {node.inputs(), node.outputs()}) {
      for (const Value value : values) {
        if (value && place(value).buffer >= 0) body(place(value).buffer);
      }
    }
  };
  for (const Node node : graph.nodes()) {
    const Operator& entry = *operators[node.index()];
    for (const Value value : node.outputs()) {
      if (!value) continue;
      Place& own = places_[value.index()];
      const bool inside = own.kind == Place::Kind::Arena;
      // BitCast needs a float16's own bits, and gives bits that must not be read as wide.
      if (inside && entry.kernel == copy_input &&
          (entry.moves || !place(node.input(0)).may_be_wide)) {
        own = place(node.input(0));
        own.is_alias = true;
        continue;
      }
      own.may_be_wide = value.dtype() == DType::Float16 && is_read[value.index()];
      has_wide_buffers_ = has_wide_buffers_ || own.may_be_wide;
      if (!inside && !own.may_be_wide) continue;
      own.buffer = static_cast<int32_t>(owners_.size());
      owners_.push_back(value.index());
      last_node.push_back(0);
    }
    for_each_buffer(node, [&](int32_t buffer) { last_node[buffer] = node.index(); });
  }

  int32_t taken = 0;
  events_.reserve(2 * owners_.size());
  for (const Node node : graph.nodes()) {
    for_each_buffer(node, [&](int32_t buffer) {
      if (buffer == taken) events_.push_back(taken++);
    });
    for_each_buffer(node, [&](int32_t buffer) {
      if (last_node[buffer] != node.index()) return;
      last_node[buffer] = -1;
      events_.push_back(~buffer);
    });
  }
}

size_t MemoryPlan::kept_bytes() const {
  return places_.size() * sizeof(Place) + (owners_.size() + events_.size()) * sizeof(int32_t);
}

size_t MemoryPlan::bytes_of(const plugin::Graph& graph, size_t buffer) const {
  const Value owner = graph.values()[owners_[buffer]];
  if (owner.byte_size() > kit::Arena::kMaxSize / 16) throw std::bad_alloc();
  return owner.byte_size() * (place(owner).may_be_wide ? 2 : 1);
}

size_t MemoryPlan::lay_out(const plugin::Graph& graph, size_t* offsets) const {
  kit::Arena arena;
  for (const int32_t event : events_) {
    if (event >= 0) {
      offsets[event] = arena.take(bytes_of(graph, event));
    } else {
      arena.give_back(offsets[~event], bytes_of(graph, ~event));
    }
  }
  return arena.size();
}

size_t MemoryPlan::line_up(const plugin::Graph& graph, size_t* offsets) const {
  size_t end = 0;
  for (size_t buffer = 0; buffer < owners_.size(); ++buffer) {
    offsets[buffer] = end;
    end += aligned_size(bytes_of(graph, buffer));
  }
  return end;
}

}  // namespace tenon::portable
