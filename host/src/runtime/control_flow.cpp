#include "runtime/control_flow.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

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
  if (tensor.dtype() != dtype_of<T> || tensor.size() != 1) {
    raise(ErrorCode::InvalidModel, "its {} must be one {}, not {} {}", what,
          dtype_name(dtype_of<T>), dtype_name(tensor.dtype()), shape_text(tensor.shape()));
  }
  // Any byte but 0 is true, and reading it as a bool would be undefined.
  if constexpr (std::is_same_v<T, bool>) return *static_cast<const uint8_t*>(tensor.data()) != 0;
  return tensor.elements<T>()[0];
}

// A loop's counter or condition. Some exporters declare them as lists of one.
template <class T>
Tensor as_declared(T value, const Value& declared) {
  const size_t rank = declared.shape ? declared.shape->size() : 0;
  return Tensor::copy(dtype_of<T>, Shape(rank, 1), &value, sizeof(value)).get();
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto limit = static_cast<int64_t>(rank);
  if (axis < -limit || axis >= limit) {
    raise(ErrorCode::InvalidModel, "scan axis {} is out of range for rank {}", axis, rank);
  }
  return static_cast<size_t>(axis < 0 ? axis + limit : axis);
}

// Calls `copy(offset in the whole, offset in the slice, size)` for each run of a slice's bytes.
template <class Copy>
void for_slice(const Tensor& whole, size_t axis, size_t index, const Copy& copy) {
  if (whole.byte_size() == 0) return;
  if (dtype_bits(whole.dtype()) < 8) {
    raise(ErrorCode::Unsupported, "{} tensors cannot be scanned", dtype_name(whole.dtype()));
  }
  const auto length = static_cast<size_t>(whole.shape()[axis]);
  const size_t outer = element_count(std::span(whole.shape()).first(axis)).get();
  const size_t run = whole.byte_size() / outer / length;
  for (size_t i = 0; i < outer; ++i) copy(((i * length) + index) * run, i * run, run);
}

Shape shape_without(Shape shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return shape;
}

// Zeros, if the axis is empty.
Tensor slice_of(const Tensor& whole, size_t axis, size_t index) {
  Shape shape = shape_without(whole.shape(), axis);
  if (whole.shape()[axis] == 0) {
    const auto zeros = allocate_zeroed(byte_size(whole.dtype(), shape).get());
    return Tensor::view(whole.dtype(), std::move(shape), zeros.get(), zeros).get();
  }
  Tensor slice = Tensor::allocate(whole.dtype(), std::move(shape)).get();
  for_slice(whole, axis, index, [&](size_t from, size_t to, size_t size) {
    std::memcpy(static_cast<char*>(slice.data()) + to,
                static_cast<const char*>(whole.data()) + from, size);
  });
  return slice;
}

// One scan output. Its slices lie end to end, so that a trip costs no more than its bytes.
class Stack {
 public:
  explicit Stack(const Value& declared) : slice_(declared) {}

  void push(const Tensor& slice) {
    if (count_ == 0) {
      slice_.dtype = slice.dtype();
      slice_.shape = slice.shape();
    } else if (slice.dtype() != slice_.dtype || slice.shape() != *slice_.shape) {
      raise(ErrorCode::InvalidModel, "the scan output {} is {} {} at first and {} {} later",
            in_quotes(slice_.name), dtype_name(slice_.dtype), shape_text(*slice_.shape),
            dtype_name(slice.dtype()), shape_text(slice.shape()));
    }
    const size_t size = slice.byte_size();
    const size_t used = count_++ * size;
    if (size == 0) return;
    if (used + size > capacity_) {
      capacity_ = std::max(used + size, 2 * used);
      const auto old = std::exchange(bytes_, allocate_bytes(capacity_));
      if (used > 0) std::memcpy(bytes_.get(), old.get(), used);
    }
    std::memcpy(bytes_.get() + used, slice.data(), size);
  }

