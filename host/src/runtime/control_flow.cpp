#include "runtime/control_flow.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "runtime/container_operators.hpp"
#include "runtime/slices.hpp"

namespace tenon {
namespace {

using Tensors = std::vector<Tensor>;

const Graph& body_of(const Node& node, std::string_view name) {
  const Attribute* attribute = node.find(name);
  if (attribute == nullptr || !attribute->graph)
    raise(ErrorCode::InvalidModel, "it has no {}", name);
  return *attribute->graph;
}

template <class T>
T scalar_of(const Tensor& tensor, std::string_view what) {
  if (tensor.dtype() != dtype_of<T> || tensor.byte_size() != sizeof(T)) {
    raise(ErrorCode::InvalidModel, "its {} must be one {}, not {} {}", what,
          dtype_name(dtype_of<T>), dtype_name(tensor.dtype()), shape_text(tensor.shape()));
  }
  // Any byte but 0 is true, and reading it as a bool would be undefined.
  if constexpr (std::is_same_v<T, bool>) return *static_cast<const uint8_t*>(tensor.data()) != 0;
  return *static_cast<const T*>(tensor.data());
}

// A loop's counter or condition. Some exporters declare them as lists of one.
template <class T>
Tensor as_declared(T value, const Value& declared) {
  const size_t rank = declared.shape ? declared.shape->size() : 0;
  return Tensor::copy(dtype_of<T>, Shape(rank, 1), &value, sizeof(value)).get();
}

int64_t entry_or_zero(const Node& node, std::string_view attribute, size_t index) {
  const auto list = node.get_ints(attribute);
  return index < list.size() ? list[index] : 0;
}

bool always_ends(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [](const Node& node) {
    return !node.is("Loop") && std::ranges::all_of(node.attributes, [](const Attribute& each) {
      return !each.graph || always_ends(*each.graph);
    });
  });
}

// What Loop and Scan share: state carried from each iteration to the next, and outputs collected.
// The body's inputs stay in one list, of which an iteration replaces only what changes.
class Iterations {
 public:
  /// The body's first `count` outputs become its inputs from `first_input` on.
  struct Carried {
    size_t first_input = 0;
    size_t count = 0;
  };

  Iterations(const Node& node, const BodyRunner& bodies, Tensors inputs, Carried carried)
      : node_(node),
        bodies_(bodies),
        body_(body_of(node, "body")),
        inputs_(std::move(inputs)),
        carried_(carried) {
    if (body_.outputs.size() < carried.count) {
      raise(ErrorCode::InvalidModel, "its body gives {}, too few for {}",
            counted(body_.outputs.size(), "output"), counted(carried.count, "carried value"));
    }
    for (const ValueId id : std::span(body_.outputs).subspan(carried.count)) {
      stacks_.emplace_back(body_.value(id));
    }
  }

  const Value& declared_input(size_t index) const { return body_.value(body_.inputs.at(index)); }
  Tensor& input(size_t index) { return inputs_[index]; }

  void step() {
    Tensors outputs = bodies_.run(body_, inputs_);
    // First, since a slice may be a bare view of the state that is about to be replaced.
    for (size_t i = 0; i < stacks_.size(); ++i) stacks_[i].push(outputs[carried_.count + i]);
    std::move(outputs.begin(), outputs.begin() + static_cast<ptrdiff_t>(carried_.count),
              inputs_.begin() + static_cast<ptrdiff_t>(carried_.first_input));
  }

  // In place of any step: learns from the first one's inputs what it would have collected.
  void skip() try {
    if (stacks_.empty()) return;
    const std::vector<Value> described = bodies_.describe(body_, inputs_);
    for (size_t i = 0; !described.empty() && i < stacks_.size(); ++i) {
      stacks_[i].expect(described[carried_.count + i]);
    }
    if (std::ranges::all_of(stacks_, &SliceStack::is_described) || !always_ends(body_)) return;
    // Past a shape that depends on data, only a trial run tells the type and the rank.
    const Tensors outputs = bodies_.run(body_, inputs_);
    for (size_t i = 0; i < stacks_.size(); ++i) {
      const Tensor& slice = outputs[carried_.count + i];
      if (stacks_[i].is_described()) continue;
      stacks_[i].expect({.dtype = slice.dtype(), .shape = slice.shape()});
    }
  } catch (const Exception& exception) {
    // A body need not suit inputs that it never runs on. Its declarations then stand.
    const ErrorCode code = exception.error().code;
    if (code == ErrorCode::Cancelled || code == ErrorCode::TimedOut) throw;
  }

  /// The carried values but the first `hidden`, then the stacks.
  Tensors finish(size_t hidden) {
    const auto state = std::span(inputs_).subspan(carried_.first_input, carried_.count);
    Tensors outputs;
    outputs.reserve(state.size() + stacks_.size());
    std::ranges::move(state.subspan(hidden), std::back_inserter(outputs));
    for (size_t i = 0; i < stacks_.size(); ++i) {
      outputs.push_back(stacks_[i].whole(entry_or_zero(node_, "scan_output_axes", i),
                                         entry_or_zero(node_, "scan_output_directions", i) != 0));
    }
    return outputs;
  }

