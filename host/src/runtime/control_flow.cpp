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

template <class T>
Tensor scalar_tensor(T value) {
  return Tensor::copy(dtype_of<T>, {}, &value, sizeof(value)).get();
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

Tensor slice_of(const Tensor& whole, size_t axis, size_t index) {
  Tensor slice = Tensor::allocate(whole.dtype(), shape_without(whole.shape(), axis)).get();
  for_slice(whole, axis, index, [&](size_t from, size_t to, size_t size) {
    std::memcpy(static_cast<char*>(slice.data()) + to,
                static_cast<const char*>(whole.data()) + from, size);
  });
  return slice;
}

// With no iteration, only what the body declares can tell the type and the other dimensions.
Tensor stacked(const Tensors& slices, int64_t signed_axis, const Value& declared) {
  Shape shape = slices.empty() ? declared.shape.value_or(Shape()) : slices[0].shape();
  for (int64_t& dim : shape) dim = std::max<int64_t>(dim, 0);
  const DType dtype = slices.empty() ? declared.dtype : slices[0].dtype();
  if (dtype == DType::Undefined) {
    raise(ErrorCode::InvalidModel, "it ran no iteration, and the body declares no type for {}",
          in_quotes(declared.name));
  }
  const size_t axis = checked_axis(signed_axis, shape.size() + 1);
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), static_cast<int64_t>(slices.size()));
  Tensor whole = Tensor::allocate(dtype, shape).get();
  for (size_t index = 0; index < slices.size(); ++index) {
    const Tensor& slice = slices[index];
    if (slice.dtype() != dtype || slice.shape() != slices[0].shape()) {
      raise(ErrorCode::InvalidModel, "the scan output {} is {} {} at first and {} {} later",
            in_quotes(declared.name), dtype_name(dtype), shape_text(slices[0].shape()),
            dtype_name(slice.dtype()), shape_text(slice.shape()));
    }
    for_slice(whole, axis, index, [&](size_t to, size_t from, size_t size) {
      std::memcpy(static_cast<char*>(whole.data()) + to,
                  static_cast<const char*>(slice.data()) + from, size);
    });
  }
  return whole;
}

int64_t entry_or_zero(const Node& node, std::string_view attribute, size_t index) {
  const auto list = node.get_ints(attribute);
  return index < list.size() ? list[index] : 0;
}

// What Loop and Scan share: state carried from each iteration to the next, and outputs collected.
class Iterations {
 public:
  Iterations(const Node& node, std::span<const Tensor> state, size_t first_state_output)
      : node_(node),
        body_(body_of(node, "body")),
        state_(state.begin(), state.end()),
        first_(first_state_output) {
    if (body_.outputs.size() < first_ + state.size()) {
      raise(ErrorCode::InvalidModel, "its body gives {}, too few for {}",
            counted(body_.outputs.size(), "output"), counted(state.size(), "carried value"));
    }
    collected_.resize(body_.outputs.size() - first_ - state.size());
  }

  // The body's inputs are `before`, the state, then `after`. Returns all of its outputs.
  Tensors step(const BodyRunner& run_body, Tensors before, std::span<const Tensor> after) {
    before.insert(before.end(), state_.begin(), state_.end());
    before.insert(before.end(), after.begin(), after.end());
    Tensors outputs = run_body(body_, before);
    auto next = outputs.begin() + static_cast<ptrdiff_t>(first_);
    for (Tensor& carried : state_) carried = *next++;
    for (Tensors& slices : collected_) slices.push_back(*next++);
    return outputs;
  }

  Tensors finish() {
    Tensors outputs = state_;
    for (size_t i = 0; i < collected_.size(); ++i) {
      if (entry_or_zero(node_, "scan_output_directions", i) != 0)
        std::ranges::reverse(collected_[i]);
      const Value& declared = body_.value(body_.outputs[first_ + state_.size() + i]);
      outputs.push_back(
          stacked(collected_[i], entry_or_zero(node_, "scan_output_axes", i), declared));
    }
    return outputs;
  }

 private:
  const Node& node_;
  const Graph& body_;
  Tensors state_;
  size_t first_;
  std::vector<Tensors> collected_;
};

Tensors run_loop_node(const Node& node, std::span<const Tensor> own,
                      std::span<const Tensor> captured, const BodyRunner& run_body) {
  const auto given = [&](size_t i) { return i < own.size() && own[i].dtype() != DType::Undefined; };
  const int64_t trips = given(0) ? scalar_of<int64_t>(own[0], "trip count") : INT64_MAX;
  Tensor condition = given(1) ? own[1] : scalar_tensor(true);
  Iterations iterations(node, own.subspan(std::min<size_t>(own.size(), 2)), 1);
  for (int64_t trip = 0; trip < trips && scalar_of<bool>(condition, "condition"); ++trip) {
    condition = iterations.step(run_body, {scalar_tensor(trip), condition}, captured)[0];
  }
  return iterations.finish();
}

Tensors run_scan_node(const Node& node, std::span<const Tensor> own,
                      std::span<const Tensor> captured, const BodyRunner& run_body) {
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
  Iterations iterations(node, own.first(own.size() - count), 0);
  for (size_t step = 0; step < length; ++step) {
    Tensors after;
    for (size_t i = 0; i < count; ++i) {
      const bool backwards = entry_or_zero(node, "scan_input_directions", i) != 0;
      after.push_back(slice_of(scanned[i], axes[i], backwards ? length - 1 - step : step));
    }
    after.insert(after.end(), captured.begin(), captured.end());
    iterations.step(run_body, {}, after);
  }
  return iterations.finish();
}

}  // namespace

Tensors run_control_flow(const Node& node, std::span<const Tensor> inputs,
                         const BodyRunner& run_body) {
  const auto captured_count = static_cast<size_t>(node.get_int(kCaptured));
  if (captured_count > inputs.size()) raise(ErrorCode::InvalidModel, "it has too few inputs");
  const auto own = inputs.first(inputs.size() - captured_count);
  const auto captured = inputs.last(captured_count);
  Tensors outputs;
  if (node.is("If")) {
    const bool condition = scalar_of<bool>(own.empty() ? Tensor() : own[0], "condition");
    outputs = run_body(body_of(node, condition ? "then_branch" : "else_branch"), captured);
  } else {
    outputs = (node.is("Loop") ? run_loop_node : run_scan_node)(node, own, captured, run_body);
  }
  if (outputs.size() < node.outputs.size()) {
    raise(ErrorCode::InvalidModel, "it has {}, but its body gives {}",
          counted(node.outputs.size(), "output"), outputs.size());
  }
  return outputs;
}

}  // namespace tenon
