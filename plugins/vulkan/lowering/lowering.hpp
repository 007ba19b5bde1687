// What an operator's function builds its steps with. `check` and `init` run the same functions, so
// each condition for declining stands once, beside the code that needs it.
#pragma once

#include <tenon/kit/slice.hpp>

#include "lowering/step.hpp"

namespace tenon::vulkan {

inline Dims dims_of(Value value) { return value.shape().to_vector(); }

using kit::integers_of;

class Lowering {
 public:
  Lowering(const Graph& graph, const Limits& limits);

  Program run() &&;
  const Limits& limits() const { return limits_; }

  /// Of a float32 value; absent for an omitted one.
  View view(Value value);
  /// Of a bool value, which the device holds as 0 and 1.
  View condition(Value value);
  void define(Value value, View view);

  /// New memory, with its axes in this order; row-major if none is given.
  View temporary(const Dims& dims, const Order& order = {});
  bool is_weight(const View& view) const;
  /// Row-major, by a copy if need be. A weight is instead rearranged before its upload.
  View compact(const View& view);
  View reshape(const View& view, const Dims& dims);

  void emit(Step step);
  /// Emits `output = activation(operation(inputs...))`. The inputs broadcast to the output.
  void elementwise(int operation, const std::vector<View>& inputs, const View& output,
                   Activation activation = {});

  /// The match's next node; false if there is none.
  Node follower() const;
  /// Says that the follower has been fused into the current node's steps.
  void absorb() { ++next_node_; }

 private:
  View known_or_external(Value value);
  int add_slot(Slot slot, const std::string& what);
  void check_size(int64_t elements, const std::string& what) const;
  void check_shape(Value value) const;
  int output_slot(Value value);

  Graph graph_;
  const Limits& limits_;
  Program program_;
  /// By value index.
  std::vector<View> views_;
  std::vector<Node> match_;
  size_t next_node_ = 0;
  std::string step_name_;
};

}  // namespace tenon::vulkan
