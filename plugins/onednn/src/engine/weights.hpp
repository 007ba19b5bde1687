// Weights of any type, read as float32.
#pragma once

#include <string>
#include <vector>

#include "engine/region.hpp"

namespace tenon::onednn {

/// The elements of a fixed constant, or of what a dequantizer makes of such constants.
class FloatWeights {
 public:
  FloatWeights(const Region& region, Value value);

  /// A copy that ends with this object, unless the constant is float32 already.
  const float* data() const { return converted_.empty() ? given_ : converted_.data(); }

 private:
  const float* given_ = nullptr;
  std::vector<float> converted_;
};

/// Zeroes the subnormal weights that weight decay leaves, if they are negligible beside the others.
/// A product with one takes an Intel CPU a hundred times as long.
void drop_subnormals(float* weights, size_t count);

/// One element of a constant of a type that FloatWeights takes.
float element_as_float(Value constant, size_t index);

/// Appends the constants that weights come from, and all else that reading them depends on.
void describe_weights(const Region& region, Value value, std::vector<Value>& constants,
                      std::string& layout);

}  // namespace tenon::onednn
