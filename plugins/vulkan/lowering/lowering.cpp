#include "lowering/lowering.hpp"

#include <algorithm>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

/// Kernels address elements with 32-bit signed integers.
constexpr int64_t kMostElements = (int64_t{1} << 31) - (1 << 20);

bool needs_integer_kernel(int operation, const std::vector<View>& inputs, const View& output,
                          Activation activation) {
  if (operation >= kPow || activation.function != kIdentity) return false;
  const Format made = format_of(output);
  const auto has = [&](bool (*kind)(Format)) {
    return std::any_of(inputs.begin(), inputs.end(),
                       [&](const View& input) { return input && kind(format_of(input)); });
  };
  if (operation == kCopy) {
    if (is_float(made)) return has([](Format format) { return format == kInt64; });
    return is_wide(made) || (inputs[0] && format_of(inputs[0]) != made);
  }
  if (is_float(made) || has(is_float)) return false;
  const bool is_centring =
      operation == kSub && made == kInt16 && inputs[0] && bits_of(format_of(inputs[0])) == 8;
  if (is_centring) return false;
  const bool may_overflow =
      operation == kAdd || operation == kSub || operation == kMul || operation == kDiv;
  return may_overflow || operation >= kRemainder || is_wide(made) || has(is_wide);
}

bool is_empty(Value value) { return value && value.is_static() && value.size() == 0; }

/// Exporters leave these on the way to a Concat: an empty past, or the rest of a rotated head.
bool moves_nothing(const Node& node) {
  constexpr std::string_view kMovers[] = {"Slice", "Transpose", "Reshape", "Unsqueeze", "Expand"};
  return is_empty(node.output()) &&
         std::find(std::begin(kMovers), std::end(kMovers), node.op()) != std::end(kMovers);
}

}  // namespace

Program lower(const Graph& graph, const Limits& limits) { return Lowering(graph, limits).run(); }

Lowering::Lowering(const Graph& graph, const Limits& limits)
    : graph_(graph),
      limits_(limits),
      views_(graph.values().size()),
      makers_(views_.size()),
      is_output_(views_.size()) {
  for (const Value value : graph.outputs()) is_output_[value.index()] = true;
}

Program Lowering::run() && {
  for (const Match match : graph_.matches()) {
    match_.clear();
    for (const Node node : match.nodes()) match_.push_back(node);
    for (next_node_ = 0; next_node_ < match_.size();) {
      const Node node = match_[next_node_++];
      if (moves_nothing(node)) continue;
      step_name_ = std::string(node.op()) + " " + std::string(node.name());
      check_shape(node.output());
      lower_node(*this, node);
      makers_[node.output().index()] = node;
    }
  }
  for (const Value value : graph_.outputs()) {
    step_name_ = "output " + std::string(value.name()) + " (border)";
    program_.outputs.push_back(is_empty(value) ? -1 : output_slot(value));
  }
  for (const Value value : graph_.inputs()) {
    const int slot = views_[value.index()].place.buffer;
    program_.inputs.push_back(slot >= 0 && program_.slots[slot].last_step >= 0 ? slot : -1);
  }
  return std::move(program_);
}

int Lowering::output_slot(Value value) {
  View result = view(value);
  const Slot& slot = program_.slots[result.place.buffer];
  if (slot.kind != Slot::Kind::Temporary || !is_compact(result) || result.size() != slot.elements ||
      format_of(result) != format_of(value.dtype())) {
    const View copy = temporary(target(value));
    elementwise(kCopy, {result}, copy);
    result = copy;
  }
  program_.slots[result.place.buffer].kind = Slot::Kind::Output;
  return result.place.buffer;
}

void Lowering::check_size(uint64_t bytes, Value named) const {
  const auto refuse = [&](const std::string& limit) {
    const std::string what =
        named ? "tensor \"" + std::string(named.name()) + "\"" : "an intermediate tensor";
    raise(Code::Unsupported, what + " is " + size_text(bytes) + ", past " + limit);
  };
  if (bytes > limits_.max_binding_bytes) {
    refuse("the device's maxStorageBufferRange (" + size_text(limits_.max_binding_bytes) + ")");
  }
  if (bytes > limits_.max_allocation_bytes) {
    refuse("the device's largest allocation (" + size_text(limits_.max_allocation_bytes) + ")");
  }
  if (bytes > limits_.memory_bytes) refuse(limits_.memory_name);
}

void Lowering::check_shape(Value value) const {
  require(static_cast<bool>(value), "its first output is omitted");
  require(value.is_static(), "a shape depends on data");
  require(value.size() != 0, "a tensor is empty");
  require(value.rank() <= kMaxRank, "a tensor has more than 8 axes");
  require(value.size() <= kMostElements, "a tensor has 2^31 elements or so");
  check_size(bytes_for(static_cast<int64_t>(value.size()), format_of(value.dtype())), value);
}

