// What an operator's function builds its steps with. `check`, `init` and `execute` run the same
// functions, so each condition for declining stands once, beside the code that needs it.
#pragma once

#include <tenon/kit/slice.hpp>

#include "lowering/step.hpp"

namespace tenon::vulkan {

inline Dims dims_of(Value value) { return value.shape().to_vector(); }

using kit::integers_of;

/// A tensor that is yet to be made.
struct Target {
  Dims dims;
  Format format;
};

class Lowering {
 public:
  Lowering(const Graph& graph, const Limits& limits);

  Program run() &&;
  const Limits& limits() const { return limits_; }

  /// Absent for an omitted value.
  View view(Value value);
  void define(Value value, View view);
  /// The node of this region that made it, if that has been lowered; else false.
  Node maker(Value value) const { return makers_[value.index()]; }
  /// Its shape, and the format to store it in.
  Target target(Value value) const;
  /// The format for what an operator makes on its way to a float.
  Format inner_format() const { return limits_.fp16 ? kClampedFloat16 : kFloat32; }

  /// New memory, with its axes in this order; row-major if none is given.
  View temporary(const Target& target, const Order& order = {});
  /// Numbers that the host has worked out.
  View table(std::vector<float> numbers, const Dims& dims, Format format = kFloat32);
  View scalar(float number) { return table({number}, {}); }
  bool is_weight(const View& view) const;
  /// Row-major, by a copy if need be. A weight is instead rearranged before its upload.
  View compact(const View& view);
  View reshape(const View& view, const Dims& dims);

  void emit(Step step);
  /// Lets the step report a Fault.
  void watch(Step& step);
  /// Emits `output = activation(operation(inputs...))`. The inputs broadcast to the output.
  /// Integers are computed exactly, where integer.comp has the operation.
  void elementwise(int operation, std::vector<View> inputs, const View& output,
                   Activation activation = {});
  /// The same into new memory, laid out as the first full-size input is, so that chains need no
  /// transposes. Simple arithmetic on weights gives a weight, and launches nothing.
  View compute(int operation, const std::vector<View>& inputs, const Target& target,
               Activation activation = {});
  /// For a kernel that reads floats, and so no kInt64.
  View readable_as_floats(const View& view);

  /// One of the match's next nodes; false if there is none.
  Node follower(size_t skipped = 0) const;
  /// Says that the follower has been fused into the current node's steps.
  void absorb() { ++next_node_; }

 private:
  View add_slot(Slot slot, const Dims& dims, const Order& order = {});
  /// Absent if the host cannot do it.
  View folded(int operation, const std::vector<View>& inputs, const Target& target,
              Activation activation);
  void check_size(uint64_t bytes, Value named) const;
  void check_shape(Value value) const;
  int output_slot(Value value);

  Graph graph_;
  const Limits& limits_;
  Program program_;
  /// By value index.
  std::vector<View> views_;
  std::vector<Node> makers_;
  std::vector<bool> is_output_;
  std::vector<Node> match_;
  size_t next_node_ = 0;
  std::string step_name_;
};

}  // namespace tenon::vulkan
