#include "lowering/lowering.hpp"

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

std::string tensor_name(Value value) { return "tensor \"" + std::string(value.name()) + "\""; }

}  // namespace

Program lower(const Graph& graph, const Limits& limits) { return Lowering(graph, limits).run(); }

Lowering::Lowering(const Graph& graph, const Limits& limits)
    : graph_(graph), limits_(limits), views_(graph.values().size()) {}

Program Lowering::run() && {
  for (const Match match : graph_.matches()) {
    match_.clear();
    for (const Node node : match.nodes()) match_.push_back(node);
    for (next_node_ = 0; next_node_ < match_.size();) {
      const Node node = match_[next_node_++];
      step_name_ = std::string(node.op()) + " " + std::string(node.name());
      check_shape(node.output());
      lower_node(*this, node);
    }
  }
  step_name_ = "output";
  for (const Value value : graph_.outputs()) program_.outputs.push_back(output_slot(value));
  return std::move(program_);
}

int Lowering::output_slot(Value value) {
  View result = view(value);
  const Slot& slot = program_.slots[result.place.buffer];
  const bool is_computed = slot.kind == Slot::Kind::Temporary || slot.kind == Slot::Kind::Output;
  if (!is_computed || !is_compact(result) || result.size() != slot.elements) {
    const View copy = temporary(result.dims);
    elementwise(kCopy, {result}, copy);
    result = copy;
  }
  program_.slots[result.place.buffer].kind = Slot::Kind::Output;
  return result.place.buffer;
}

void Lowering::check_size(int64_t elements, const std::string& what) const {
  const uint64_t bytes = round_up<uint64_t>(elements, 4) * limits_.element_bytes;
  const auto check_limit = [&](uint64_t limit, const char* name) {
    if (bytes <= limit) return;
    raise(Code::Unsupported, what + " is " + size_text(bytes) + ", past the device's " + name +
                                 " (" + size_text(limit) + ")");
  };
  check_limit(limits_.max_binding_bytes, "maxStorageBufferRange");
  check_limit(limits_.max_allocation_bytes, "largest allocation");
  if (bytes > limits_.memory_bytes) {
    raise(Code::Unsupported, what + " is " + size_text(bytes) + ", past " + limits_.memory_name);
  }
}

void Lowering::check_shape(Value value) const {
  require(static_cast<bool>(value), "its first output is omitted");
  require(value.is_static(), "a shape depends on data");
  require(value.size() != 0, "a tensor is empty");
  require(value.rank() <= kMaxRank, "a tensor has more than 8 axes");
  check_size(static_cast<int64_t>(value.size()), tensor_name(value));
}

int Lowering::add_slot(Slot slot, const std::string& what) {
  check_size(slot.elements, what);
  slot.bytes = round_up<uint64_t>(slot.elements, 4) * limits_.element_bytes;
  program_.slots.push_back(std::move(slot));
  return static_cast<int>(program_.slots.size()) - 1;
}

View Lowering::known_or_external(Value value) {
  View& known = views_[value.index()];
  if (known) return known;
  check_shape(value);
  const Dims dims = dims_of(value);
  const Order order = plain_order(dims.size());
  const Slot::Kind kind = value.is_constant() ? Slot::Kind::Weight : Slot::Kind::Input;
  const int slot = add_slot({kind, product_of(dims), 0, value, View::in_order({0}, dims, order)},
                            tensor_name(value));
  known = View::in_order({slot}, dims, order);
  return known;
}

View Lowering::view(Value value) {
  if (!value) return {};
  require(value.dtype() == DType::Float32, "an input is not float32");
  return known_or_external(value);
}

View Lowering::condition(Value value) {
  require(value.dtype() == DType::Bool, "the condition is not bool");
  return known_or_external(value);
}

void Lowering::define(Value value, View view) {
  check_shape(value);
  require(value.dtype() == DType::Float32, "an output is not float32");
  views_[value.index()] = std::move(view);
}

View Lowering::temporary(const Dims& dims, const Order& order) {
  const int slot = add_slot({Slot::Kind::Temporary, product_of(dims)}, "an intermediate tensor");
  return View::in_order({slot}, dims, order.empty() ? plain_order(dims.size()) : order);
}

bool Lowering::is_weight(const View& view) const {
  return program_.slots[view.place.buffer].kind == Slot::Kind::Weight;
}

View Lowering::compact(const View& view) {
  if (is_compact(view)) return view;
  if (is_weight(view) && is_compact(program_.slots[view.place.buffer].picked)) {
    const Value source = program_.slots[view.place.buffer].value;
    const int slot =
        add_slot({Slot::Kind::Weight, view.size(), 0, source, view}, tensor_name(source));
    return View::in_order({slot}, view.dims, plain_order(view.rank()));
  }
  View copy = temporary(view.dims);
  elementwise(kCopy, {view}, copy);
  return copy;
}

View Lowering::reshape(const View& view, const Dims& dims) {
  if (std::optional<View> in_place = view.reshaped(dims)) return std::move(*in_place);
  return *compact(view).reshaped(dims);
}

void Lowering::emit(Step step) {
  require(limits_.max_loop_steps == 0 || step.loop_steps <= limits_.max_loop_steps,
          "it sums more elements than this device lets a kernel loop over");
  const int index = static_cast<int>(program_.steps.size());
  for (const int used : step.slots) {
    if (used < 0) continue;
    Slot& slot = program_.slots[used];
    if (slot.first_step < 0) slot.first_step = index;
    slot.last_step = index;
  }
  step.name = step_name_;
  program_.steps.push_back(std::move(step));
}

void Lowering::elementwise(int operation, const std::vector<View>& inputs, const View& output,
                           Activation activation) {
  const Order order = output.memory_order();
  Operands operands = {{{}, {}, {}, output.permuted(order)}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) operands[i] = inputs[i].broadcast_to(output.dims).permuted(order);
  }
  size_t rank = merge_axes(operands, output.rank());
  if (rank == 0) {
    for (View& operand : operands) operand = operand.broadcast_to({1});
    rank = 1;
  }
  Step step = make_step(Kernel::Elementwise, operands, rank - 1, activation);
  step.variant.operation = operation;
  const int64_t columns = step.parameters.columns;
  deal_to_threads(step, output.size() / columns * divide_up<int64_t>(columns, 4), limits_);
  emit(std::move(step));
}

Node Lowering::follower() const { return next_node_ < match_.size() ? match_[next_node_] : Node(); }

}  // namespace tenon::vulkan