  /// For a stack with no slice, whose declaration may say too little.
  void expect(const Value& slice) {
    if (!slice.is_static()) return;
    slice_.dtype = slice.dtype;
    slice_.shape = slice.shape;
  }

  Tensor whole(int64_t signed_axis, bool backwards) const {
    if (slice_.dtype == DType::Undefined) {
      raise(ErrorCode::InvalidModel, "it ran no iteration, and the body declares no type for {}",
            in_quotes(slice_.name));
    }
    Shape shape = slice_.shape.value_or(Shape());
    for (int64_t& dim : shape) dim = std::max<int64_t>(dim, 0);
    const size_t axis = checked_axis(signed_axis, shape.size() + 1);
    shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), static_cast<int64_t>(count_));
    Tensor whole = Tensor::allocate(slice_.dtype, shape).get();
    for (size_t index = 0; bytes_ && index < count_; ++index) {
      const std::byte* slice = bytes_.get() + (index * (whole.byte_size() / count_));
      for_slice(whole, axis, backwards ? count_ - 1 - index : index,
                [&](size_t to, size_t from, size_t size) {
                  std::memcpy(static_cast<char*>(whole.data()) + to, slice + from, size);
                });
    }
    return whole;
  }

 private:
  Value slice_;
  size_t count_ = 0;
  std::shared_ptr<std::byte> bytes_;
  size_t capacity_ = 0;
};

int64_t entry_or_zero(const Node& node, std::string_view attribute, size_t index) {
  const auto list = node.get_ints(attribute);
  return index < list.size() ? list[index] : 0;
}

// What Loop and Scan share: state carried from each iteration to the next, and outputs collected.
class Iterations {
 public:
  Iterations(const Node& node, const BodyRunner& bodies, std::span<const Tensor> state,
             size_t first_state_output)
      : node_(node),
        bodies_(bodies),
        body_(body_of(node, "body")),
        state_(state.begin(), state.end()),
        first_(first_state_output) {
    if (body_.outputs.size() < first_ + state.size()) {
      raise(ErrorCode::InvalidModel, "its body gives {}, too few for {}",
            counted(body_.outputs.size(), "output"), counted(state.size(), "carried value"));
    }
    for (const ValueId id : std::span(body_.outputs).subspan(first_ + state.size())) {
      stacks_.emplace_back(body_.value(id));
    }
  }

  const Value& declared_input(size_t index) const { return body_.value(body_.inputs.at(index)); }

  // The body's inputs are `before`, the state, then `after`. Returns all of its outputs.
  Tensors step(Tensors before, std::span<const Tensor> after) {
    Tensors outputs = bodies_.run(body_, with_state(std::move(before), after));
    auto next = outputs.begin() + static_cast<ptrdiff_t>(first_);
    for (Tensor& carried : state_) carried = *next++;
    for (Stack& stack : stacks_) stack.push(*next++);
    return outputs;
  }

  // In place of any step: learns from the first one's inputs what it would have collected.
  void skip(Tensors before, std::span<const Tensor> after) try {
    if (stacks_.empty()) return;
    const std::vector<Value> outputs =
        bodies_.describe(body_, with_state(std::move(before), after));
    for (size_t i = 0; !outputs.empty() && i < stacks_.size(); ++i) {
      stacks_[i].expect(outputs[first_ + state_.size() + i]);
    }
  } catch (const Exception&) {  // NOLINT(bugprone-empty-catch)
    // A body need not suit inputs that it never runs on. Its declarations stand.
  }

  Tensors finish() const {
    Tensors outputs = state_;
    for (size_t i = 0; i < stacks_.size(); ++i) {
      outputs.push_back(stacks_[i].whole(entry_or_zero(node_, "scan_output_axes", i),
                                         entry_or_zero(node_, "scan_output_directions", i) != 0));
    }
    return outputs;
  }

 private:
  Tensors with_state(Tensors before, std::span<const Tensor> after) const {
    before.insert(before.end(), state_.begin(), state_.end());
    before.insert(before.end(), after.begin(), after.end());
    return before;
  }

