// Where each value of a plan lives.
#include <map>

#include "base/error.hpp"
#include "plan/plan.hpp"
#include "plan/region_call.hpp"

namespace tenon {
namespace {

// First fit, with neighbouring gaps merged.
class ArenaLayout {
 public:
  size_t take(size_t size) {
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const auto [offset, room] = *gap;
      const bool is_last = offset + room == end_;
      if (room < size && !is_last) continue;
      gaps_.erase(gap);
      if (room > size) gaps_[offset + size] = room - size;
      grow_to(offset + size);
      return offset;
    }
    grow_to(end_ + size);
    return end_ - size;
  }

  void give_back(size_t offset, size_t size) {
    auto gap = gaps_.emplace(offset, size).first;
    if (const auto next = gaps_.find(offset + size); next != gaps_.end()) {
      gap->second += next->second;
      gaps_.erase(next);
    }
    if (gap == gaps_.begin()) return;
    if (const auto before = std::prev(gap); before->first + before->second == offset) {
      before->second += gap->second;
      gaps_.erase(gap);
    }
  }

  size_t size() const { return end_; }

 private:
  void grow_to(size_t end) {
    constexpr size_t kMost = size_t{1} << 60U;  // keeps the sums above from wrapping
    if (end > kMost) raise(ErrorCode::OutOfMemory, "the activations need more than 2^60 bytes");
    end_ = std::max(end_, end);
  }

  std::map<size_t, size_t> gaps_;
  size_t end_ = 0;
};

size_t arena_size_of(const Port& port) {
  return round_up(std::max<size_t>(port.tensor.byte_size, 1));
}

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Plan& plan)
      : plan_(plan),
        graph_(plan.partition->graph),
        homes_(graph_.values.size()),
        readers_left_(graph_.values.size()),
        is_output_(graph_.values.size()) {}

  void run() {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      homes_[graph_.inputs[i]] = {Port::Home::Input, i};
    }
    for (const ValueId id : graph_.outputs) is_output_[id] = true;
    std::vector<std::vector<ValueId>> reads;
    for (const Step& step : plan_.steps) {
      reads.push_back(step.control != nullptr ? step.control->inputs
                                              : step.region->view.input_ids());
      for (const ValueId id : reads.back()) {
        if (id != kNone) ++readers_left_[id];
      }
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      place_step(plan_.steps[i], reads[i], plan_.partition->regions[i].outputs);
    }
    for (const ValueId id : graph_.outputs) plan_.outputs.push_back(port_of(id));
    plan_.arena_bytes = arena_.size();
  }

 private:
  Port port_of(ValueId id) const {
    if (id == kNone) return {};
    const Value& value = graph_.value(id);
    if (homes_[id].first == Port::Home::Constant && !value.constant) {
      raise(ErrorCode::InvalidModel, "nothing makes the value {}", in_quotes(value.name));
    }
    return {homes_[id].first, homes_[id].second, &value, describe_tensor(value)};
  }

  void place_step(Step& step, std::span<const ValueId> reads, std::span<const ValueId> writes) {
    if (step.control != nullptr) writes = step.control->outputs;
    for (const ValueId id : reads) step.inputs.push_back(port_of(id));
    for (const ValueId id : writes) {
      if (id == kNone) {
        step.outputs.emplace_back();
        continue;
      }
      const bool owned = is_output_[id] || step.control != nullptr || !graph_.value(id).is_static();
      homes_[id] = {owned ? Port::Home::Owned : Port::Home::Arena, 0};
      Port& port = step.outputs.emplace_back(port_of(id));
      port.index = homes_[id].second =
          owned ? plan_.owned_count++ : arena_.take(arena_size_of(port));
    }
    for (size_t i = 0; i < reads.size(); ++i) {
      const Port& port = step.inputs[i];
      if (port.home == Port::Home::Arena && --readers_left_[reads[i]] == 0) {
        arena_.give_back(port.index, arena_size_of(port));
      }
    }
  }

  Plan& plan_;
  const Graph& graph_;
  std::vector<std::pair<Port::Home, size_t>> homes_;
  std::vector<int> readers_left_;
  std::vector<bool> is_output_;
  ArenaLayout arena_;
};

}  // namespace

void plan_memory(Plan& plan) { MemoryPlanner(plan).run(); }

}  // namespace tenon