View Lowering::add_slot(Slot slot, const Dims& dims, const Order& order) {
  slot.elements = product_of(dims);
  require(slot.elements <= kMostElements, "an intermediate tensor has 2^31 elements or so");
  slot.bytes = bytes_for(slot.elements, slot.format);
  check_size(slot.bytes, {});
  const Place place = {static_cast<int>(program_.slots.size()), 0, slot.format};
  program_.slots.push_back(std::move(slot));
  return order.empty() ? View::row_major(place, dims) : View::in_order(place, dims, order);
}

View Lowering::view(Value value) {
  if (!value) return {};
  View& known = views_[value.index()];
  if (known) return known;
  check_shape(value);
  known = value.is_constant()
              ? add_slot({Slot::Kind::Weight, 0, target(value).format, constant_weight(value)},
                         dims_of(value))
              : add_slot({Slot::Kind::Input, 0, format_of(value.dtype())}, dims_of(value));
  return known;
}

void Lowering::define(Value value, View view) {
  check_shape(value);
  views_[value.index()] = std::move(view);
}

Target Lowering::target(Value value) const {
  const Format own = format_of(value.dtype());
  // Sums between a float16 model's nodes pass its range, and the CPU keeps those in float32 too.
  const bool is_inner = own == kFloat32 || (own == kFloat16 && !value.is_constant());
  if (!is_inner || is_output_[value.index()]) return {dims_of(value), own};
  // A lone number is often a scale or an epsilon, and costs no memory.
  return {dims_of(value), value.size() > 1 ? inner_format() : kFloat32};
}

View Lowering::temporary(const Target& target, const Order& order) {
  return add_slot({Slot::Kind::Temporary, 0, target.format}, target.dims, order);
}

View Lowering::table(std::vector<float> numbers, const Dims& dims, Format format) {
  return add_slot({Slot::Kind::Weight, 0, format, table_weight(std::move(numbers))}, dims);
}

bool Lowering::is_weight(const View& view) const {
  return program_.slots[view.place.buffer].kind == Slot::Kind::Weight;
}

View Lowering::compact(const View& view) {
  if (is_compact(view)) return view;
  const Target target = {view.dims, format_of(view)};
  if (View rearranged = folded(kCopy, {view}, target, {})) return rearranged;
  View copy = temporary(target);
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
  step.parameters.step = index + 1;
  step.name = step_name_;
  program_.steps.push_back(std::move(step));
}

void Lowering::watch(Step& step) {
  if (program_.faults < 0) {
    program_.faults =
        add_slot({Slot::Kind::Faults, 0, kInt32}, {sizeof(Fault) / sizeof(int32_t)}).place.buffer;
  }
  step.slots[kFaults] = program_.faults;
}

void Lowering::elementwise(int operation, std::vector<View> inputs, const View& output,
                           Activation activation) {
  const bool is_exact = needs_integer_kernel(operation, inputs, output, activation);
  Operands operands = {{{}, {}, {}, output}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands[i] = is_exact ? std::move(inputs[i]) : readable_as_floats(inputs[i]);
  }
  Step step = is_exact
                  ? make_flat_step(Kernel::Integer, operands, Grain::Element, limits_)
                  : make_flat_step(Kernel::Elementwise, operands, Grain::Quad, limits_, activation);
  step.variant.operation = operation;
  if (is_exact && (operation == kDiv || operation == kRemainder || operation == kModulo))
    watch(step);
  emit(std::move(step));
}

View Lowering::folded(int operation, const std::vector<View>& inputs, const Target& target,
                      Activation activation) {
  const bool takes_root = activation.function == kSqrt;
  if (!can_fold(operation) || !inputs[0] || (activation.function != kIdentity && !takes_root)) {
    return {};
  }
  // The host computes in floats, so an integer result must be one that cannot wrap.
  const Format first = format_of(inputs[0]);
  const bool is_sound = is_float(target.format) ||
                        (operation == kCopy && first == target.format && !is_wide(first)) ||
                        (operation == kSub && bits_of(first) == 8 && target.format == kInt16);
  if (!is_sound) return {};
  std::array<WeightPart, 3> parts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const Slot& slot = program_.slots[inputs[i].place.buffer];
    if (!slot.weight || slot.format != format_of(inputs[i]) || slot.format == kInt64) return {};
    parts[i] = {slot.weight, inputs[i].broadcast_to(target.dims)};
  }
  return add_slot({Slot::Kind::Weight, 0, target.format,
                   folded_weight(operation, takes_root, std::move(parts))},
                  target.dims);
}

View Lowering::compute(int operation, const std::vector<View>& inputs, const Target& target,
                       Activation activation) {
  if (View weight = folded(operation, inputs, target, activation)) return weight;
  const auto leader = std::find_if(inputs.begin(), inputs.end(), [&](const View& input) {
    return input && input.dims == target.dims && !is_weight(input);
  });
  View result = temporary(target, leader == inputs.end() ? Order() : leader->memory_order());
  elementwise(operation, inputs, result, activation);
  return result;
}

View Lowering::readable_as_floats(const View& view) {
  return view && format_of(view) == kInt64 ? compute(kCopy, {view}, {view.dims, kFloat32}) : view;
}

Node Lowering::follower(size_t skipped) const {
  return next_node_ + skipped < match_.size() ? match_[next_node_ + skipped] : Node();
}

}  // namespace tenon::vulkan