 private:
  const Node& node_;
  const BodyRunner& bodies_;
  const Graph& body_;
  Tensors inputs_;
  Carried carried_;
  std::vector<SliceStack> stacks_;
};

// The node's inputs line up with the body's: the trip count with the counter, and so on.
Tensors run_loop_node(const Node& node, std::span<const Tensor> inputs, size_t own,
                      const BodyRunner& bodies) {
  if (own < 2) raise(ErrorCode::InvalidModel, "it has too few inputs");
  const auto given = [&](size_t i) { return inputs[i].dtype() != DType::Undefined; };
  const int64_t trips = given(0) ? scalar_of<int64_t>(inputs[0], "trip count") : INT64_MAX;
  Iterations iterations(node, bodies, {inputs.begin(), inputs.end()},
                        {.first_input = 1, .count = own - 1});
  Tensor& counter = iterations.input(0);
  Tensor& condition = iterations.input(1);
  counter = as_declared(int64_t{0}, iterations.declared_input(0));
  if (!given(1)) condition = as_declared(true, iterations.declared_input(1));
  int64_t trip = 0;
  for (; trip < trips && scalar_of<bool>(condition, "condition"); ++trip) {
    // The counter's memory is used again, unless the body has kept the last value.
    if (counter.owner().use_count() == 1) {
      *static_cast<int64_t*>(counter.data()) = trip;
    } else {
      counter = as_declared(trip, iterations.declared_input(0));
    }
    iterations.step();
  }
  if (trip == 0) iterations.skip();
  return iterations.finish(1);
}

Tensors run_scan_node(const Node& node, std::span<const Tensor> inputs, size_t own,
                      const BodyRunner& bodies) {
  const auto count = static_cast<size_t>(node.get_int("num_scan_inputs"));
  if (count < 1 || count > own) {
    raise(ErrorCode::InvalidModel, "num_scan_inputs must be from 1 to {}", own);
  }
  const size_t states = own - count;
  const std::span<const Tensor> scanned = inputs.subspan(states, count);
  std::vector<size_t> axes(count);
  for (size_t i = 0; i < count; ++i) {
    axes[i] = checked_axis(entry_or_zero(node, "scan_input_axes", i), scanned[i].shape().size());
    if (scanned[i].shape()[axes[i]] != scanned[0].shape()[axes[0]]) {
      raise(ErrorCode::InvalidModel, "its scan inputs have lengths {} and {}",
            scanned[0].shape()[axes[0]], scanned[i].shape()[axes[i]]);
    }
  }
  const auto length = static_cast<size_t>(scanned[0].shape()[axes[0]]);
  Iterations iterations(node, bodies, {inputs.begin(), inputs.end()}, {.count = states});
  for (size_t step = 0; step < std::max<size_t>(length, 1); ++step) {
    for (size_t i = 0; i < count; ++i) {
      const bool backwards = length > 0 && entry_or_zero(node, "scan_input_directions", i) != 0;
      iterations.input(states + i) =
          part_along(scanned[i], axes[i], backwards ? length - 1 - step : step, 1, false);
    }
    if (length == 0) {
      iterations.skip();
    } else {
      iterations.step();
    }
  }
  return iterations.finish(0);
}

Tensors run_sequence_map(const Node& node, std::span<const Tensor> inputs, size_t own,
                         const BodyRunner& bodies) {
  if (own < 1) raise(ErrorCode::InvalidModel, "it has too few inputs");
  const Graph& body = body_of(node, "body");
  const size_t length = items_of_input(inputs, 0).size();
  std::vector<size_t> mapped;
  for (size_t i = 0; i < own; ++i) {
    if (inputs[i].dtype() != DType::Sequence) continue;
    if (inputs[i].items().size() != length) {
      raise(ErrorCode::InvalidArgument, "its sequences have lengths {} and {}", length,
            inputs[i].items().size());
    }
    mapped.push_back(i);
  }
  Tensors given(inputs.begin(), inputs.end());
  std::vector<Tensors> columns(body.outputs.size());
  for (size_t position = 0; position < length; ++position) {
    for (const size_t i : mapped) given[i] = inputs[i].items()[position];
    Tensors results = bodies.run(body, given);
    for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back(std::move(results[i]));
  }
  Tensors outputs(columns.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType declared = length == 0 ? body.value(body.outputs[i]).dtype : DType::Undefined;
    outputs[i] = Tensor::sequence(std::move(columns[i]), declared).get();
  }
  return outputs;
}

}  // namespace

Tensors run_control_flow(const Node& node, std::span<const Tensor> inputs,
                         const BodyRunner& bodies) {
  Tensors outputs;
  if (!is_control_flow(node)) {
    outputs.push_back(run_container_operator(node, inputs));
    return outputs;
  }
  const auto captured = static_cast<size_t>(node.get_int(kCaptured));
  if (captured > inputs.size()) raise(ErrorCode::InvalidModel, "it has too few inputs");
  const size_t own = inputs.size() - captured;
  if (node.is("If")) {
    if (own < 1) raise(ErrorCode::InvalidModel, "it has no condition");
    const bool condition = scalar_of<bool>(inputs[0], "condition");
    outputs =
        bodies.run(body_of(node, condition ? "then_branch" : "else_branch"), inputs.last(captured));
  } else if (node.is("SequenceMap")) {
    outputs = run_sequence_map(node, inputs, own, bodies);
  } else {
    outputs = (node.is("Loop") ? run_loop_node : run_scan_node)(node, inputs, own, bodies);
  }
  if (outputs.size() < node.outputs.size()) {
    raise(ErrorCode::InvalidModel, "it has {}, but its body gives {}",
          counted(node.outputs.size(), "output"), outputs.size());
  }
  return outputs;
}

}  // namespace tenon
