#include "plan/placement.hpp"

#include "base/error.hpp"
#include "graph/caches.hpp"
#include "graph/operators.hpp"

namespace tenon {
namespace {

size_t bytes_kept_by(const Graph& graph) {
  // Estimates: a node or a value with its names, its lists and the ABI's view of it.
  constexpr size_t kNodeBytes = 1024;
  constexpr size_t kValueBytes = 320;
  size_t bytes = (graph.nodes.size() * kNodeBytes) + (graph.values.size() * kValueBytes);
  for (const Value& value : graph.values) {
    if (value.constant && value.per_shape) bytes += value.constant->bytes.size();
  }
  return bytes;
}

class StepConnector {
 public:
  explicit StepConnector(Placement& placement)
      : placement_(placement),
        graph_(placement.partition->graph),
        port_of_(graph_.values.size(), kNone),
        is_output_(graph_.values.size()) {}

  void run() {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) add_port(graph_.inputs[i], Home::Input, i);
    for (const ValueId id : graph_.outputs) is_output_[id] = true;
    for (size_t i = 0; i < placement_.steps.size(); ++i) connect(placement_.steps[i], i);
    for (const ValueId id : graph_.outputs) placement_.outputs.push_back(read_port(id));
    for (PortId id = 0; id < std::ssize(placement_.ports); ++id) {
      Port& port = placement_.ports[id];
      if (port.home == Home::Arena && port.is_read_on_device) {
        port.home = Home::Owned;
        port.index = placement_.owned_count++;
        placement_.steps[port.last_step].last_device_uses.push_back(id);
      }
      if (port.home == Home::Arena) placement_.steps[port.last_step].last_uses.push_back(id);
    }
    find_caches();
  }

 private:
  using Home = Port::Home;

  SlotId slot_of(ValueId id) const {
    return placement_.shapes ? placement_.shapes->slot_of_value(id) : kNone;
  }

  PortId add_port(ValueId id, Home home, size_t index) {
    const Value& value = graph_.value(id);
    placement_.ports.push_back({home, index, &value, slot_of(id), value.is_static()});
    return port_of_[id] = static_cast<PortId>(placement_.ports.size() - 1);
  }

  PortId read_port(ValueId id) {
    if (id == kNone) return kNone;
    if (port_of_[id] != kNone) return port_of_[id];
    if (graph_.value(id).constant) return add_port(id, Home::Constant, 0);
    raise(ErrorCode::InvalidModel, "nothing makes the value {}", in_quotes(graph_.value(id).name));
  }

  PortId written_port(ValueId id, const Step& step) {
    if (id == kNone) return kNone;
    const Value& value = graph_.value(id);
    const bool is_owned = is_output_[id] || step.host_node != nullptr || !value.is_static() ||
                          value.dtype == DType::String;
    return is_owned ? add_port(id, Home::Owned, placement_.owned_count++)
                    : add_port(id, Home::Arena, 0);
  }

  void connect(Step& step, size_t index) {
    const bool is_hosts = step.host_node != nullptr;
    for (const ValueId id : is_hosts ? step.host_node->inputs : step.region->view.input_ids()) {
      step.inputs.push_back(read_port(id));
    }
    for (const ValueId id :
         is_hosts ? step.host_node->outputs : placement_.partition->regions[index].outputs) {
      step.outputs.push_back(written_port(id, step));
    }
    for (const auto* ports : {&step.inputs, &step.outputs}) {
      for (const PortId id : *ports) {
        if (id != kNone) placement_.ports[id].last_step = index;
      }
    }
    note_devices(step);
    if (is_hosts) return;
    const std::span<const ValueId> ids = step.region->view.value_ids();
    for (int32_t i = 0; i < std::ssize(ids); ++i) {
      if (const SlotId slot = slot_of(ids[i]); slot != kNone) step.slots.emplace_back(i, slot);
    }
  }

  void note_devices(const Step& step) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] == kNone) continue;
      Port& port = placement_.ports[step.inputs[i]];
      if (port.device == kNone) continue;
      port.is_read_on_device |= step.host_node != nullptr ? passes_to_body(*step.host_node, i)
                                                          : step.backend == port.device;
    }
    if (!step.holds_values) return;
    for (const PortId id : step.outputs) {
      if (placement_.ports[id].is_static) placement_.ports[id].device = step.backend;
    }
  }

  void find_caches() {
    const std::vector<int32_t> readers = reader_counts(graph_);
    for (const Node& node : graph_.nodes) {
      if (!is_grouped_attention(node) || node.get_int("sliding_window_cache") != 0) continue;
      for (const auto& [input, output] : kGroupedCaches) {
        const ValueId past = node.input(input);
        const ValueId present = node.output(output);
        if (past == kNone || present == kNone || readers[past] != 1) continue;
        if (port_of_[past] == kNone || port_of_[present] == kNone) continue;
        const Port& from = placement_.ports[port_of_[past]];
        if (from.home != Home::Input) continue;
        placement_.ports[port_of_[present]].extends = static_cast<int32_t>(from.index);
      }
    }
  }

  Placement& placement_;
  const Graph& graph_;
  std::vector<PortId> port_of_;
  std::vector<bool> is_output_;
};

}  // namespace

bool passes_to_body(const Node& node, size_t input) {
  if (node.is("If")) return input >= 1;
  if (node.is("Loop")) return input >= 2;
  if (!node.is("Scan")) return false;
  const int64_t own = std::ssize(node.inputs) - node.get_int(kCaptured);
  const auto at = static_cast<int64_t>(input);
  return at >= own || at < own - node.get_int("num_scan_inputs");
}

size_t Placement::bytes() const {
  return bytes_kept_by(partition->graph) + (rest ? bytes_kept_by(*rest->graph) : 0) +
         (shapes ? shapes->bytes() : 0);
}

void connect_steps(Placement& placement) { StepConnector(placement).run(); }

}  // namespace tenon