  const Node& node_;
  const BodyRunner& bodies_;
  const Graph& body_;
  Tensors state_;
  size_t first_;
  std::vector<Stack> stacks_;
};

Tensors run_loop_node(const Node& node, std::span<const Tensor> own,
                      std::span<const Tensor> captured, const BodyRunner& bodies) {
  const auto given = [&](size_t i) { return i < own.size() && own[i].dtype() != DType::Undefined; };
  const int64_t trips = given(0) ? scalar_of<int64_t>(own[0], "trip count") : INT64_MAX;
  Iterations iterations(node, bodies, own.subspan(std::min<size_t>(own.size(), 2)), 1);
  Tensor condition = given(1) ? own[1] : as_declared(true, iterations.declared_input(1));
  int64_t trip = 0;
  const auto leading = [&] {
    return Tensors{as_declared(trip, iterations.declared_input(0)), condition};
  };
  for (; trip < trips && scalar_of<bool>(condition, "condition"); ++trip) {
    condition = iterations.step(leading(), captured)[0];
  }
  if (trip == 0) iterations.skip(leading(), captured);
  return iterations.finish();
}

Tensors run_scan_node(const Node& node, std::span<const Tensor> own,
                      std::span<const Tensor> captured, const BodyRunner& bodies) {
  const auto count = static_cast<size_t>(node.get_int("num_scan_inputs"));
  if (count < 1 || count > own.size()) {
    raise(ErrorCode::InvalidModel, "num_scan_inputs must be from 1 to {}", own.size());
  }
  const std::span<const Tensor> scanned = own.last(count);
  std::vector<size_t> axes(count);
  for (size_t i = 0; i < count; ++i) {
    axes[i] = checked_axis(entry_or_zero(node, "scan_input_axes", i), scanned[i].shape().size());
    if (scanned[i].shape()[axes[i]] != scanned[0].shape()[axes[0]]) {
      raise(ErrorCode::InvalidModel, "its scan inputs have lengths {} and {}",
            scanned[0].shape()[axes[0]], scanned[i].shape()[axes[i]]);
    }
  }
  const auto length = static_cast<size_t>(scanned[0].shape()[axes[0]]);
  const auto trailing = [&](size_t step) {
    Tensors after;
    for (size_t i = 0; i < count; ++i) {
      const bool backwards = entry_or_zero(node, "scan_input_directions", i) != 0;
      after.push_back(slice_of(scanned[i], axes[i], backwards ? length - 1 - step : step));
    }
    after.insert(after.end(), captured.begin(), captured.end());
    return after;
  };
  Iterations iterations(node, bodies, own.first(own.size() - count), 0);
  for (size_t step = 0; step < length; ++step) iterations.step({}, trailing(step));
  if (length == 0) iterations.skip({}, trailing(0));
  return iterations.finish();
}

}  // namespace

Tensors run_control_flow(const Node& node, std::span<const Tensor> inputs,
                         const BodyRunner& bodies) {
  const auto captured_count = static_cast<size_t>(node.get_int(kCaptured));
  if (captured_count > inputs.size()) raise(ErrorCode::InvalidModel, "it has too few inputs");
  const auto own = inputs.first(inputs.size() - captured_count);
  const auto captured = inputs.last(captured_count);
  Tensors outputs;
  if (node.is("If")) {
    const bool condition = scalar_of<bool>(own.empty() ? Tensor() : own[0], "condition");
    outputs = bodies.run(body_of(node, condition ? "then_branch" : "else_branch"), captured);
  } else {
    outputs = (node.is("Loop") ? run_loop_node : run_scan_node)(node, own, captured, bodies);
  }
  if (outputs.size() < node.outputs.size()) {
    raise(ErrorCode::InvalidModel, "it has {}, but its body gives {}",
          counted(node.outputs.size(), "output"), outputs.size());
  }
  return outputs;
}

}  // namespace tenon
