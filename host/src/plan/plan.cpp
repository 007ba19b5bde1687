#include "plan/plan.hpp"

#include <tenon/kit/arena.hpp>

#include "base/error.hpp"
#include "plan/region_call.hpp"

namespace tenon {
namespace {

BoundPort bind_port(const Port& port, const SlotValues& slots) {
  const Slot* slot = slots.changed(port.slot);
  const Value& value = *port.value;
  const Shape* shape = slot != nullptr ? &slot->shape : value.shape ? &*value.shape : nullptr;
  BoundPort bound{describe_tensor(value.dtype, shape, port.is_static)};
  if (port.home != Port::Home::Constant) return bound;
  bound.constant = slot != nullptr ? slot->constant.get() : value.constant.get();
  bound.tensor.data = const_cast<std::byte*>(bound.constant->bytes.data());
  return bound;
}

// A region has thousands of values and few slots, so each slot's size is worked out once.
class RegionBinder {
 public:
  explicit RegionBinder(const SlotValues& slots) : slots_(slots) {}

  void bind(const Step& step, BoundRegion& region) {
    region.graph = step.graph;
    region.shape_id = step.shape_id;
    const TenonGraph& placed = step.region->view.raw();
    for (const auto& [index, id] : step.slots) {
      const Slot* slot = slots_.changed(id);
      if (slot == nullptr) continue;
      if (region.values.empty()) {
        region.values.assign(placed.values, placed.values + placed.value_count);
      }
      reshape(region.values[index], id, *slot);
    }
    if (region.values.empty()) return;
    region.reshaped = placed;
    region.reshaped.values = region.values.data();
    region.graph = &region.reshaped;
    region.shape_id = next_shape_id();
  }

 private:
  void reshape(TenonValue& value, SlotId id, const Slot& slot) {
    value.dims = slot.shape.data();
    if (slot.constant) {
      value.constant_id = slot.constant->id;
      value.data = slot.constant->bytes.data();
      value.byte_size = slot.constant->bytes.size();
      return;
    }
    if (id >= std::ssize(sizes_)) sizes_.resize(id + 1);
    auto& [dtype, size] = sizes_[id];
    if (std::exchange(dtype, value.dtype) != value.dtype) {
      const Result<size_t> known = byte_size(static_cast<DType>(dtype), slot.shape);
      size = known ? *known : 0;  // it depends on data
    }
    value.byte_size = size;
  }

  const SlotValues& slots_;
  std::vector<std::pair<TenonDType, size_t>> sizes_;
};

size_t lay_out_arena(const Placement& placement, std::vector<BoundPort>& ports) try {
  kit::Arena arena(kAlignment);
  for (const Step& step : placement.steps) {
    for (const PortId id : step.outputs) {
      if (id == kNone || placement.ports[id].home != Port::Home::Arena) continue;
      ports[id].offset = arena.take(ports[id].tensor.byte_size);
    }
    for (const PortId id : step.last_uses) {
      arena.give_back(ports[id].offset, ports[id].tensor.byte_size);
    }
  }
  return arena.size();
} catch (const std::bad_alloc&) {
  raise(ErrorCode::OutOfMemory, "the activations need more than 2^60 bytes");
}

}  // namespace

PlanPtr bind_shapes(std::shared_ptr<const Placement> placement, std::optional<SlotValues> slots) {
  const auto plan = std::make_shared<Plan>();
  plan->bytes = slots ? slots->bytes() : placement->bytes();
  if (slots) plan->slots = std::move(*slots);
  plan->ports.reserve(placement->ports.size());
  for (const Port& port : placement->ports) plan->ports.push_back(bind_port(port, plan->slots));
  plan->arena_bytes = lay_out_arena(*placement, plan->ports);
  plan->bytes += plan->ports.size() * sizeof(BoundPort);

  plan->regions.resize(placement->steps.size());
  RegionBinder binder(plan->slots);
  for (size_t i = 0; i < plan->regions.size(); ++i) {
    BoundRegion& region = plan->regions[i];
    if (placement->steps[i].region) binder.bind(placement->steps[i], region);
    plan->bytes += sizeof(region) + (region.values.size() * sizeof(TenonValue));
  }
  plan->placement = std::move(placement);
  return plan;
}

}  // namespace tenon
