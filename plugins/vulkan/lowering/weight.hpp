// What a weight's slot holds: a constant of the model, or numbers that the host derives from some.
#pragma once

#include <functional>
#include <memory>
#include <tenon/plugin/graph.hpp>

#include "common.hpp"
#include "lowering/view.hpp"

namespace tenon::vulkan {

/// It may point into the graph that was lowered, and must not outlive that.
struct Weight {
  /// Equal keys mean equal elements.
  Dims key;
  int64_t elements = 0;
  /// A constant's bytes, and their format.
  const void* data = nullptr;
  Format format = kFloat32;
  /// Otherwise. Only a weight that the device lacks is ever computed.
  std::function<std::vector<float>()> derive = {};

  /// Writes all elements in the format that the device stores them in.
  void store(Format stored, void* to) const;
};
using WeightPtr = std::shared_ptr<const Weight>;

/// Some of a weight's elements, in order. The view's buffer and format do not count.
struct WeightPart {
  WeightPtr weight;
  View view;

  std::vector<float> read() const;
  void append_key(Dims& key) const;
};

WeightPtr constant_weight(Value value);
WeightPtr table_weight(std::vector<float> numbers);
/// Whether folded_weight does this operation of elementwise.comp's.
bool can_fold(int operation);
/// The parts have one shape. One without a weight is an absent operand.
WeightPtr folded_weight(int operation, bool takes_root, std::array<WeightPart, 3> parts);

}  // namespace tenon::vulkan
